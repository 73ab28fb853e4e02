"""A hash of each row that is the same in any unit."""

import numpy as np

from .compiler import Array, kernel
from .random import scramble
from .tiles import ahead
from .vector import LANES, load, multiply_add, store, wide_zeros

_STEPS = 2.0**28  # across a column's range: finer than the data, and coarser than its rounding


@kernel
def hash_rows(tiles: Array, weights: Array, along: Array, low: Array, keys: Array) -> None:
    """A number in [0, 1) from each row's position along a direction, or 1 if it has no weight."""
    for t in range(len(tiles)):
        position = wide_zeros() + 0.318  # keeps round numbers off the steps
        for j in range(tiles.shape[1]):
            ahead(tiles, t + 3, j)
            x = load(tiles, (t, j), position) - low[j]
            position = multiply_add(x, along[j] * _STEPS, position)
        store(keys, t, position)
        for lane in range(LANES):
            key = scramble(np.uint64(np.int64(keys[t, lane])) + np.uint64(1)) >> np.uint64(11)
            keys[t, lane] = np.int64(key) * 2.0**-53 if weights[t, lane] > 0 else 1.0
