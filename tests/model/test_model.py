import dataclasses
import json
import os
import pickle
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import BILL, blobs, centers_of, column, labels_of, table

import polars_kmeans as pk

VERSION_1 = Path(__file__).with_name("model_v1.json")
MIXED = pl.DataFrame(
    {
        "x": [0.1, 0.2, 0.4, 9.0, 9.5],
        "kind": ["a", "a", "é</b>", "c", "c"],
        "flag": [True, True, False, False, False],
        "when": [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 3, 20, 22)],
        "vector": pl.Series([[0, 1], [0, 1], [1, 1], [5, 5], [5, 6]], dtype=pl.Array(pl.Int8, 2)),
    }
)


def test_predict_finds_columns_by_name_and_keeps_the_training_scale(run):
    model = pl.DataFrame({"a": [0, 1, 10, 11], "b": [110, 111, 100, 101]}).cluster.fit(
        k=2, scale="zscore"
    )
    assert run(pl.DataFrame({"b": 111, "id": "z", "a": 0}), "predict", model).row(0) == (
        111,
        "z",
        0,
        0,
    )
    assert run(pl.DataFrame({"b": [1], "a": [1]}).clear(), "predict", model).shape == (0, 3)
    assert labels_of(run(pl.DataFrame({"b": [None], "a": [1]}), "predict", model)) == [0]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pl.DataFrame({"y": [1]}), "absent: 'x'.*'y'"),
        (column("1"), "'x' is String"),
        (column(np.inf), "inf"),
    ],
)
def test_predict_refuses_other_data(run, frame, message):
    with pytest.raises(pk.ClusterError, match=message):
        run(frame, "predict", column(1, 2).cluster.fit(k=2))


def test_raw_data_for_a_scaled_model_warns(penguins):
    model = penguins.cluster.scale().cluster.fit(BILL, k=3)
    for batch in (penguins, penguins.head(1)):
        with pytest.warns(pk.ClusterWarning, match="far outside"):
            batch.cluster.predict(model)


def test_predict_streams_to_a_file(tmp_path):
    frame = table(blobs(50_000, 2, 3))
    frame.write_parquet(tmp_path / "in.parquet", row_group_size=5000)
    model = frame.cluster.fit(k=3, scale="zscore")
    pl.scan_parquet(tmp_path / "in.parquet").cluster.predict(model).sink_parquet(
        tmp_path / "out.parquet"
    )
    assert pl.read_parquet(tmp_path / "out.parquet").equals(
        frame.cluster.kmeans(k=3, scale="zscore")
    )
    assert frame.with_columns(model.expr()).equals(frame.cluster.predict(model))


@pytest.mark.parametrize("algorithm", ["auto", "lloyd", "hartigan"])
def test_a_refit_keeps_the_numbers(algorithm):
    old = column(0, 1, 2, 10, 11, 30).cluster.fit(k=3, scale="zscore")
    new = column(2, 12, 13, 31, 32, 33)
    for init in (old, old.centers.reverse()):
        assert new.cluster.fit(init=init, algorithm=algorithm).centers[
            "x"
        ].to_list() == pytest.approx([2, 12.5, 32])
    assert new.cluster.fit(init=old).wcss == pytest.approx(2.5 / 128)


def test_centres_of_every_kind_serve_as_init():
    model = MIXED.cluster.fit(pl.all(), k=2, scale="zscore")
    again = MIXED.cluster.fit(pl.all(), init=model.centers, scale="zscore", algorithm="lloyd")
    assert again.wcss == pytest.approx(model.wcss)


def test_is_immutable_and_escapes_its_html():
    model = MIXED.cluster.fit("x", "kind", k=2)
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.total_ss = 0
    assert "</b>" not in model._repr_html_()


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (MIXED, {"scale": "robust"}),
        (table(blobs(99, 3, 2)).cast(pl.Float32), {"metric": "cosine", "scale": "none"}),
    ],
)
def test_saving_and_pickling_keep_every_bit(tmp_path, frame, options):
    model = frame.cluster.fit(pl.all(), k=2, **options)
    model.save(tmp_path / "model.json")
    for copy in (pk.KMeansModel.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        assert copy.centers.equals(model.centers)
        assert copy.clusters.equals(model.clusters)
        assert frame.cluster.predict(copy, distance=True).equals(
            frame.cluster.predict(model, distance=True)
        )


def test_version_1_opens():
    model = pk.KMeansModel.load(VERSION_1)
    assert (model.features, model.scale, model.n_rows) == (MIXED.columns, "zscore", 5)
    assert model.centers["x"].to_list() == pytest.approx([0.7 / 3, 9.25])
    assert model.centers["when"][1] == datetime(2024, 1, 21, tzinfo=UTC)
    labelled = MIXED.cluster.predict(model, distance=True)
    assert labels_of(labelled) == [0, 0, 0, 1, 1]
    assert (labelled["cluster_distance"] ** 2).sum() == pytest.approx(model.wcss)


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    path = tmp_path / "model.json"
    column(1, 2).cluster.fit(k=1).save(path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        column(1, 2).cluster.fit(k=2).save(path)
    assert centers_of(pk.KMeansModel.load(path)).tolist() == [[1.5]]
    assert list(tmp_path.iterdir()) == [path]


def test_an_expression_is_not_saved(tmp_path):
    with pytest.raises(pk.ClusterError, match="'x' is an expression"):
        column(1, 2).cluster.fit(pl.col("x").log(), k=1).save(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: '{"a": 1}', "not a saved model"),
        (lambda text: text.replace('"version": 1', '"version": 4'), "Upgrade"),
        (lambda text: text.replace('"a", ', ""), "damaged.*shape"),
        (lambda text: text.replace('"precedence": [', '"precedence": [NaN, '), "damaged"),
    ],
)
def test_a_bad_file_is_named_for_what_it_is(tmp_path, damage, message):
    (tmp_path / "model.json").write_text(damage(VERSION_1.read_text("utf-8")), "utf-8")
    with pytest.raises(pk.ClusterError, match=message):
        pk.KMeansModel.load(tmp_path / "model.json")


