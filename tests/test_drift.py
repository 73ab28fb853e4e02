"""New batches: broken ones warn and drift, selections only drift, and fresh rows do neither."""

import json
import pickle
import warnings
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from rendering import HOSTILE, Drawing
from samples import blobs, shuffled, table
from scipy.stats import chi2_contingency
from sklearn import datasets

import polars_kmeans as pk
from polars_kmeans._model.checks import evidence
from polars_kmeans._space import prepare

ROOT = Path(__file__).parents[1]
# For each real table, two columns to break.
PAIRS = {
    "iris": ("petal length (cm)", "sepal width (cm)"),
    "wine": ("proline", "magnesium"),
    "breast_cancer": ("area error", "mean texture"),
    "diabetes": ("age", "s2"),
    "penguins": ("bill_length_mm", "bill_depth_mm"),
}
BREAKS = {
    "a tenth": lambda a, b: [a / 10],
    "a thousandth": lambda a, b: [a / 1000],
    "times 100": lambda a, b: [a * 100],
    "swapped": lambda a, b: [a.alias(b.name), b.alias(a.name)],
    "all null": lambda a, b: [a.clear(len(a))],
    "all 0": lambda a, b: [a * 0],
}


@cache
def halves(name):
    """A model of half of a real table, and the other half."""
    if name == "penguins":
        frame = pl.read_csv(ROOT / "data/penguins.csv", null_values="NA").select("^.*_(mm|g)$")
    else:
        data = getattr(datasets, f"load_{name}")(**{"scaled": False} if name == "diabetes" else {})
        frame = pl.DataFrame(data.data, [*map(str, data.feature_names)], orient="row")
    frame = shuffled(frame.cast(pl.Float64))[0]
    return frame[::2].cluster.fit(k=3), frame[1::2]


def shoppers(n, seed):
    """Long tails that hide a wrong unit within their range, many zeros, nulls and a category."""
    rng = np.random.default_rng(seed)
    wealth = rng.normal(size=n)
    frame = pl.DataFrame(
        {
            "spend": np.exp(5 + 1.5 * wealth + rng.normal(size=n)).round(2),
            "orders": rng.poisson(np.exp(1 + wealth / 2)),
            "refunds": rng.exponential(30, n) * (rng.random(n) < 0.4),
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.integers(18, 80, n)),
            "score": rng.integers(1, 100, n),
            "region": rng.choice(["north", "south", "isle"], n, p=[0.6, 0.39, 0.01]),
        }
    )
    return frame.fill_nan(None)


@pytest.fixture(scope="module")
def model():
    return shoppers(5000, 0).cluster.fit(pl.all(), k=4)


def assert_broken(batch, model, message):
    with pytest.warns(pk.ClusterWarning, match=message) as caught:
        batch.cluster.predict(model)
    assert len(caught) == 1
    drift = batch.cluster.drift(model)
    assert not drift.ok
    assert drift.reason in str(caught[0].message)
    return str(caught[0].message)


@pytest.mark.parametrize("how", BREAKS)
@pytest.mark.parametrize("name", PAIRS)
def test_a_broken_column_is_named_despite_an_odd_row(name, how):
    (model, batch), pair = halves(name), PAIRS[name]
    broken = batch.with_columns(BREAKS[how](*batch[list(pair)]))
    message = assert_broken(pl.concat([batch[:1], broken[1:]]), model, "looks broken")
    assert any(repr(column) in message for column in pair[: 1 + (how == "swapped")])


@pytest.mark.parametrize("name", PAIRS)
def test_scaling_too_often_or_not_at_all(name):
    model, batch = halves(name)
    scaled = batch.cluster.scale()
    assert_broken(scaled, model, "outside the fitted range|times smaller")
    assert_broken(batch, scaled.cluster.fit(k=3), "outside the fitted range")


