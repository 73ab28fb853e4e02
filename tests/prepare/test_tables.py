"""Tables as they come, with default options."""

from datetime import time

import numpy as np
import polars as pl
import pytest
from samples import three_blobs
from sklearn.metrics import adjusted_rand_score

import polars_kmeans as pk

BLOBS, TRUTH = three_blobs()


def agreement(frame, truth=TRUTH):
    return adjusted_rand_score(truth, frame["cluster"].fill_null(-1))


def around(centers, spread, counts=200, seed=0):
    truth = np.repeat(range(len(centers)), counts)
    noise = np.random.default_rng(seed).normal(size=(len(truth), len(centers[0])))
    return np.array(centers, float)[truth] + noise * spread, truth


def treatments(model):
    return dict(model.preparation.select("column", "treatment").rows())


@pytest.mark.parametrize("how", ["auto", "zscore", "after scale()"])
def test_two_typos_are_outliers(run, how):
    frame = pl.concat([BLOBS, pl.DataFrame({"x": [900.0, 2], "y": [3.0, 700]})])
    frame = frame.cluster.scale() if how == "after scale()" else frame
    options = {"scale": "zscore"} if how == "zscore" else {}
    found = run(frame, "kmeans", k=3, flag_outliers=True, **options)
    assert agreement(found[:600]) > 0.95
    assert found["cluster_outlier"].arg_true().to_list() == [600, 601]
    assert found["cluster"].null_count() == 0
    model, clean = (each.cluster.fit(k=3, **options) for each in (frame, frame[:600]))
    assert (model.n_outliers, model.n_rows, model.clusters["size"].sum()) == (2, 602, 602)
    assert model.wcss == pytest.approx(clean.wcss)
    assert frame.cluster.predict(model, flag_outliers=True).equals(found)


@pytest.mark.parametrize("algorithm", ["lloyd", "hartigan"])
def test_textbook_methods_keep_outliers_unless_asked(algorithm):
    frame = pl.concat([BLOBS, pl.DataFrame({"x": [900.0], "y": [3.0]})])
    assert frame.cluster.fit(k=3, algorithm=algorithm).n_outliers == 0
    assert frame.cluster.fit(k=3, algorithm=algorithm, outliers="auto").n_outliers == 1


def test_outliers_count_when_k_needs_them():
    frame = pl.DataFrame({"x": [0, 1] * 100 + [500]})
    assert frame.cluster.fit(k=2).n_outliers == 1
    assert frame.cluster.fit(k=3).wcss == 0


@pytest.mark.parametrize("placeholder", [-999, 9999, -99, 99999, -9999.9])
def test_placeholders_are_missing(fit, placeholder):
    rng = np.random.default_rng(1)
    hit = {name: pl.Series(rng.random(600) < 0.04) for name in BLOBS.columns}
    coded, gapped = (
        BLOBS.with_columns(pl.when(hit[n]).then(value).otherwise(n).alias(n) for n in hit)
        for value in (placeholder, None)
    )
    model = fit(coded, k=3)
    expected = gapped.cluster.kmeans(k=3)["cluster"]
    assert coded.cluster.predict(model)["cluster"].equals(expected)
    assert f"{placeholder} taken as missing" in treatments(model)["x"]
    with pytest.raises(pk.ClusterError, match=r"'x' has missing values .* placeholder"):
        fit(coded, k=3, missing="raise")


def test_long_tails_get_a_logarithm_and_centres_keep_their_units():
    logs = [(5.3, 0.4, 4.5), (3.8, 1.7, 6.2), (2.2, 3.2, 8.2)]
    values, truth = around(logs, [0.35, 0.45, 0.55], [1200, 600, 200])
    values = np.exp(values)
    values[:, :2] = np.ceil(values[:, :2])
    frame = pl.DataFrame(values, ["days", "orders", "spent"])
    model = frame.cluster.fit(k=3)
    assert agreement(frame.cluster.predict(model), truth) > 0.95
    np.testing.assert_allclose(model.centers["spent"], np.exp([4.5, 6.2, 8.2]), rtol=0.1)
    assert "logarithm" in treatments(model)["spent"]


@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (1e-6, 0), (-7, 0), (37.5, 1e6)])
def test_units_do_not_matter(factor, offset):
    def labels(factor, offset):
        return BLOBS.with_columns(pl.col("x") * factor + offset).cluster.kmeans(k=3)

    assert agreement(labels(factor, offset)) > 0.95
    assert agreement(labels(factor, offset), labels(100, 0)["cluster"]) == 1


KEYS = ["customer_id", "ID#", "userid", "account_no", "zip", "storeId", "Unnamed: 0", ""]


@pytest.mark.parametrize("name", KEYS)
def test_keys_are_left_out_unless_named(name):
    key = pl.Series(name, np.random.default_rng(0).integers(10**4, 10**5, 600), pl.Float64)
    frame = pl.DataFrame({name: key, **BLOBS.to_dict()})
    model = frame.cluster.fit(k=3)
    assert model.features == ["x", "y"]
    assert model.preparation["used"].to_list() == [False, True, True]
    assert frame.cluster.fit(name, "x", k=3).features == [name, "x"]
    with pytest.raises(pk.ClusterError, match="is an identifier"):
        frame.select(pl.first()).cluster.fit(k=3)


