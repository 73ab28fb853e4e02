"""Columns of floats scaled where they lie, in a tenth of the time that blocks take to set up.

The result has the same bits. None stands for a column that needs the general way, or its errors.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.frames import with_nulls_of
from polars_kmeans._features.encode import LARGEST
from polars_kmeans._prepare.plan import Scaling

_WORTH_A_THREAD = 2**16  # rows
_NO_QUARTILES = 0.0, 0.0


def scale_floats(
    columns: Sequence[pl.Series], method: Scaling, counts: Array | None = None
) -> list[pl.Series | None]:
    """Each column by itself or, with `counts`, within consecutive groups of so many rows."""
    simple = method in ("zscore", "minmax") or (method == "robust" and counts is None)
    arrays = [
        c.to_numpy() if simple and c.dtype in (pl.Float64, pl.Float32) else None for c in columns
    ]
    run = pool.run if columns and len(columns[0]) >= _WORTH_A_THREAD else map
    found = zip(columns, run(partial(_scaled, method, counts), arrays), strict=True)
    return [None if new is None else with_nulls_of(old, pl.Series(new)) for old, new in found]


def _scaled(method: Scaling, counts: Array | None, values: Array | None) -> Array | None:
    if values is None or not len(values):
        return None
    values.flags.writeable = False  # as it is without nulls, so that one kernel serves both
    given = _median_and_range(values) if method == "robust" else _NO_QUARTILES
    if method == "robust" and not given[1] > 1 / LARGEST:
        return None
    scaled, counts = np.empty_like(values), np.array([len(values)]) if counts is None else counts
    usual = kernels.column.scale(values, counts, method == "zscore", given, LARGEST, scaled)
    return scaled if usual else None


def _median_and_range(values: Array) -> tuple[float, float]:
    """NumPy selects one rank several times as fast as it does three."""
    values, start, found = values[values == values], 0, []
    if len(values) < 2:
        return _NO_QUARTILES
    for level in (0.25, 0.5, 0.75):
        below, share = divmod(level * (len(values) - 1), 1)
        values[start:].partition(int(below) - start)
        start = int(below)
        lower, upper = float(values[start]), float(values[start + 1 :].min())
        found.append(lower + share * (upper - lower))
    return found[1], found[2] - found[0]