@pytest.mark.parametrize("name", PAIRS)
def test_fresh_rows_are_fine_and_one_segment_is_drift(name):
    model, batch = halves(name)
    for rows in (batch, batch[:1], batch[:12]):
        assert rows.cluster.predict(model).cluster.drift(model).ok
    for segment in batch.cluster.predict(model).drop_nulls("cluster").partition_by("cluster"):
        drift = segment.cluster.predict(model).cluster.drift(model)
        assert not drift.ok or segment.height < 20
        assert drift.clusters["now"][segment["cluster"][0]] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ([pl.col("spend") * 100], "'spend' is about 100 times larger"),
        ([pl.col("refunds") / 1000], "'refunds' is about 1,000 times smaller"),
        ([pl.col("orders") * 0], "'orders' is 0 in nearly every row"),
        ([pl.lit(None).alias("age")], "'age' is null or NaN in nearly every row"),
        ([pl.col("region") + " end"], "'region' has levels that the fit never saw"),
        (
            [pl.col("orders").alias("score"), pl.col("score").alias("orders")],
            "'orders' and 'score'",
        ),
    ],
)
def test_the_message_says_what_is_wrong(model, change, message):
    assert_broken(shoppers(2000, 1).with_columns(change), model, message)


@pytest.mark.parametrize("column", ["spend", "orders", "score", "region"])
def test_no_stretch_of_a_sorted_file_looks_broken(model, column):
    for stretch in shoppers(4000, 2).sort(column).iter_slices(500):
        assert not stretch.cluster.predict(model).cluster.drift(model).ok


@pytest.mark.parametrize("period", [2, 3, 5, 7, 12])
def test_the_look_does_not_fall_in_step_with_the_rows(period):
    for n in (120 * period, 128 * period, 128 * period * 3):
        days = pl.DataFrame({"day": np.arange(n) % period, "x": np.arange(n) ** 0.5})
        assert days.cluster.drift(days.cluster.fit(k=1)).ok


