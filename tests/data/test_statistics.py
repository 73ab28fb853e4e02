import numpy as np
import pytest

from polars_kmeans._data.passes import in_blocks
from polars_kmeans._data.statistics import Moments, quartiles


@pytest.mark.parametrize("n_rows", [1, 2, 7, 900, 40_000])  # the last is not sorted whole
def test_quartiles_are_numpys_on_repeated_rows(n_rows):
    rng = np.random.default_rng(n_rows)
    values = np.column_stack([rng.lognormal(size=n_rows), rng.integers(3, size=n_rows)])
    copies = np.append(1, rng.integers(4, size=n_rows - 1))
    values[5::9, 0] = np.nan
    rows = in_blocks(values, copies * 0.3)
    found = quartiles(rows, rows.fold(Moments.of, Moments.merge), n_rows)
    expected = np.nanquantile(values.repeat(copies, axis=0), [0.25, 0.5, 0.75], axis=0)
    np.testing.assert_allclose(found[:, 0], expected)
