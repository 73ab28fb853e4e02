import numpy as np

from polars_kmeans._data.sampling import by_label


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
