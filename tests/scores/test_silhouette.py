import numpy as np
import polars as pl
import pytest
from samples import BILL, blobs, column, shuffled, table
from scipy.spatial.distance import pdist
from sklearn.metrics import silhouette_samples

import polars_kmeans as pk


def widths(frame):
    return frame["silhouette"].to_list()


def labelled(values, labels):
    return column(*values).with_columns(cluster=pl.Series([*labels]))


def test_by_hand(run):
    assert np.mean(
        widths(run(labelled([0, 2, 10, 12], "aabb"), "silhouette", "x"))
    ) == pytest.approx(0.79798, abs=1e-5)
    assert widths(run(labelled([0, 2, 10], "aab"), "silhouette", "x")) == [0.8, 0.75, 0]
    assert widths(run(labelled([0, 2], "aa"), "silhouette", "x")) == [None, None]
    incomplete = labelled([0, None, 2, 5, 10], ["a", "a", "a", None, "b"])
    assert widths(run(incomplete, "silhouette", "x")) == [0.8, None, 0.75, None, 0]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize(("n", "d", "k"), [(50, 3, 20), (2203, 5, 4), (700, 130, 3)])
def test_equals_scikit_learn(n, d, k, metric):
    values, labels = blobs(n, d, 3), np.random.default_rng(0).integers(-1, k, n) * 7
    frame = table(values).with_columns(group=labels)
    found = frame.cluster.silhouette("^x.*$", label="group", metric=metric, scale="none")
    np.testing.assert_allclose(
        widths(found), silhouette_samples(values, labels, metric=metric), atol=1e-9
    )


def test_a_model_gives_the_space(run, penguins, r_results):
    model = penguins.cluster.fit(BILL, k=3, scale="zscore")
    found = run(penguins.cluster.predict(model), "silhouette", model=model)
    assert found["silhouette"].mean() == pytest.approx(r_results["penguins"]["silhouette"][2])


def test_by_group(run, penguins):
    frame = penguins.cluster.kmeans(BILL, k=2, by="species", scale="zscore")
    for part in run(frame, "silhouette", BILL, by="species", scale="zscore").partition_by(
        "species"
    ):
        assert widths(part) == pytest.approx(widths(part.cluster.silhouette(BILL, scale="zscore")))


def test_a_sample_is_close_and_ignores_order():
    frame = table(blobs(6000, 2, 4)).cluster.kmeans(k=4, scale="none")
    exact, sampled = (
        frame.cluster.silhouette("x0", "x1", scale="none", sample=n) for n in (None, 600)
    )
    assert sampled["silhouette"].count() == pytest.approx(600, abs=4)
    assert sampled["silhouette"].mean() == pytest.approx(exact["silhouette"].mean(), abs=0.02)
    other, restore = shuffled(frame)
    again = other.cluster.silhouette("x0", "x1", scale="none", sample=600)[restore]
    assert widths(again) == pytest.approx(widths(sampled))


def test_refusals():
    frame = pl.DataFrame({"x": np.arange(500_001)}).with_columns(cluster=pl.col("x") % 2)
    with pytest.raises(pk.ClusterError, match=r"500,000.*sample"):
        frame.cluster.silhouette("x")
    with pytest.raises(pk.ClusterError, match="Name the columns"):
        frame.lazy().cluster.silhouette()
    with pytest.raises(pk.ClusterError, match="20,000"):
        frame.head(20_001).cluster.distances("x")


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_distances_equal_scipy(metric):
    values = blobs(301, 4, 2)
    values[3, 1] = np.nan
    found = table(values).lazy().cluster.distances(metric=metric, scale="none")
    rows = np.delete(np.arange(301), 3)
    np.testing.assert_allclose(found["distance"], pdist(values[rows], metric), atol=1e-12)
    np.testing.assert_array_equal(
        found.select("i", "j").to_numpy().T, rows[np.array(np.triu_indices(300, 1))]
    )
    assert pk.distance(values[0], values[1], metric) == pytest.approx(found["distance"][0])


@pytest.mark.parametrize(
    "pair",
    [([1], [1, 2]), ([], []), (["a"], ["b"]), ([None], [1]), (1, 2), ([0, 0], [1, 1], "cosine")],
)
def test_bad_vectors(pair):
    with pytest.raises(pk.ClusterError, match="`a`"):
        pk.distance(*pair)


def test_a_long_lazy_frame_is_refused_and_not_cut_short():
    with pytest.raises(pk.ClusterError, match="20,000"):
        pl.LazyFrame({"x": np.arange(20_001.0)}).cluster.distances("x")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_row_alone_in_its_cluster_is_not_divided_by_zero():
    frame = pl.DataFrame({"x": [0, 2, 10], "cluster": [0, 0, 1]})
    assert frame.cluster.silhouette("x", scale="none")["silhouette"][2] == 0
