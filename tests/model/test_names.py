"""Clusters' names."""

import polars as pl
import pytest

import polars_kmeans as pk

FRAME = pl.DataFrame({"x": [0, 1, 2, 10, 11, None, 30]})
LABELS = pl.Series("cluster", ["low"] * 3 + ["1", "1", None, "it's"], pl.Enum(["low", "1", "it's"]))


@pytest.fixture
def model():
    return FRAME.cluster.fit(k=3).with_names({0: "low", 2: "it's"})


def test_labels_are_an_enum_everywhere(model, run, tmp_path):
    model.save(tmp_path / "named.json")
    found = [
        run(FRAME, "predict", pk.KMeansModel.load(tmp_path / "named.json")),
        run(FRAME, "kmeans", init=model),
        FRAME.select(model.expr()),
        pl.concat([FRAME, FRAME]).select(
            pl.col("x").cluster.kmeans(init=model).over(pl.int_range(14) // 7)
        )[:7],
    ]
    assert all(frame["cluster"].equals(LABELS, check_dtypes=True) for frame in found)
    assert (
        model.centers["cluster"].to_list()
        == model.clusters["cluster"].to_list()
        == ["low", "1", "it's"]
    )
    assert FRAME.cluster.fit(init=model.centers).wcss == pytest.approx(model.wcss)


def test_a_cluster_is_renamed_by_its_name(model):
    assert model.with_names({"low": "small"}).centers["cluster"].to_list() == ["small", "1", "it's"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({3: "a"}, "no cluster 3"),
        ({1: "low"}, "called 'low'"),
        ({0: 5}, "a string"),
        (["a"], "mapping"),
    ],
)
def test_bad_names_are_refused(model, names, message):
    with pytest.raises(pk.ClusterError, match=message):
        model.with_names(names)
