import numpy as np
import polars as pl

from polars_kmeans._charts.sampling import sample_rows


def test_a_small_table_is_kept_whole_with_its_copies():
    assert sorted(sample_rows([pl.Series([1, 1, 2])], np.zeros(3, int), 10)) == [0, 1, 2]


def test_strata_keep_their_shares_and_small_ones_stay_whole():
    strata = np.repeat([0, 1, 3], [75_000, 25_000, 5])
    kept = np.bincount(strata[sample_rows([pl.int_range(len(strata), eager=True)], strata, 3000)])
    assert 2990 <= kept.sum() <= 3000
    assert kept[3] == 5
    assert 2.8 < kept[0] / kept[1] <= 3


def test_heavy_duplicates_leave_every_distinct_row():
    values = pl.Series(np.arange(200_000) % 25)
    assert sorted(values[sample_rows([values], np.zeros(len(values), int), 100)]) == [*range(25)]
