import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import polars_kmeans as pk
from polars_kmeans._compare.confusion import adjusted_rand, contingency, nmi


def test_contingency_keeps_a_place_for_unused_codes():
    assert contingency([0, 0, 2], [1, 1, 0]).tolist() == [[0, 2], [0, 0], [1, 0]]


@pytest.mark.parametrize(
    ("counts", "accuracy"), [([[5, 4], [4, 0]], 8 / 13), ([[5, 4, 1], [4, 0, 6]], 11 / 20)]
)
def test_accuracy_is_under_the_optimal_matching(counts, accuracy):
    pairs = np.indices(np.shape(counts)).reshape(2, -1).repeat(np.ravel(counts), axis=1)
    frame = pl.DataFrame({"truth": pairs[0], "cluster": pairs[1]})
    assert pk.Cluster(frame).confusion("truth").accuracy == accuracy


@pytest.mark.parametrize(
    ("rows", "classes", "clusters"),
    [(1, 1, 1), (9, 1, 1), (9, 1, 3), (5, 50, 50), (200, 3, 5), (300_000, 2, 3)],
)
def test_scores_are_scikit_learns(rows, classes, clusters):
    rng = np.random.default_rng(0)
    a = rng.integers(classes, size=rows)
    b = np.where(rng.random(rows) < 0.6, a % clusters, rng.integers(clusters, size=rows))
    counts = contingency(a, b)
    assert adjusted_rand(counts) == pytest.approx(adjusted_rand_score(a, b))
    assert nmi(counts) == pytest.approx(normalized_mutual_info_score(a, b), abs=1e-12)
