"""The pass that keeps only the values near a quartile."""

from .compiler import Array, kernel
from .tiles import RUN, ahead
from .vector import (
    bits,
    first_lane,
    load,
    total,
    where,
    wide_zeros,
)


@kernel
def sift(
    tiles: Array, weights: Array, j: int, low: float, high: float, ends: Array, inside: Array
) -> int:
    """List column `j`'s values between two ends with their weights, and return their count.

    The other values are only weighed: those below `low`, at it, at `high` and above it.
    """
    zero = below = above = wide_zeros()
    count = 0
    for t in range(len(tiles)):
        ahead(tiles, t + RUN, j)
        x, weight = load(tiles, (t, j), zero), load(weights, t, zero)
        below, above = below + where(x < low, weight, 0.0), above + where(x > high, weight, 0.0)
        lanes = bits(low <= x) & bits(x <= high)
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            if low < tiles[t, j, lane] < high:
                inside[0, count], inside[1, count] = tiles[t, j, lane], weights[t, lane]
                count += 1
            else:
                ends[1 + (tiles[t, j, lane] > low)] += weights[t, lane]
    ends[0], ends[3] = total(below), total(above)
    return count
