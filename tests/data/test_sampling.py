import numpy as np
import pytest

from polars_kmeans._data.sampling import by_label, equal_runs, systematic


def test_a_small_table_is_kept_whole_with_its_copies():
    rows, copies = by_label(np.array([1, 1, 2]), np.zeros(3, int), 10)
    assert (rows.tolist(), copies.tolist()) == ([0, 1, 2], [1, 1, 1])


def test_labels_keep_their_shares_and_small_ones_stay_whole():
    labels = np.repeat([0, 1, 3], [75_000, 25_000, 5])
    rows, copies = by_label(np.arange(len(labels)), labels, 3000)
    assert np.bincount(labels[rows]).tolist() == [2250, 750, 0, 5]
    np.testing.assert_allclose(np.bincount(labels[rows], copies), np.bincount(labels))


def test_the_same_values_are_chosen_in_any_order():
    values = np.random.default_rng(0).normal(size=1000)
    chosen = [v[by_label(v, (v > 1).astype(int), 50)[0]] for v in (values, values[::-1])]
    assert chosen[0].tolist() == chosen[1][::-1].tolist()


def test_a_systematic_sample_takes_each_row_by_its_weight():
    assert systematic(np.array([0, 1, 6, 0, 1, 2, 0]), 5, 0.25).tolist() == [1, 2, 2, 2, 5]


def test_weighted_labels_keep_their_totals():
    labels, weights = np.arange(1000) % 2, np.where(np.arange(1000) == 7, 1500.0, 1.0)
    rows, kept = by_label(np.arange(1000), labels, 100, weights)
    assert np.bincount(labels[rows], kept) == pytest.approx([500, 1999])
    assert kept[rows == 7] == pytest.approx(1500, rel=0.02)


def test_rows_that_only_share_a_key_are_not_merged():
    values = np.array([[1.0, 2], [2, 1], [0, 1], [1, 2], [1, 2], [1, 2]])
    order, firsts = equal_runs(values.sum(axis=1), values, np.array([4, 2]))
    assert [sorted(run) for run in np.split(order, firsts[1:])] == [[2], [1], [0, 3], [4, 5]]


def test_a_small_label_keeps_its_light_rows():
    labels, weights = np.repeat([0, 1], [3, 9000]), np.append([1000, 100, 100], np.ones(9000))
    rows, kept = by_label(np.arange(9003), labels, 300, weights)
    assert (rows[:3].tolist(), kept[:3].tolist()) == ([0, 1, 2], [1000, 100, 100])
