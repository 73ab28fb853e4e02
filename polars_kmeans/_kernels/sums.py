"""Sums and counts of columns: for moments, quartiles, histograms and checksums.

Moments are carried in pairs of a value and its rounding error, so that the order of the rows does
not reach the result. The arithmetic of pairs serves vectors and NumPy arrays alike.
"""

from typing import Any

import numpy as np
from numba import types

from .compiler import Array, inline, kernel, shared, step, unsigned
from .tiles import RUN, ahead
from .vector import (
    LANES,
    Vector,
    bits,
    declare,
    first_lane,
    load,
    maximum,
    minimum,
    multiply_add,
    product_error,
    store,
    total,
    where,
    wide_zeros,
    zeros,
)

Pair = tuple[Vector, Vector]
Sums = tuple[Pair, Pair, Pair]  # Σw, Σw(x - pivot) and Σw(x - pivot)²

_LIGHTEST = 5e-324  # the least positive float, which spares an empty column a division by 0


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


@shared
def about(sums: Sums, old: Vector, new: Vector) -> Sums:
    """Power sums about the pivot `old`, moved to be about `new`."""
    zeroth, first, second = _tidy(sums[0]), _tidy(sums[1]), _tidy(sums[2])
    offset = add((old, 0.0), (0.0 - new, 0.0))
    moved = add(first, multiply(zeroth, offset))
    return zeroth, moved, add(second, multiply(add(first, moved), offset))


@shared
def _tidy(pair: Pair) -> Pair:
    return add((pair[0], 0.0), (pair[1], 0.0))


@shared
def mean_of(sums: Sums, low: Vector) -> tuple[Vector, Vector]:
    """The mean and the sum of squares about it, from power sums about the least value."""
    weight = maximum(sums[0][0] + sums[0][1], _LIGHTEST)
    rough = low + (sums[1][0] + sums[1][1]) / weight
    _, first, second = about(sums, low, rough)
    return rough + (first[0] + first[1]) / weight, maximum(second[0] + second[1], 0.0)


@shared
def denoised(mean: Vector, low: Vector) -> Vector:
    """What is left of a mean of zero is rounding, and would depend on the order."""
    return mean * (abs(mean) >= 2.0**-70 * abs(low)) + 0.0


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
                    offset = add((x, zero), (zero - pivots[s, j], zero))
                    weighted = multiply(offset, (weight, zero))
                    zeroth, linear = add(zeroth, (weight, zero)), add(linear, weighted)
                    square = add(square, multiply(weighted, offset))
                for i in range(3):
                    earlier = load(lanes, (i, 0, j), zero), load(lanes, (i, 1, j), zero)
                    value, error = add(earlier, (zeroth, linear, square)[i])
                    store(lanes, (i, 0, j), value)
                    store(lanes, (i, 1, j), error)
        _fold_lanes(lanes, sums, s)


@kernel
def bracket(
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


@inline
def _from_origin(tiles: Array, t: int, j: int, origin: Array) -> Vector:
    x = load(tiles, (t, j), wide_zeros()) - origin[j]
    return where(x == x, x, 0.0)


@kernel
def checksums(tiles: Array, weights: Array, origin: Array, sums: Array) -> None:
    """Σwx, Σwx², and Σwxy with the column before, or for the first column with the last."""
    zero, width = wide_zeros(), tiles.shape[1]
    for first in range(0, len(tiles), RUN):
        for j in range(width):
            linear = square = mixed = zero
            for t in range(first, min(first + RUN, len(tiles))):
                x = _from_origin(tiles, t, j, origin)
                y = _from_origin(tiles, t, (j or width) - 1, origin)
                weighted = x * load(weights, t, zero)
                linear, square = linear + weighted, multiply_add(weighted, x, square)
                mixed = multiply_add(weighted, y, mixed)
            sums[0, j] += total(linear)
            sums[1, j] += total(square)
            sums[2, j] += total(mixed)
