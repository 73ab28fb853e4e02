"""A model for each group."""

import json
import pickle
from datetime import date
from unittest.mock import MagicMock

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_kmeans as pk

FRAME = pl.DataFrame(
    {"g": [*"ABABABABC", None, None], "x": [0, 100, 1, 101, 10, 110, 12, 112, 5, 7, 9]}
)


@pytest.fixture
def models():
    with pytest.warns(pk.ClusterWarning, match="1 of 4 groups"):
        return FRAME.cluster.fit(k=2, by="g", scale="none")


def test_it_maps_each_key_to_its_model(models):
    assert [*models] == ["A", "B", "C", None]
    assert [model.k for model in models.values()] == [2, 2, 1, 2]
    assert models["B"].centers["x"].to_list() == [100.5, 111]
    assert models.centers.rows()[3:5] == [("B", 1, 111), ("C", 0, 5)]
    assert models.clusters.row(1, named=True) == {"g": "A", "cluster": 1, "size": 2, "wcss": 2}
    assert "D" not in models


def test_an_unknown_group_gets_nulls_and_one_warning(models, run):
    batch = pl.DataFrame({"x": [9, 9, 9, 9, 9] * 50_000, "g": ["D", "B", None, "A", "E"] * 50_000})
    batch = batch.cast({"g": pl.Categorical})
    with pytest.warns(pk.ClusterWarning, match="have no model") as caught:
        found = run(batch, "predict", models)
    assert found["cluster"].to_list() == [None, 0, 1, 1, None] * 50_000
    assert len(caught) == 1


def test_several_keys_keep_their_types_in_the_file(tmp_path):
    frame = pl.DataFrame(
        {"day": [date(2024, 1, 1)] * 6, "size": [1.5] * 3 + [2.5] * 3, "x": [0, 1, 9, 5, 20, 21]}
    )
    models = frame.cluster.fit(k=2, by=["day", "size"])
    models.save(path := tmp_path / "groups.json")
    loaded = pk.GroupedModel.load(path)
    assert_frame_equal(loaded.centers, models.centers)
    assert loaded[date(2024, 1, 1), 2.5].centers["x"].to_list() == pytest.approx([20.5, 5])
    with pytest.raises(pk.ClusterError, match=r"GroupedModel\.load"):
        pk.KMeansModel.load(path)
    with pytest.raises(pk.ClusterError, match="were fitted as"):
        frame.cast({"day": pl.String}).cluster.predict(loaded)


@pytest.mark.parametrize(
    "change", [{"keys": "AAAA"}, {"keys": "/////3gAAAAQ"}, {"runs": []}, {"by": ["h"]}]
)
def test_a_damaged_file_is_refused(models, tmp_path, change):
    models.save(path := tmp_path / "groups.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(pk.ClusterError, match="damaged"):
        pk.GroupedModel.load(path)


@pytest.mark.parametrize("options", [{}, {"metric": "mahalanobis"}])
def test_a_group_keeps_the_wild_row_that_k_needs(options):
    needy, other = [0, 1, 2, 3] * 50 + [10**7], [0, 1, 2, 3, 9] * 40 + [10**7]
    frame = pl.DataFrame({"g": [*"a" * 201, *"b" * 201, *"c" * 201], "x": other + needy + other})
    models = frame.cluster.fit(k=5, by="g", **options)
    assert [model.n_outliers for model in models.values()] == [1, 0, 1]
    assert models["b"].clusters["size"].to_list() == [50, 50, 50, 50, 1]
    assert "3 groups by g" in models._repr_html_()


def test_groups_that_cannot_be_fitted_are_named_as_such():
    frame = pl.DataFrame({"g": [*"aabb"], "x": [1, 2, 0, 0], "y": [2, 1, 0, 0]})
    with pytest.warns(pk.ClusterWarning, match="1 of 2 groups have no usable row.*: 'b'"):
        assert [*frame.cluster.fit(k=2, by="g", metric="cosine")] == ["a"]
    with pytest.raises(pk.ClusterError, match="No row is usable"):
        frame[2:].cluster.fit(k=2, metric="cosine")
    with pytest.raises(pk.ClusterError, match="No row is usable"), pytest.warns(pk.ClusterWarning):
        frame[2:].cluster.fit(k=2, by="g", metric="cosine")
    with pytest.raises(pk.ClusterError, match="cannot be a model's keys"):
        frame.with_columns(g=pl.struct("g")).cluster.fit(k=2, by="g")


def test_a_group_without_a_column_has_no_centre_in_it():
    frame = pl.DataFrame({"g": [*"aabb"], "x": [1, 5, 2, 7], "y": [None, None, 3, 9]})
    models = frame.cluster.fit(k=2, by="g")
    assert models.centers["y"].to_list() == [None, None, 3, 9]
    assert models["a"].preparation["treatment"][1] == "has no value here"


def test_a_key_may_be_nan():
    frame = pl.DataFrame({"g": [float("nan")] * 2 + [1.0] * 2, "h": "a", "x": [0, 2, 10, 20]})
    models = pickle.loads(pickle.dumps(frame.cluster.fit("x", k=1, by="g")))
    assert models[float("nan")].centers["x"].to_list() == [1]
    assert frame.cluster.fit("x", k=1, by=["g", "h"])[np.float32("nan"), "a"].n_rows == 2


@pytest.mark.parametrize(
    "dtype", [pl.Datetime("ns"), pl.Datetime("ns", "Asia/Tokyo"), pl.Duration("ns"), pl.Time]
)
def test_keys_a_nanosecond_apart_are_distinct(dtype):
    frame = pl.DataFrame({"g": pl.Series([1000, 1001, 1002]).cast(dtype), "x": [5, 6, 7]})
    models = frame.cluster.fit("x", k=1, by="g")
    assert [model.centers["x"][0] for model in dict(models).values()] == [5, 6, 7]
    assert models[frame["g"][0]].centers["x"][0] == 5
    if dtype != pl.Time:
        assert models[frame["g"].to_numpy()[2]].centers["x"][0] == 7


def test_a_lazy_predict_pickles(models):
    query = FRAME.lazy().cluster.predict(models, distance=True)
    assert_frame_equal(pickle.loads(pickle.dumps(query)).collect(), query.collect())


def test_batches_on_the_pool_share_one_warning_and_one_bar(monkeypatch):
    bars = []
    monkeypatch.setattr("tqdm.tqdm", lambda **_: bars.append(MagicMock()) or bars[-1])
    monkeypatch.setattr("polars_kmeans._data.groups.MOST_VALUES", 20_000)
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(12_000, 2)))
    frame = frame.with_columns(group=pl.int_range(pl.len()) // 300)
    with pytest.warns(pk.ClusterWarning, match="did not converge in 1 ") as caught:
        frame.cluster.kmeans(k=4, by="group", max_iter=1, progress=True)
    assert [warning.filename for warning in caught] == [__file__]
    assert len(bars) == 1
