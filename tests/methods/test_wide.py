"""The search for wide rows keeps the promises of the narrow one."""

import numpy as np
import polars as pl
import pytest
from samples import blobs, labels_of, shuffled, squared_distances
from sklearn.cluster import KMeans

from polars_kmeans._methods import solver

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
