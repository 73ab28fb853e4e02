import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from polars_kmeans._methods.numbering import best_matching, by_match


def test_the_greedy_choice_is_not_taken():
    rows, columns = best_matching(-np.array([[5, 4], [4, 0]]))
    assert (rows.tolist(), columns.tolist()) == ([0, 1], [1, 0])


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (1, 5), (5, 1), (7, 7), (6, 11), (40, 25)])
@pytest.mark.parametrize("ties", [False, True])
def test_the_cost_is_scipys(shape, ties):
    rng = np.random.default_rng(0)
    for _ in range(20):
        cost = rng.integers(-2, 2, shape) if ties else rng.normal(size=shape)
        rows, columns = best_matching(cost)
        assert len(set(rows)) == len(set(columns)) == min(shape)
        assert rows.tolist() == sorted(rows)
        assert cost[rows, columns].sum() == pytest.approx(cost[linear_sum_assignment(cost)].sum())


def test_a_thousand_by_a_thousand():
    cost = np.random.default_rng(0).random((1000, 1000))
    assert np.array_equal(best_matching(cost), linear_sum_assignment(cost))


@pytest.mark.parametrize("k", [3, 6, 7])
def test_clusters_take_the_numbers_of_the_cheapest_pairing(k):
    centers, given = np.random.default_rng(k).normal(size=(2, 30, k, 2))
    costs = ((centers[:, :, None] - given[:, None]) ** 2).sum(axis=3)
    assert by_match(centers, given).tolist() == [
        linear_sum_assignment(c)[1].tolist() for c in costs
    ]
