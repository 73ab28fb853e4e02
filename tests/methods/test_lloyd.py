"""The passes over all rows, against scikit-learn and plain NumPy."""

import numpy as np
import polars as pl
import pytest
from samples import blobs, centers_of, column, labels_of, squared_distances, table
from sklearn.cluster import KMeans

import polars_kmeans as pk
from polars_kmeans._data.blocks import Block
from polars_kmeans._methods import assign, lloyd

SHAPES = [(1, 1, 1), (33, 1, 2), (257, 3, 5), (1001, 7, 12), (500, 53, 19), (300, 131, 70)]
STEPS = ["plain", "float32", "int8"]


def force(monkeypatch, step):
    """Make every pass use one assign step, whether or not it pays."""
    monkeypatch.setattr(assign, "FLOAT32_FROM", np.inf if step == "plain" else 0)
    monkeypatch.setattr(assign, "int8_pays", lambda k, width: step == "int8")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
@pytest.mark.parametrize("step", STEPS)
def test_the_pass_equals_numpy(monkeypatch, step, n, d, k, dtype):
    force(monkeypatch, step)
    rng = np.random.default_rng(n)
    values, weights = blobs(n, d, k).astype(dtype), rng.integers(0, 4, n).astype(float)
    block = Block.of(values, weights)
    state = lloyd.Assignment(block, k)
    for _ in range(3):
        centers = values[rng.choice(n, k, replace=False)]
        state.follow(block, assign.Centers(centers))
        labels = squared_distances(values, centers).argmin(axis=1)
        np.testing.assert_array_equal(state.labels.ravel()[:n], labels)
        terms = np.column_stack([values * weights[:, None], weights, weights > 0])
        np.testing.assert_allclose(state.totals, np.eye(k)[labels].T @ terms, atol=1e-9)
        distances, wcss = block.measure(centers, state.labels)
        expected = ((values.astype(float) - centers[labels]) ** 2).sum(axis=1)
        np.testing.assert_allclose(distances.ravel()[:n], expected, rtol=1e-13)
        np.testing.assert_allclose(wcss, np.bincount(labels, weights * expected, k), rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["blobs", "ties", "outlier", "far apart", "tiny", "huge"])
def test_a_prefilter_changes_no_label(monkeypatch, kind, dtype):
    values, extreme = blobs(3000, 17, 9, apart=0.7), 1e12 if dtype == np.float32 else 1e25
    values = {
        "blobs": values,
        "ties": values > 0,
        "outlier": values * np.where(np.arange(3000) == 5, extreme, 1)[:, None],
        "far apart": values + np.arange(3000)[:, None] % 2 * 1e4,
        "tiny": values / extreme,
        "huge": values * extreme,
    }[kind]
    frame, found = table(values.astype(dtype)), []
    for step in STEPS:
        force(monkeypatch, step)
        options = {"init": frame[10:33], "algorithm": "lloyd", "scale": "none", "distance": True}
        found.append(frame.cluster.kmeans(**options))
    assert found[0].equals(found[1])
    assert found[0].equals(found[2])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_int8_prefilter_parts_centres_that_differ_in_their_last_digits(monkeypatch, dtype):
    values = blobs(2000, 100, 9).astype(dtype)
    centers = np.vstack([values[:20] * (1 + n * np.finfo(dtype).eps) for n in (0, 0, 1, 9, 999)])
    block = Block.of(values, np.ones(2000))
    force(monkeypatch, "int8")
    coded = assign.nearest(block, centers)
    force(monkeypatch, "plain")
    plain = assign.nearest(block, centers)
    np.testing.assert_array_equal(coded.ravel()[:2000], plain.ravel()[:2000])
    assert plain.max() >= 80


@pytest.mark.filterwarnings("ignore:The fit did not converge")
@pytest.mark.parametrize("max_iter", [1, 5, 300])
@pytest.mark.parametrize(("n", "d", "k"), [(2000, 2, 6), (70_000, 3, 5), (3000, 20, 9)])
def test_equals_scikit_learn(n, d, k, max_iter):
    values = blobs(n, d, k, apart=1)
    peer = KMeans(k, init=values[:k], n_init=1, max_iter=max_iter, tol=0).fit(values)
    frame = table(values)
    model = frame.cluster.fit(
        init=frame[:k], algorithm="lloyd", max_iter=max_iter, tol=0, scale="none"
    )
    assert (model.wcss, model.n_iter) == pytest.approx((peer.inertia_, peer.n_iter_))
    np.testing.assert_array_equal(labels_of(frame.cluster.predict(model)), peer.labels_)
    np.testing.assert_allclose(centers_of(model), peer.cluster_centers_, atol=1e-9)


def test_a_fit_that_is_cut_short_says_so():
    frame = table(blobs(500, 2, 1))
    with pytest.warns(pk.ClusterWarning, match="did not converge in 2"):
        model = frame.cluster.fit(k=9, algorithm="lloyd", max_iter=2)
    assert (model.n_iter, model.converged) == (2, False)


def test_tol_stops_sooner():
    frame = table(blobs(5000, 2, 1))
    exact, loose = (
        frame.cluster.fit(init=frame[:9], algorithm="lloyd", tol=tol) for tol in (0, 1e-3)
    )
    assert loose.converged
    assert loose.n_iter < exact.n_iter
    assert exact.wcss < loose.wcss < 1.05 * exact.wcss


def test_ties_go_the_same_way_in_predict():
    frame = column(0, 0, 2, 4, 4, 4, 4, 6, 8, 8).with_columns(pl.col("x") * -1)
    for seed in range(20):
        options = {"k": 3, "algorithm": "lloyd", "init": "random", "n_init": 1, "seed": seed}
        model = frame.cluster.fit(**options)
        labelled = frame.cluster.predict(model)
        assert labels_of(labelled) == labels_of(frame.cluster.kmeans(**options))
        assert np.bincount(labelled["cluster"]).tolist() == model.clusters["size"].to_list()
