"""Counts of values up to cuts. A missing cell is NaN."""

from typing import Any

from numba import types

from .compiler import Array, kernel, unsigned
from .tiles import ahead
from .vector import LANES, bits, declare, load, zeros


@declare
def _n_set(_: Any, lane_bits: Any) -> Any:
    """How many bits are set."""
    return types.int64(lane_bits), lambda _, builder, __, values: builder.ctpop(values[0])


@kernel
def count_up_to(tiles: Array, n_rows: int, columns: Array, cuts: Array, counts: Array) -> None:
    """Add to `counts[i, q]` the values of `columns[i]` that are at most `cuts[i, q]`."""
    for t in range(len(tiles)):
        filled = (1 << min(LANES, n_rows - t * LANES)) - 1
        for i in range(len(columns)):
            ahead(tiles, t + 3, columns[i])
            x = load(tiles, (t, unsigned(columns[i])), zeros(tiles))
            for q in range(cuts.shape[1]):
                counts[i, q] += _n_set(bits(x <= cuts[i, q]) & filled)


@kernel
def shares_within(values: Array, cuts: Array, least: Array, most: Array) -> bool:
    """Whether the share of each `values[i]` up to each of its cuts is within limits."""
    for i in range(len(cuts)):
        for q in range(cuts.shape[1]):
            count = 0
            for row in range(values.shape[1]):
                count += values[i, row] <= cuts[i, q]
            if not least[i, q] <= count / values.shape[1] <= most[i, q]:
                return False
    return True
