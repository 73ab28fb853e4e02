"""What a model remembers of its training rows. Tiles hold NaN for missing cells."""

import numpy as np

from .compiler import Array, kernel, unsigned
from .random import scramble
from .tiles import RUN, ahead
from .vector import LANES, load, store, where, zeros

_HALF = np.uint64(32)
_ODD = np.uint64(0x9E3779B97F4A7C15)  # any odd number with well mixed bits


@kernel
def least_keys(
    patterns: Array, n_rows: int, columns: Array, hashes: Array, keys: Array, rows: Array
) -> None:
    """Hash each row's bit patterns in these columns, and find the least key's row in each slot."""
    for t in range(len(patterns)):
        hashes[:] = 0
        for j in columns:
            for lane in range(LANES):
                mixed = (hashes[lane] << _HALF | hashes[lane] >> _HALF) * _ODD
                hashes[lane] = mixed + patterns[t, unsigned(j), lane]
        for lane in range(min(LANES, n_rows - t * LANES)):
            key = scramble(hashes[lane])
            slot = key & np.uint64(len(keys) - 1)
            if key < keys[slot]:
                keys[slot], rows[slot] = key, t * LANES + lane


@kernel
def count_up_to(tiles: Array, n_rows: int, columns: Array, cuts: Array, counts: Array) -> None:
    """Add to the lanes of `counts[i, q]` the values of `columns[i]` up to `cuts[i, q]`."""
    zero, full = zeros(tiles), n_rows // LANES
    for first in range(0, len(tiles), RUN):
        for i, j in enumerate(columns):
            for q in range(cuts.shape[1]):
                ahead(tiles, first + RUN + q, j)
                count, cut = load(counts, (i, q), zero), zero + cuts[i, q]
                for t in range(first, min(first + RUN, full)):
                    count = where(load(tiles, (t, j), zero) <= cut, count + 1, count)
                store(counts, (i, q), count)
    for i, j in enumerate(columns):
        for q in range(cuts.shape[1]):
            for lane in range(n_rows % LANES):
                counts[i, q, lane] += tiles[full, j, lane] <= cuts[i, q]