def test_the_chart_shows_each_share(model):
    batch = shoppers(900, 1).with_columns(pl.col("score") // 2)
    drawing = Drawing(batch.cluster.drift(model.with_names({0: HOSTILE})).plot())
    assert {"The batch has drifted", "Features", f"cluster {HOSTILE}"} <= {*drawing.texts}
    assert len(drawing.marks("symbol")) == 2 * (batch.width + model.k)


def test_a_stream_warns_once_and_drifts_as_in_memory(model, tmp_path):
    cents = shoppers(300_000, 3).with_columns(pl.col("spend") * 100)
    cents.write_parquet(tmp_path / "cents.parquet", row_group_size=20_000)
    query = pl.scan_parquet(tmp_path / "cents.parquet")
    for labelled in (query.cluster.predict(model), query.select(model.expr())):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            labelled.sink_parquet(tmp_path / "labelled.parquet")
        assert ["'spend'" in str(each.message) for each in caught] == [True]
    assert repr(query.cluster.drift(model)) == repr(cents.cluster.drift(model))


@pytest.mark.parametrize("n_fitted", [60, 3000])
def test_false_alarms_are_rare(n_fitted):
    alarms = 0
    for seed in range(20):
        model = shoppers(n_fitted, seed).cluster.fit(pl.all(), k=3, n_init=1)
        for n in (1, 10, 100, 1000, 10_000):
            alarms += not shoppers(n, 100 + seed + n).cluster.predict(model).cluster.drift(model).ok
    assert alarms <= 1


@pytest.mark.filterwarnings("ignore:.* get no label")
def test_shares_are_exact():
    then = pl.DataFrame({"x": [0, 0, 1, 2, 3, None] * 100, "kind": [*"aaaabc"] * 100})
    now = pl.DataFrame({"x": [0, 0, 1, 2, 3, *[None] * 5] * 30, "kind": [*"abbbb"] * 60})
    drift = now.cluster.drift(then.cluster.fit("x", "kind", k=2, missing="keep"))
    assert drift.features.rows() == [
        ("x", "missing", pytest.approx(1 / 6), 0.5, True),
        ("kind", "equal to 'b'", pytest.approx(1 / 6), 0.8, True),
    ]
    assert drift.reason.startswith("Rows with 'kind' equal to 'b' went from 16.7% to 80.0%.")


def test_the_evidence_is_half_the_g_statistic():
    g = chi2_contingency([[30, 70], [5, 45]], correction=False, lambda_="log-likelihood")[0]
    assert evidence(0.3, 100, np.array([0.1]), 50) == pytest.approx([g / 2])


def test_a_change_must_be_large_enough_to_matter():
    rng = np.random.default_rng(0)
    model, batch = (
        table(rng.normal(size=(50_000, 2))).cluster.fit(k=1),
        rng.normal(size=(50_000, 2)),
    )
    assert table(batch + np.array([0.1, 0])).cluster.drift(model).ok
    drift = table(batch + np.array([0.4, 0])).cluster.predict(model).cluster.drift(model)
    assert drift.features["drifted"].to_list() == [True, False]


def test_copies_of_a_row_count_and_float32_is_no_change():
    def rows(seed):
        values = blobs(20_000, 3, 3).round(1)
        values[:8000] = [0.1, 0.7, 0.3]
        return table(values).sample(5000, seed=seed)

    assert rows(1).cast(pl.Float32).cluster.drift(rows(0).cluster.fit(k=3)).ok


def test_later_dates_drift_but_are_not_broken():
    days = pl.DataFrame({"day": [date(2024, 1, 1) + timedelta(i) for i in range(400)]})
    model = days[:300].cluster.fit("day", k=2)
    drift = days[300:].cluster.predict(model).cluster.drift(model)
    assert drift.features.row(0) == ("day", "outside 2024-01-01 to 2024-10-26", 0, 1, True)


def test_embeddings():
    vectors = blobs(2000, 100, 4, apart=0.5).astype(np.float32)
    model = pl.DataFrame({"e": vectors[:1000]}).cluster.fit("e", k=4)
    assert pl.DataFrame({"e": vectors[1000:]}).cluster.drift(model).ok
    assert not pl.DataFrame({"e": vectors[1000:, ::-1].copy()}).cluster.drift(model).ok
    assert_broken(pl.DataFrame({"e": vectors[1000:] / 10}), model, "'e' is about 10 times smaller")


def test_centres_that_lean_to_their_own_rows_raise_no_alarm():
    noise = np.random.default_rng(1).normal(size=(5500, 384)).astype(np.float32)
    model = pl.DataFrame({"e": noise[:500]}).cluster.fit("e", k=20, n_init=1)
    assert pl.DataFrame({"e": noise[500:]}).cluster.drift(model).ok


def test_weights_do_not_pass_for_drift():
    weighted = shoppers(3000, 0).with_columns(w=pl.col("spend"))
    drift = shoppers(3000, 1).cluster.drift(weighted.cluster.fit(k=3, weights="w"))
    assert drift.ok
    assert drift.clusters["drifted"].to_list() == [None] * 3


def test_a_model_of_format_1_is_checked_as_far_as_it_can_be():
    rows = pl.read_csv(ROOT / "tests/release_0_1/rows.csv")[:110]
    places, mixed = (
        pk.KMeansModel.load(ROOT / f"tests/release_0_1/{name}.json")
        for name in ("lat_lon", "nulls")
    )
    assert rows.cluster.drift(mixed).ok
    assert_broken(rows.with_columns(pl.col("b") * 100), mixed, "'b' has many values")
    assert_broken(rows.with_columns(a=None), mixed, "'a' is null")
    assert_broken(rows.with_columns(kind=pl.lit("X")), mixed, "'kind' has levels")
    assert_broken(rows.with_columns(lat=0), places, "'lat' is 0")


def test_a_model_for_each_group(tmp_path):
    def stores(seed):
        return shoppers(4000, seed).with_columns(store=pl.int_range(pl.len()) % 4)

    stores(0).cluster.fit("spend", "orders", "age", k=3, by="store").save(tmp_path / "model.json")
    model, batch = pk.GroupedModel.load(tmp_path / "model.json"), stores(1)
    drift = batch.cluster.predict(model).cluster.drift(model)
    assert drift.ok
    assert drift.clusters.columns == ["store", "cluster", "then", "now", "drifted"]
    assert_broken(batch.with_columns(pl.col("spend") * 100), model, "'spend' is about 100")
    lopsided = batch.cluster.predict(model).filter((pl.col("store") != 2) | (pl.col("cluster") > 0))
    assert {*lopsided.cluster.drift(model).clusters.filter("drifted")["store"]} == {2}
    drift = batch.with_columns(pl.col("store") + 1).lazy().cluster.drift(model)
    assert drift.features.row(-1) == ("store", "in a group without a model", 0, 0.25, True)
    assert drift.clusters.filter(store=0)["now"].is_null().all()


def test_a_refit_warns_when_a_number_takes_on_a_new_meaning():
    def around(*centres):
        return table(np.random.default_rng(0).normal(np.repeat(centres, 100, axis=0)))

    model = around((0, 0), (9, 0), (0, 9)).cluster.fit(k=3)
    around((1, 0), (9, 1), (0, 11)).cluster.fit(init=model)
    gone = pl.DataFrame({"x0": [0], "x1": [9]}).cluster.predict(model)["cluster"][0]
    with pytest.warns(pk.ClusterWarning, match=f"Cluster {gone} has a new meaning"):
        around((0, 0), (9, 0), (20, -9)).cluster.fit(init=model)


def test_what_is_refused(model):
    with pytest.raises(pk.ClusterError, match="no rows"):
        shoppers(0, 0).cluster.drift(model)
    with pytest.raises(pk.ClusterError, match="absent: 'age'"):
        shoppers(9, 0).drop("age").cluster.drift(model)
    with pytest.raises(pk.ClusterError, match="`model` is str"):
        shoppers(9, 0).cluster.drift("model.json")


def saved(model, folder):
    model.save(folder / "model.json")
    return json.loads((folder / "model.json").read_text())


@pytest.mark.parametrize("n", [300, 3000, 20_000])
@pytest.mark.parametrize("scale", ["auto", "zscore"])
@pytest.mark.filterwarnings("ignore:.* get no label")
def test_the_baseline_is_the_same_on_every_path_and_in_any_order(fit, tmp_path, n, scale):
    frame = shoppers(n, 0).sample(n, with_replacement=True, seed=0)
    options = {"k": 2, "n_init": 1, "scale": scale, "missing": "keep"}
    expected = saved(frame.cluster.fit(pl.all(), **options), tmp_path)["baseline"]
    assert saved(fit(shuffled(frame)[0], pl.all(), **options), tmp_path)["baseline"] == expected


@pytest.mark.parametrize("n", [31, 1000, 70_001])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_counts_agree_with_polars(tmp_path, n, dtype):
    frame = shoppers(n, 0).select("orders", "age", change=pl.col("score") - 50).cast(dtype)
    model = frame.cluster.fit(k=1, outliers="keep")
    baseline = saved(model, tmp_path)["baseline"]
    for x, marks, up_to in zip(frame, baseline["marks"], baseline["up_to"], strict=True):
        fixed = [0, x.count(), (x < 0).sum(), (x <= 0).sum(), x.count()]
        assert up_to == fixed + [(x <= mark).sum() for mark in marks]
    features = frame.cluster.drift(model).features
    assert features["then"].equals(features["now"])


@pytest.mark.parametrize("options", [{}, {"scale": "none"}, {"algorithm": "lloyd"}])
def test_a_streaming_fit_reads_no_more_for_it(monkeypatch, options):
    def rows_read():
        counts = []
        query = frame.lazy().map_batches(lambda b: counts.append(len(b)) or b, streamable=True)
        query.cluster.fit(k=3, streaming=True, **options)
        return sum(counts)

    frame = table(blobs(20_000, 3, 3))
    with_baseline = rows_read()
    monkeypatch.setattr("polars_kmeans._fit.prepare", lambda *both, with_reference: prepare(*both))
    assert with_baseline == rows_read() > 0


def test_a_file_keeps_the_verdict_and_a_damaged_baseline_is_refused(model, tmp_path):
    document, batch = saved(model, tmp_path), shoppers(500, 1).filter(pl.col("orders") > 2)
    loaded = pk.KMeansModel.load(tmp_path / "model.json")
    assert_frame_equal(batch.cluster.drift(loaded).features, batch.cluster.drift(model).features)
    for damage in ({"n_rows": 3}, {"marks": [[1.0]]}, {"levels": [1]}, {"up_to": None}):
        damaged = document | {"baseline": document["baseline"] | damage}
        (tmp_path / "model.json").write_text(json.dumps(damaged))
        with pytest.raises(pk.ClusterError, match="damaged"):
            pk.KMeansModel.load(tmp_path / "model.json")


def test_placeholders_count_as_missing_and_a_wild_row_hides_nothing():
    def rows(seed, share):
        values = np.random.default_rng(seed).normal(50, 5, (2000, 2))
        values[: int(2000 * share), 0], values[-1, 1] = -999, 1e7
        return table(values)

    model = rows(0, 0.04).cluster.fit(k=2)
    assert rows(1, 0.04).cluster.predict(model).cluster.drift(model).ok
    assert rows(1, 0.3).cluster.drift(model).features.row(0) == ("x0", "missing", 0.04, 0.3, True)
    assert_broken(rows(1, 1), model, "'x0' has values that count as missing, such as -999")
    assert_broken(rows(1, 0.04).with_columns(pl.col("x1") * 2.54), model, "'x1' has many")


def test_a_kept_expression_fails_each_time_and_can_be_sent_away(model):
    label, cents = model.expr(), shoppers(500, 1).with_columns(pl.col("spend") * 100)
    for each in (label, label, pickle.loads(pickle.dumps(label))):
        with pytest.raises(pk.ClusterWarning, match="'spend'"):
            cents.select(each)


def test_the_models_of_choose_k_and_of_one_group_are_checked():
    rows, batch = (shoppers(900, seed).select("spend", "age", store=0) for seed in (0, 1))
    chosen = rows.cluster.choose_k("spend", "age", k_max=3, methods="elbow").model(3)
    for model in (chosen, rows.cluster.fit(k=3, by="store")[0]):
        assert batch.cluster.predict(model).cluster.drift(model).ok
        assert_broken(batch.with_columns(pl.col("age") * 12), model, "'age'")


def test_a_refit_warns_when_its_segments_cut_across_the_old_ones():
    def corners(width, height):
        places = np.repeat([[0, 0], [width, 0], [0, height], [width, height]], 100, axis=0)
        return table(np.random.default_rng(0).normal(places, 0.1))

    model = corners(11, 10).cluster.fit(k=2, scale="none").with_names({0: "west", 1: "east"})
    with pytest.warns(pk.ClusterWarning, match="Clusters 'west' and 'east' have a new meaning"):
        corners(11, 14).cluster.fit(init=model)


@pytest.mark.parametrize("early", [None, 0])
def test_a_stream_may_begin_with_the_rows_from_before_a_column_existed(early):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(5, size=(4000, 3)), ["a", "b", "new"])
    frame = frame.with_columns(new=pl.when(pl.int_range(4000) < 2000).then(early).otherwise("new"))
    model = frame.cluster.fit("a", "b", "new", k=2, importance={"new": 0.01})
    assert frame[:2000].lazy().cluster.predict(model).collect()["cluster"].null_count() == 0
    with pytest.warns(pk.ClusterWarning, match="'new' is .* in nearly every row"):
        frame[:2000].cluster.predict(model)