@pytest.mark.parametrize("name", ["humid", "paid", "lipid", "Year_Birth", "no_of_rooms", "NO"])
def test_other_names_are_no_keys(name):
    assert BLOBS.rename({"x": name}).cluster.fit(k=3).features == [name, "y"]


def test_row_numbers_constants_and_empty_columns_are_left_out(fit):
    frame = BLOBS.with_columns(
        n=np.random.default_rng(0).permutation(600) + 1000, one=1.0, none=pl.lit(None, float)
    )
    model = fit(frame, k=3)
    assert model.centers.equals(fit(BLOBS, k=3).centers)
    assert [*treatments(model).values()][2:] == [
        f"left out: {why}" for why in ("a row number", "constant", "empty")
    ]
    assert frame.drop("none").cluster.scale().cluster.fit(k=3).features == ["x", "y"]


@pytest.mark.parametrize("n_levels", [2, 4])
@pytest.mark.parametrize("dummies", [False, True])
def test_an_unrelated_category_does_not_decide(n_levels, dummies):
    region = np.random.default_rng(2).choice([*"NESW"][:n_levels], 600)
    frame = BLOBS.with_columns(region=region)
    found = (
        frame.to_dummies("region").cluster.kmeans(k=3)
        if dummies
        else frame.cluster.kmeans(pl.all(), k=3)
    )
    assert agreement(found) > 0.95


def test_rows_with_gaps_are_labelled(run):
    rng = np.random.default_rng(3)
    values, truth = around(3 * rng.normal(size=(3, 15)), 1)
    values[rng.random(values.shape) < 0.2] = np.nan
    found = run(pl.DataFrame(values).fill_nan(None), "kmeans", k=3)
    assert agreement(found, truth) > 0.95
    assert found["cluster"].is_null().to_list() == (np.isnan(values).sum(axis=1) > 7).tolist()


@pytest.mark.parametrize("as_times", [True, False])
def test_the_clock_wraps(as_times):
    hours, truth = around([[0], [8], [16]], 1)
    hours = hours.ravel() % 24
    frame = pl.DataFrame({"hour": hours})
    if as_times:
        frame = frame.select((pl.col("hour") * 3.6e12).cast(pl.Int64).cast(pl.Time))
    model = frame.cluster.fit("hour", k=3, cyclic=None if as_times else {"hour": 24})
    assert agreement(frame.cluster.predict(model), truth) > 0.95
    centers = [c.hour + c.minute / 60 if isinstance(c, time) else c for c in model.centers["hour"]]
    assert sorted(round(hour) % 24 for hour in centers) == [0, 8, 16]


def test_a_column_that_an_option_names_is_used():
    frame = BLOBS.with_columns(month=pl.int_range(600) % 12 + 1)
    model = frame.cluster.fit(k=3, cyclic={"month": 12})
    assert treatments(model)["month"] == "wraps every 12"
    with pytest.raises(pk.ClusterError, match="`importance` names 'month', but the features"):
        frame.cluster.fit("x", k=3, importance={"month": 2})


@pytest.mark.parametrize("options", [{}, {"metric": "haversine"}])
def test_places_are_on_a_globe(options):
    values, truth = around([(-17, 180), (-21, 165), (-14, -171)], 1.2)
    frame = pl.DataFrame({"lon": (values[:, 1] + 180) % 360 - 180, "lat": values[:, 0]})
    model = frame.cluster.fit(k=3, **options)
    assert agreement(frame.cluster.predict(model), truth) > 0.95
    assert model.centers["lon"].abs().max() > 179.5


@pytest.mark.parametrize("dtype", [pl.Array(pl.Float32, 2), pl.List(pl.Float64)])
@pytest.mark.parametrize("key", ["id", "document"])
def test_an_embedding_beside_a_key_is_the_feature(fit, dtype, key):
    frame = BLOBS.select(pl.int_range(600).alias(key), e=pl.concat_list("x", "y").cast(dtype))
    model = fit(frame, k=3)
    assert model.features == ["e"]
    assert agreement(frame.cluster.predict(model)) > 0.95


def test_lists_have_one_length():
    frame = pl.DataFrame({"e": [[0.0, 1], [], None, [9.0, 9], [0.0, 2]]})
    assert frame.cluster.kmeans(k=2)["cluster"].to_list() == [0, None, None, 1, 0]
    ragged = pl.DataFrame({"e": [[0.0, 1, 2], [1.0, 2]]})
    for call in (
        lambda: ragged.cluster.fit(k=2),
        lambda: ragged.cluster.predict(frame.cluster.fit(k=2)),
    ):
        with pytest.raises(pk.ClusterError, match="'e' holds lists of 2 and of 3"):
            call()


