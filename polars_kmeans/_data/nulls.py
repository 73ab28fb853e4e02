"""Columns with nulls, from arrays that have none."""

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array


def with_nulls(values: Array | pl.Series, missing: Array) -> pl.Series:
    """A column that is null in the rows with these numbers, given in rising order."""
    series = values if isinstance(values, pl.Series) else pl.Series(values)
    if len(missing) and series.dtype == pl.Array:  # Polars scatters into no Array
        return series.gather(with_nulls(np.arange(len(values)), missing))
    return series.scatter(missing, None) if len(missing) else series


def with_nulls_of(original: pl.Series, values: pl.Series) -> pl.Series:
    """Values that are null where the original column is."""
    if not original.has_nulls():
        return values
    return values.zip_with(original.is_not_null(), pl.Series([None], dtype=values.dtype))
