"""Counts of values up to cuts. A missing cell is NaN."""

from .compiler import Array, kernel
from .tiles import RUN, ahead
from .vector import LANES, load, store, where, zeros


@kernel
def count_up_to(tiles: Array, n_rows: int, columns: Array, cuts: Array, counts: Array) -> None:
    """Add to the lanes of `counts[i, q]` the values of `columns[i]` up to `cuts[i, q]`."""
    zero, full = zeros(tiles), n_rows // LANES
    for first in range(0, len(tiles), RUN):
        for i, j in enumerate(columns):
            for q in range(0, cuts.shape[1], 2):  # one count would wait for its own last sum
                r = min(q + 1, cuts.shape[1] - 1)
                ahead(tiles, first + RUN + q, j)
                ahead(tiles, first + RUN + r, j)
                one, other = load(counts, (i, q), zero), load(counts, (i, r), zero)
                for t in range(first, min(first + RUN, full)):
                    x = load(tiles, (t, j), zero)
                    one = where(x <= cuts[i, q], one + 1, one)
                    other = where(x <= cuts[i, r], other + 1, other)
                store(counts, (i, q), one)
                store(counts, (i, r), other)
    for i, j in enumerate(columns):
        for q in range(cuts.shape[1]):
            for lane in range(n_rows % LANES):
                counts[i, q, lane] += tiles[full, j, lane] <= cuts[i, q]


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
