import numpy as np
import polars as pl
import pytest
from rendering import ODD_NAMES
from samples import three_blobs

import polars_kmeans as pk

BILL = ["bill_length_mm", "bill_depth_mm"]


def test_they_are_the_whole_rows_nearest_each_centre(penguins, run):
    birds = penguins.drop_nulls(BILL).with_row_index()
    model = birds.cluster.fit(BILL, k=3, scale="none")
    found = run(birds, "examples", model, 4)
    offsets = birds[BILL].to_numpy()[:, None] - model.centers[BILL].to_numpy()
    nearest = np.sort(np.linalg.norm(offsets, axis=2), axis=0)[:4].T.ravel()
    assert found["cluster"].to_list() == [0] * 4 + [1] * 4 + [2] * 4
    assert found["cluster_distance"].to_list() == pytest.approx(nearest)
    assert found.drop("cluster", "cluster_distance").equals(birds[found["index"]])


def test_ties_do_not_follow_the_row_order():
    frame = pl.DataFrame({"x": [0, 9] * 20, "tags": [[str(i)] for i in range(40)]})
    model = frame.cluster.fit("x", k=2)
    assert frame.cluster.examples(model).height == 6
    assert frame.cluster.examples(model).equals(frame.reverse().cluster.examples(model))


def test_a_small_cluster_gives_what_it_has_and_an_unlabelled_row_is_none():
    frame = pl.DataFrame({"x": [0, 1, 3, 4, None, 50]})
    model = frame.cluster.fit(k=2, scale="none")
    assert sorted(frame.cluster.examples(model, 2)["x"]) == [1, 3, 50]
    assert frame.clear().cluster.examples(model).is_empty()


def test_odd_names():
    frame = pl.DataFrame(dict.fromkeys(ODD_NAMES, (0, 1, 2, 10, 11, 12)))
    found = frame.cluster.examples(frame.cluster.fit(k=2), 1, name="^b$")
    assert found.columns == [*ODD_NAMES, "^b$", "^b$_distance"]
    assert found.to_series().to_list() == [1, 11]


@pytest.mark.parametrize(("model", "n", "message"), [(None, 3, "`model`"), (None, 0, "`n`")])
def test_bad_arguments(iris, model, n, message):
    with pytest.raises(pk.ClusterError, match=message):
        iris.lazy().cluster.examples(model, n)


@pytest.mark.parametrize("missing", [None, np.nan, -999])
def test_incomplete_rows_come_last(missing):
    frame, _ = three_blobs()
    frame = frame.with_columns(y=pl.when(pl.int_range(600) % 10 > 0).then("y").otherwise(missing))
    found = frame.cluster.examples(frame.cluster.fit(k=3), 10)
    assert found["y"].is_between(-5, 12).sum() == 30


def test_a_missing_code_of_one_group_alone_makes_its_rows_incomplete():
    whole = pl.DataFrame({"x": np.linspace(1, 9, 200), "y": [0, 1, 10, 11] * 50})
    coded = whole.with_columns(x=pl.when(pl.int_range(200) < 180).then("x").otherwise(-999))
    frame = pl.concat([whole.with_columns(shop=0), coded.with_columns(shop=1)])
    models = frame.cluster.fit("x", "y", k=2, by="shop", missing="partial")
    assert frame.cluster.examples(models, 1)["x"].is_between(1, 9).sum() == 4


def test_each_group_has_its_own_under_their_names():
    frame = pl.DataFrame({"shop": [*"aaaabbbb"], "x": [0, 1, 2, 9, 10, 30, 31, 32]})
    found = frame.cluster.examples(models := frame.cluster.fit(k=2, by="shop"), 1)
    assert found["shop", "x"].rows() == [("a", 1), ("a", 9), ("b", 31), ("b", 10)]
    named = frame.head(4).cluster.examples(models["a"].with_names({0: "low", 1: "high"}), 1)
    assert named["cluster", "x"].rows() == [("low", 1), ("high", 9)]