JUNK = st.sampled_from(
    [None, True, -1, 0, 2.5, 10**30, 1e308, float("nan"), "", "array", [], [[]], {}]
)


@pytest.mark.filterwarnings("ignore::polars_kmeans.ClusterWarning", "ignore::RuntimeWarning")
@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.data())
def test_any_damage_gives_our_error_or_a_model_that_works(tmp_path_factory, data):
    document = holder = json.loads(VERSION_1.read_bytes())
    while True:
        key = data.draw(
            st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
        )
        if not isinstance(holder[key], dict | list) or data.draw(st.integers(0, 3)) == 0:
            break
        holder = holder[key]
    if data.draw(st.booleans()):
        holder[key] = data.draw(JUNK)
    else:
        del holder[key]
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(document))
    try:
        model = pk.KMeansModel.load(path)
        labels = labels_of(MIXED.cluster.predict(model))
    except pk.ClusterError:
        return
    assert set(labels) <= {0, 1}
    assert "2 clusters" in repr(model)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64, pl.Int32])
@pytest.mark.parametrize("scale", ["none", "robust"])
def test_the_direct_route_gives_the_labels_of_the_plain_one(dtype, scale):
    frame = table(blobs(70_003, 3, 5) * 9).cast(dtype)
    frame = frame.with_columns(frame["x1"].clone().scatter([0, 9, 4000, 70_002], None))
    frame = frame.with_columns(frame["x0"].clone().scatter([0, 8, 4000, 70_002], None))
    model = frame.head(500).cluster.fit(k=5, scale=scale)
    plain = frame.cluster.predict(model, distance=True)["cluster"]
    assert plain.null_count() == 3
    assert frame.cluster.predict(model)["cluster"].equals(plain)
    with pytest.raises(pk.ClusterError, match="'x2' holds inf"):
        frame.with_columns(frame["x2"].cast(float).scatter(9, np.inf)).cluster.predict(model)


@pytest.mark.parametrize(
    "feature", [pl.col("x") - pl.col("x").mean(), pl.col("x").rank(), pl.col("x").shift()]
)
def test_a_model_refuses_a_feature_that_looks_at_other_rows(feature):
    frame = column(0, 1, 10, 11)
    assert frame.cluster.kmeans(feature, k=2)["cluster"].max() == 1
    with pytest.raises(pk.ClusterError, match="depends on other rows"):
        frame.cluster.fit(feature, k=2)


def test_given_numbers_are_kept_or_refused():
    with pytest.raises(pk.ClusterError, match=r"\[1, 2\].*from 0 to 1"):
        column(0, 11).cluster.fit(init=column(0, 11).with_columns(cluster=pl.Series([2, 1])))


@pytest.mark.filterwarnings("ignore:This batch looks broken")
@pytest.mark.parametrize("n", [1000, 200_000])
def test_a_refit_keeps_its_segments_unless_others_are_far_better(n):
    def corners(width, height):
        places = np.array([[0, 0], [width, 0], [0, height], [width, height]]).repeat(n // 4, axis=0)
        return table(places + np.random.default_rng(0).normal(scale=0.5, size=places.shape))

    model = corners(11, 10).cluster.fit(k=2, scale="none")
    for height, same in ((10.5, True), (30, False)):
        later = corners(10, height)
        with nullcontext() if same else pytest.warns(pk.ClusterWarning, match="new meaning"):
            refitted = later.cluster.fit(init=model)
        halves = later.select(refitted.expr())["cluster"] == later.select(model.expr())["cluster"]
        assert halves.mean() == (1 if same else 0.5)


@pytest.mark.parametrize("change", [{"sizes": [3, 3]}, {"sizes": [5, 0]}, {"total_ss": 0.01}])
def test_a_file_that_contradicts_itself_is_refused(tmp_path, change):
    (tmp_path / "model.json").write_text(json.dumps(json.loads(VERSION_1.read_bytes()) | change))
    with pytest.raises(pk.ClusterError, match=f"damaged.*`{next(iter(change))}`"):
        pk.KMeansModel.load(tmp_path / "model.json")


def test_internals_are_not_public():
    assert not {"recipe", "precedence", "fitted_centers"} & {*dir(column(1).cluster.fit(k=1))}


def test_a_model_with_a_constant_column_loads(tmp_path):
    frame = column(0, 1, 10, 11).with_columns(same=7)
    frame.cluster.fit("x", "same", k=2).save(tmp_path / "model.json")
    loaded = pk.KMeansModel.load(tmp_path / "model.json")
    assert labels_of(frame.cluster.predict(loaded)) == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.lit("zzz").alias("paid"), "such as 'zzz', in nearly every row. It knows the words"),
        (pl.lit(-999.0).alias("x0"), "count as missing, such as -999.0, in nearly every row"),
        (pl.lit(None, pl.String).alias("paid"), "'paid' is null or NaN in nearly every row"),
        (pl.lit(np.nan).alias("x0"), "'x0' is null or NaN in nearly every row"),
    ],
)
def test_values_that_count_as_missing_are_not_called_null(change, message):
    frame = table(blobs(600, 3, 3)).with_columns(paid=pl.Series(["yes", "no"] * 300))
    model = frame.cluster.fit(pl.all(), k=3, missing_values={"x0": [-999]})
    with pytest.warns(pk.ClusterWarning, match=message):
        frame.with_columns(change).cluster.predict(model)