def test_an_array_is_scaled_as_a_whole():
    values = np.random.default_rng(0).normal(size=(600, 3)) * [1, 10, 100]
    frame = BLOBS.with_columns(e=values)
    scaled = frame.cluster.scale("x", "e", method="auto")
    factors = scaled["e"].to_numpy() / values
    np.testing.assert_allclose(factors, factors[0, 0])
    assert scaled["e"].to_numpy().var(axis=0).sum() == pytest.approx(scaled["x"].var(ddof=0))


@pytest.mark.parametrize(
    ("centers", "counts"),
    [
        ([(0, 0), (12, 0), (0, 14)], [5000, 100, 20]),
        ([(0, 0), (8, 0), (900, 700)], [10**6, 10**6, 20]),
    ],
)
def test_small_far_groups_are_clusters(centers, counts):
    values, truth = around(centers, 1, counts)
    model = pl.DataFrame(values).cluster.fit(k=3)
    assert model.n_outliers == 0
    assert model.clusters["size"][2] == 20
    assert agreement(pl.DataFrame(values).cluster.predict(model), truth) > 0.95


@pytest.mark.parametrize("method", ["zscore", "minmax", "robust", "log", "auto"])
def test_the_output_of_scale_is_left_as_it_is(penguins, method):
    scaled = penguins.cluster.scale(method=method)
    assert scaled.cluster.fit(k=3).wcss == scaled.cluster.fit(k=3, scale="none").wcss
    assert scaled.cluster.fit(k=3).wcss == pytest.approx(
        penguins.cluster.fit(k=3, scale=method).wcss
    )


def test_a_mapping_and_importance_are_applied_by_column():
    frame = BLOBS.with_columns(money=pl.col("y").exp())
    model = frame.cluster.fit(
        k=3, scale={"x": "minmax", "y": "none", "money": "log"}, importance={"x": 30}
    )
    x, logs = pl.col("x"), pl.col("money").log()
    by_hand = frame.with_columns(
        x=30 * (x - x.min()) / (x.max() - x.min()), money=(logs - logs.mean()) / logs.std()
    )
    assert model.wcss == pytest.approx(by_hand.cluster.fit(k=3, scale="none").wcss, rel=1e-6)
    assert treatments(model) == {
        "x": "scaled from 0 to 1, importance 30",
        "y": "not scaled",
        "money": "logarithm, z-scored",
    }
    assert "money: logarithm, z-scored" in repr(model)


def test_the_logarithm_is_safe_at_and_below_zero():
    values = pl.DataFrame({"x": [-50.0, -1, 0, 1, 10, 100, 1e4]}).cluster.scale(method="log")["x"]
    assert (values.diff().drop_nulls() > 0).all()
    assert (values.mean(), values.std()) == pytest.approx((0, 1))
    assert values[-1] - values[-2] < 10 * (values[-2] - values[0])


def test_a_column_of_very_rare_values_does_not_count_in_its_own_unit():
    values, truth = around([(0, 0), (800, 0), (400, 7)], [100, 1], 100_000)
    refunds = np.zeros(len(values))
    refunds[[5, 150_000, 299_000]] = 5000, 6000, 9000
    found = pl.DataFrame(values).with_columns(refunds=refunds).cluster.kmeans(k=3)
    assert agreement(found, truth) > 0.95


def test_an_outlier_among_a_run_of_nulls_is_found_in_any_order(fit):
    values = np.random.default_rng(0).normal(size=(20_000, 3))
    values[:10_000, 0] = np.nan
    values[17, 0] = 1e6
    frame = pl.DataFrame(values, ["a", "b", "c"])
    for ordered in (frame, frame.sample(fraction=1, shuffle=True, seed=1)):
        model = fit(ordered, k=3)
        assert model.n_outliers == 1
        assert model.centers["a"].abs().max() < 3


def test_columns_beside_one_with_its_own_method_are_scaled():
    income, truth = around([[30_000], [80_000]], 4000)
    a, b = np.random.default_rng(1).uniform(0, 100, (2, 400))
    frame = pl.DataFrame({"income": income.ravel(), "a": a.round(), "b": b.round()})
    assert agreement(frame.cluster.kmeans(k=2, scale={"income": "zscore"}), truth) > 0.9


@pytest.mark.parametrize(("metric", "counts"), [("cosine", "direction"), ("correlation", "shape")])
def test_unscaled_columns_are_not_said_to_share_a_scale(metric, counts):
    frame = BLOBS.select(income=40_000 + 900 * pl.col("x"), age=40 + pl.col("y"), x="x")
    found = treatments(frame.cluster.fit(k=2, metric=metric))
    assert found["income"] == f"not scaled, only the row's {counts} counts"


def test_a_latitude_off_the_globe_is_named():
    values, _ = around([(40, -70), (45, -60)], 1)
    frame = pl.DataFrame(values, ["lat", "lon"], orient="row")
    broken = pl.concat([frame, pl.DataFrame({"lat": [-999.0], "lon": [-70.0]})])
    with pytest.raises(pk.ClusterError, match="'lat' from -999"):
        broken.cluster.fit(k=2, metric="haversine")
    with pytest.raises(pk.ClusterError, match="'lat' from -999"):
        broken.cluster.predict(frame.cluster.fit(k=2, metric="haversine"))
