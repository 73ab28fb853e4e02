"""The search for wide rows keeps the promises of the narrow one."""

import numpy as np
import polars as pl
import pytest
from samples import blobs, labels_of, shuffled, squared_distances
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import polars_kmeans as pk
from polars_kmeans._data.passes import in_blocks
from polars_kmeans._methods import solver
from polars_kmeans._methods.assign import Centers
from polars_kmeans._methods.coded import CodedClustering, draw_codes
from polars_kmeans._methods.coreset import Chances
from polars_kmeans._methods.wide import regroup

AS_GIVEN = {"scale": "none", "outliers": "keep", "missing": "keep"}
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def searches(monkeypatch):
    """What each search of wide rows found, or None where it gave way to the narrow one."""
    found, search = [], solver.search_wide

    def recorded(*arguments):
        found.append(search(*arguments))
        return found[-1]

    monkeypatch.setattr(solver, "search_wide", recorded)
    return found


def embeddings(n, d=72, topics=60, dtype=np.float32):
    """Topics that overlap, as those of texts do."""
    return blobs(n, d, topics, apart=0.45).astype(dtype)


def frame_of(values):
    return pl.DataFrame({"e": values})


def centers_of(model):
    return model.centers["e"].to_numpy()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("n", "k"), [(2000, 30), (40_000, 9)])
def test_row_order_does_not_matter(searches, n, k, metric):
    values = embeddings(n)
    frame = frame_of(np.vstack([values, values[::7]]))
    other, restore = shuffled(frame)
    labelled, again = (each.cluster.kmeans("e", k=k, metric=metric) for each in (frame, other))
    assert labels_of(again[restore]) == labels_of(labelled)
    assert [bool(start.sample_size) for start in searches] == [n > 2000] * 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_labels_are_the_nearest_centre(searches, dtype):
    values = embeddings(1500, 200, dtype=dtype)
    frame = frame_of(values)
    model = frame.cluster.fit("e", k=70)
    squares = squared_distances(values, centers_of(model))
    assert labels_of(frame.cluster.predict(model)) == squares.argmin(axis=1).tolist()
    assert labels_of(frame.cluster.kmeans("e", k=70)) == squares.argmin(axis=1).tolist()
    assert model.wcss == pytest.approx(squares.min(axis=1).sum())
    assert all(searches)


def test_beats_ten_starts_of_scikit_learn(searches):
    values = embeddings(3000)
    peer = KMeans(60, n_init=10, random_state=0).fit(values)
    assert frame_of(values).cluster.fit("e", k=60).wcss < 0.99 * peer.inertia_
    assert all(searches)


def test_the_same_clusters_in_memory_streaming_and_on_dask(fit):
    frame = frame_of(embeddings(24_000, 256)).with_columns(w=np.arange(24_000) % 9)
    model, expected = fit(frame, "e", k=8, weights="w"), frame.cluster.fit("e", k=8, weights="w")
    assert model.sample_size == expected.sample_size < 15_000
    np.testing.assert_array_equal(centers_of(model), centers_of(expected))
    assert model.wcss == pytest.approx(expected.wcss, rel=1e-12)


def test_a_weight_counts_as_so_many_rows(searches):
    values, weights = embeddings(1500), np.arange(1500) % 4
    weighted = frame_of(values).with_columns(w=weights).cluster.fit("e", k=30, weights="w")
    repeated = frame_of(values.repeat(weights, axis=0)).cluster.fit("e", k=30)
    np.testing.assert_allclose(centers_of(weighted), centers_of(repeated), atol=1e-6)
    assert all(searches)


def test_each_group_is_fitted_as_if_alone(searches):
    frame = frame_of(embeddings(2300)).with_columns(g=np.arange(2300) // 1100)
    alone = [labels_of(part.cluster.kmeans("e", k=20)) for part in frame.partition_by("g")]
    assert labels_of(frame.cluster.kmeans("e", k=20, by="g")) == np.concatenate(alone).tolist()
    assert [*map(bool, searches)] == [True] * 4


def assert_finds(values, truth):
    labelled = frame_of(values).cluster.kmeans("e", k=truth.max() + 1, **AS_GIVEN)
    assert adjusted_rand_score(truth, labelled["cluster"]) == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("apart", "count", "far"), [(3, 5, 50), (3, 100, 3), (1, 30, 5)])
def test_a_small_far_group_is_a_cluster(searches, apart, count, far, seed):
    rng = np.random.default_rng(seed)
    truth = np.where(np.arange(100_000) < count, 9, rng.integers(9, size=100_000))
    centers = np.vstack([apart * rng.normal(size=(9, 64)), np.full(64, far)]).astype(np.float32)
    labelled = frame_of(centers[truth] + rng.standard_normal((100_000, 64), np.float32))
    labels = labelled.cluster.kmeans("e", k=10, **AS_GIVEN)["cluster"].to_numpy()
    np.testing.assert_array_equal(labels == 9, truth == 9)
    assert searches[0].sample_size < 20_000


@pytest.mark.parametrize("seed", range(4))
def test_finds_clusters_of_very_different_sizes(searches, seed):
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(40), (8000 / np.arange(1, 41) ** 1.3).astype(int))
    values = 2 * rng.normal(size=(40, 96))[truth] + rng.normal(size=(len(truth), 96))
    assert_finds(values, truth)
    assert all(searches)


def test_clusters_finer_than_a_byte_go_to_the_exact_search(searches):
    rng = np.random.default_rng(0)
    truth = np.arange(4000) % 8
    values = rng.normal(size=(8, 64))[truth] * 3 + rng.normal(size=(4000, 64))
    values[:, 0] += 1e5 * (truth % 2)
    assert_finds(values, truth)
    assert searches == [None]


def test_too_few_distinct_rows_are_refused():
    frame = frame_of(np.tile(embeddings(9), (500, 1)))
    assert frame.cluster.fit("e", k=9).wcss == 0
    with pytest.raises(pk.ClusterError, match="`k` is 10, but the data has only 9 distinct"):
        frame.cluster.fit("e", k=10)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_sweep_gains_what_it_says(metric):
    values, weights = embeddings(600, dtype=float), 1.0 + np.arange(600) % 3
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    chances = Chances(np.ones(1), 1.0, Centers(values[:0]))
    sample = draw_codes(in_blocks(values, weights), np.uint64(0), chances, values.mean(axis=0))
    rows = sample.decode(np.arange(600)) + sample.origin
    clustering = CodedClustering.around(
        sample.decode(np.arange(12)), sample, metric == "cosine", 600
    )

    def wcss():
        members = np.eye(12)[clustering.labels].T * sample.weights
        lengths = np.linalg.norm(members @ rows, axis=1)
        explained = 2 * lengths if metric == "cosine" else lengths**2 / members.sum(axis=1)
        return -explained.sum()

    before, gain = wcss(), clustering.sweep(clustering.candidates(600, 4))
    assert before - wcss() == pytest.approx(gain, rel=0.02 if metric == "cosine" else 1e-4)
    before, gains = wcss(), regroup(clustering, clustering.distances, 9.0)
    assert len(gains) > 1
    assert before - wcss() == pytest.approx(sum(gains), rel=0.02 if metric == "cosine" else 1e-3)
