"""Column sums carried in two floats, so that the order of the rows does not reach the result.

A pair is a value and its rounding error. The arithmetic serves vectors and NumPy arrays alike.
"""

import numpy as np

from .compiler import Array, inline, kernel, shared, step
from .tiles import RUN, ahead
from .vector import (
    LANES,
    Vector,
    load,
    minimum,
    product_error,
    store,
    where,
    wide_zeros,
)

Pair = tuple[Vector, Vector]


@shared
def add(a: Pair, b: Pair) -> Pair:
    """Knuth's two-sum, extended to pairs."""
    value = a[0] + b[0]
    from_b = value - a[0]
    return value, (a[0] - (value - from_b)) + (b[0] - from_b) + (a[1] + b[1])


@shared
def multiply(a: Pair, b: Pair) -> Pair:
    """The product of two pairs."""
    return a[0] * b[0], product_error(a[0], b[0]) + (a[0] * b[1] + a[1] * b[0])


@inline
def _counted(tiles: Array, weights: Array, t: int, j: int, filler: float) -> Pair:
    """Values and weights. A NaN gets weight 0, and a value without weight becomes `filler`."""
    x = load(tiles, (t, j), wide_zeros())
    weight = where(x == x, load(weights, t, x), 0.0)
    return where(weight > 0, x, filler), weight


@inline
def _outline_run(tiles: Array, weights: Array, first: int, last: int, j: int, lanes: Array) -> None:
    zero = wide_zeros()
    low, high, lightest = (
        load(lanes, (j, 0), zero),
        load(lanes, (j, 1), zero),
        load(lanes, (j, 2), zero),
    )
    for t in range(first, last):
        ahead(tiles, t + RUN, j)
        weight = load(weights, t, zero)
        x = where(weight > 0, load(tiles, (t, j), zero), np.nan)  # which no minimum takes
        low, high = minimum(low, x), minimum(high, zero - x)
        lightest = minimum(lightest, where(weight > 0, weight, x))
    store(lanes, (j, 0), low)
    store(lanes, (j, 1), high)
    store(lanes, (j, 2), lightest)


@kernel
def outline(tiles: Array, weights: Array, spans: Array, lanes: Array, found: Array) -> None:
    """By span and column: the least of x, of -x and of the weights."""
    for s in range(len(spans)):
        for j in range(tiles.shape[1]):
            for i in range(3):
                store(lanes, (j, i), wide_zeros() + np.inf)
        for first in range(spans[s, 0], spans[s, 1], RUN):
            for j in range(tiles.shape[1]):
                _outline_run(tiles, weights, first, min(first + RUN, spans[s, 1]), j, lanes)
        for j in range(tiles.shape[1]):
            for i in range(3):
                least = np.inf
                for lane in range(LANES):
                    least = lanes[j, i, lane] if lanes[j, i, lane] < least else least
                found[i, s, j] = least


@step
def _fold_lanes(lanes: Array, sums: Array, s: int) -> None:
    for i in range(3):
        for j in range(lanes.shape[2]):
            pair = 0.0, 0.0
            for lane in range(LANES):
                pair = add(pair, (lanes[i, 0, j, lane], lanes[i, 1, j, lane]))
                lanes[i, 0, j, lane] = lanes[i, 1, j, lane] = 0.0
            sums[i, 0, s, j], sums[i, 1, s, j] = pair


@kernel
def power_sums(
    tiles: Array, weights: Array, spans: Array, pivots: Array, lanes: Array, sums: Array
) -> None:
    """By span and column: the pairs Σw, Σw(x - pivot) and Σw(x - pivot)². `lanes` starts at 0."""
    zero = wide_zeros()
    for s in range(len(spans)):
        for first in range(spans[s, 0], spans[s, 1], RUN):
            for j in range(tiles.shape[1]):
                zeroth = linear = square = zero, zero
                for t in range(first, min(first + RUN, spans[s, 1])):
                    x, weight = _counted(tiles, weights, t, j, pivots[s, j])
                    gap = add((x, zero), (zero - pivots[s, j], zero))
                    weighted = multiply(gap, (weight, zero))
                    zeroth, linear = add(zeroth, (weight, zero)), add(linear, weighted)
                    square = add(square, multiply(weighted, gap))
                for i in range(3):
                    earlier = load(lanes, (i, 0, j), zero), load(lanes, (i, 1, j), zero)
                    value, error = add(earlier, (zeroth, linear, square)[i])
                    store(lanes, (i, 0, j), value)
                    store(lanes, (i, 1, j), error)
        _fold_lanes(lanes, sums, s)
