"""Choosing the rows to draw: by their values, not their order, and sparing small clusters."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_kmeans._evaluate.variables import Variable

_LEAST = 40  # rows that every stratum keeps, if the budget allows
_GRID = 8


def sample_rows(
    columns: Sequence[pl.Series], strata: NDArray[np.intp], budget: int
) -> NDArray[np.intp]:
    """The positions of about `budget` distinct rows, or of all rows if they are no more.

    Each stratum gets a few rows, and the rest of the budget is shared by size. Rows are taken,
    and returned, in the order of their hashes.
    """
    content = {str(i): _by_value(values) for i, values in enumerate(columns)}
    keys = pl.DataFrame({**content, "stratum": strata}).hash_rows()
    rows = pl.DataFrame({"key": keys, "stratum": strata}).with_row_index("row")
    chosen = (
        rows.sort("key") if len(rows) <= budget else _lowest_keys(rows, np.bincount(strata), budget)
    )
    return chosen["row"].to_numpy().astype(np.intp)


def grid_cells(x: Variable, y: Variable) -> NDArray[np.intp]:
    """Strata for finite rows without labels: a coarse grid, so that remote groups stay in view."""
    return _band(x.values) * _GRID + _band(y.values)


def _lowest_keys(rows: pl.DataFrame, sizes: NDArray[np.intp], budget: int) -> pl.DataFrame:
    least = np.minimum(sizes, np.clip(budget // (3 * np.count_nonzero(sizes)), 1, _LEAST))
    quotas = np.minimum(sizes, least + max(budget - least.sum(), 0) * sizes // sizes.sum())
    rates = 3 * quotas / np.maximum(sizes, 1)
    # Only keys under a threshold are sorted. Copies of a row share a key, so where there are
    # many copies the threshold must rise until enough distinct rows pass.
    while True:
        passed = rows.lazy().filter(pl.col("key") <= _of_stratum(rates * 2.0**64))
        distinct = passed.unique("key").sort("key").collect()
        short = np.bincount(distinct["stratum"].to_numpy(), minlength=len(sizes)) < quotas
        if not (short & (rates < 1)).any():
            return distinct.filter(pl.int_range(pl.len()).over("stratum") < _of_stratum(quotas))
        rates[short] *= 30


def _of_stratum(values: NDArray[np.number]) -> pl.Expr:
    return pl.lit(pl.Series(values)).gather(pl.col("stratum"))


def _by_value(values: pl.Series) -> pl.Series:
    # A Categorical hashes by code, and codes follow the order in which values were first seen.
    return values.cast(pl.String) if values.dtype == pl.Categorical else values


def _band(values: NDArray[np.floating]) -> NDArray[np.intp]:
    low, high = values.min(), values.max()
    bands: NDArray[np.intp] = ((values - low) * ((_GRID - 1e-3) / (high - low or 1))).astype(
        np.intp
    )
    return bands
