"""Scaling one column where it lies, to the same bits as when it is a column of tiles."""

import numpy as np

from .compiler import Array, inline, kernel
from .sums import Pair, about, add, denoised, mean_of, multiply
from .vector import (
    LANES,
    lane_of,
    load,
    load_at,
    lowest,
    minimum,
    prefetch,
    product_error,
    store,
    total,
    where,
    wide_zeros,
    zeros,
)

_AHEAD = 512  # values that are on their way into the cache


@inline
def _across(pair: Pair, count: int) -> Pair:
    """The sum of the first lanes, in every lane."""
    summed = 0.0, 0.0
    for lane in range(min(count, LANES)):
        summed = add(summed, (lane_of(pair[0], lane), lane_of(pair[1], lane)))
    return wide_zeros() + summed[0], wide_zeros() + summed[1]


@inline
def _outline(
    values: Array, start: int, end: int, zscore: bool
) -> tuple[float, float, float, float]:
    """The least and greatest value, and if asked the mean and standard deviation, in one pass."""
    while start < end - 1 and values[start] != values[start]:
        start += 1
    zero, address = wide_zeros(), values.ctypes.data
    low = negated_high = zero + np.inf
    pivot, count, linear, square = zero + values[start], zero, (zero, zero), (zero, zero)
    for first in range(start, end, LANES):
        prefetch(address, first + _AHEAD, zeros(values))
        x = zero + load_at(address, first, min(end - first, LANES), zeros(values))
        low, negated_high = minimum(low, x), minimum(negated_high, zero - x)
        if zscore:
            gap = add((where(x == x, x, pivot), zero), (zero - pivot, zero))
            count += where(x == x, 1.0, zero)
            linear, square = add(linear, gap), add(square, multiply(gap, gap))
    n, low = (zero + total(count), zero), zero + lowest(low)
    sums = about((n, _across(linear, end - start), _across(square, end - start)), pivot, low)
    mean, squares = mean_of(sums, low)
    std = np.sqrt(lane_of(squares, 0) / (total(count) - 1))
    least = lane_of(low, 0)
    return least, -lowest(negated_high), denoised(lane_of(mean, 0), least), std


@inline
def _rescale(values: Array, start: int, end: int, shift: float, spread: float, out: Array) -> None:
    """A product with the inverse, corrected once, rounds as a division does in half the time."""
    inverse, rest = 1 / spread, end - (end - start) % LANES
    for first in range(start, rest, LANES):
        x = load(values, first, wide_zeros()) - shift
        rough = x * inverse
        store(out, first, rough + (x - rough * spread - product_error(rough, spread)) * inverse)
    for i in range(rest, end):
        out[i] = (values[i] - shift) / spread


@kernel
def scale(
    values: Array,
    counts: Array,
    zscore: bool,
    given: tuple[float, float],
    largest: float,
    scaled: Array,
) -> bool:
    """Z-scores, or a `given` shift and positive spread, or else 0 to 1, within consecutive groups.

    Returns False at a group without values, or with any too large or too close to be squared.
    """
    end = 0
    for count in counts:
        start, end = end, end + count
        low, high, mean, std = _outline(values, start, end, zscore)
        if not -largest <= low <= high <= largest or 0 < high - low < 1 / largest:
            return False
        usual = (mean, std) if zscore else given if given[1] else (low, high - low)
        shift, spread = (low, 1.0) if low == high else usual
        _rescale(values, start, end, shift, spread, scaled)
    return True