@pytest.mark.parametrize("by", [None, "g"])
def test_tied_rows_that_limits_shared_out_are_no_drift(by, tmp_path):
    rng = np.random.default_rng(0)
    ratings = pl.DataFrame({"a": rng.integers(1, 4, 3000), "b": rng.integers(1, 3, 3000)})
    ratings = ratings.with_columns(g=pl.int_range(3000) % 2)
    fitted = ratings.cluster.fit("a", "b", k=4, balanced=True, by=by)
    fitted.save(tmp_path / "model.json")
    drift = ratings.cluster.drift(type(fitted).load(tmp_path / "model.json"))
    assert drift.ok
    assert drift.clusters["then"].equals(drift.clusters["now"])


@pytest.mark.parametrize("n", [60, 5000])
@pytest.mark.parametrize(
    ("name", "code"), [("age", -999), ("spend", -999), ("spend", -1), ("age", 99)]
)
def test_a_missing_code_that_the_fit_never_saw(model, name, code, n):
    coded = pl.when(pl.int_range(n) % 20 < 3).then(code).otherwise(name).alias(name)
    assert_broken(shoppers(n, 1).with_columns(coded), model, f"'{name}' is {code} in about")


def test_growth_past_the_fitted_range_is_no_missing_code():
    def days(seed, colder=0):
        rng = np.random.default_rng(seed)
        degrees = rng.integers(0, 25, 1000) - colder
        return pl.DataFrame({"degrees": degrees, "tier": rng.integers(1, 6 + bool(colder), 1000)})

    assert days(1, colder=4).cluster.predict(days(0).cluster.fit(k=2))["cluster"].null_count() == 0


def test_a_short_last_part_of_a_stream_does_not_hide_a_fault(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"x": rng.normal(50, 5, 2003), "y": rng.normal(size=2003)})
    model, broken = frame.cluster.fit(k=2), frame.with_columns(pl.col("x") * 100)
    monkeypatch.setattr("polars_kmeans._drift.most_rows", lambda width: 1000)
    assert "'x' is about 100 times larger" in broken.lazy().cluster.drift(model).reason
