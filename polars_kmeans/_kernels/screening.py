"""The assign step for large tables, which gives the plain step's labels in a third of its time.

Distances are estimated in Float32 from dot products, with a proven margin of error. Only where
a rival lies within that margin of the best are the exact distances measured.
"""

from typing import NamedTuple

import numpy as np

from .bounds import Bounds, set_lower, set_upper, shortlist
from .compiler import Array, inline, kernel, step
from .lloyd import relabel, tally_all
from .nearest import closer, distance_to_one
from .vector import (
    Vector,
    bits,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    reinterpret,
    sqrt,
    store,
    where,
    zeros,
)

_UNDERFLOW = np.float32(1e-30)


class Screen(NamedTuple):
    """The centres as the estimate uses them. One more, infinitely far, pads the lists."""

    origin: Array  # taken off rows and centres, to keep their squares small
    slopes: Array  # -2 times each centre
    squares: Array  # each centre's squared length
    tag: np.int32  # the low bits of an estimate, which carry the centre's number instead
    relative: np.float32  # an estimate errs by at most this share of itself,
    absolute: np.float32  # plus this share of the row's squared length


class Scratch(NamedTuple):
    tile: Array
    estimates: Array
    listed: Array
    flags: Array
    upcoming: Array  # for each column, the address of values that will be needed soon
    stride: int  # how many values on that moves with each tile


@inline
def _narrow(tiles: Array, t: int, origin: Array, scratch: Scratch) -> Vector:
    """Copy a tile as Float32, and return its rows' squared lengths."""
    tile, squares = scratch.tile, zeros(scratch.tile)
    for j in range(tiles.shape[1]):
        prefetch(scratch.upcoming[j], t * scratch.stride, zeros(tiles))
        store(tile, j, load(tiles, (t, j), zeros(tiles)) - origin[j])
        x = load(tile, j, squares)
        squares = multiply_add(x, x, squares)
    return squares


@inline
def _rank(
    best: tuple[Vector, Vector], estimate: Vector, c: int, screen: Screen, estimates: Array
) -> tuple[Vector, Vector]:
    """Update the best and second best. Positive floats order as their bits, which is faster."""
    store(estimates, c, estimate)
    tagged = reinterpret(estimate) & ~screen.tag | c
    return minimum(best[0], tagged), minimum(best[1], maximum(best[0], tagged))


@inline
def _estimate(
    squares: Vector, count: int, screen: Screen, scratch: Scratch
) -> tuple[Vector, Vector]:
    """The least two estimates among the listed centres, tagged. Four centres fill the registers."""
    tile, estimates, listed = scratch.tile, scratch.estimates, scratch.listed
    slopes, far = screen.slopes, reinterpret(zeros(tile) + np.inf)
    best = far, far
    for group in range((count + 1) >> 2):
        i = 4 * group
        a, b, c, d = listed[i], listed[i + 1], listed[i + 2], listed[i + 3]
        to_a, to_b = squares + screen.squares[a], squares + screen.squares[b]
        to_c, to_d = squares + screen.squares[c], squares + screen.squares[d]
        for j in range(len(tile)):
            x = load(tile, j, squares)
            to_a, to_b = multiply_add(x, slopes[a, j], to_a), multiply_add(x, slopes[b, j], to_b)
            to_c, to_d = multiply_add(x, slopes[c, j], to_c), multiply_add(x, slopes[d, j], to_d)
        best = _rank(_rank(best, to_a, a, screen, estimates), to_b, b, screen, estimates)
        best = _rank(_rank(best, to_c, c, screen, estimates), to_d, d, screen, estimates)
    if (count + 1) & 2:  # one or two are left
        a, b = listed[count & -4], listed[(count & -4) + 1]
        to_a, to_b = squares + screen.squares[a], squares + screen.squares[b]
        for j in range(len(tile)):
            x = load(tile, j, squares)
            to_a, to_b = multiply_add(x, slopes[a, j], to_a), multiply_add(x, slopes[b, j], to_b)
        best = _rank(_rank(best, to_a, a, screen, estimates), to_b, b, screen, estimates)
    return best


@step
def _recheck(
    tiles: Array, t: int, centers: Array, unsure: int, reach: Vector, scratch: Scratch
) -> Vector:
    """The exact nearest centre, among those whose estimate is within reach of an unsure row."""
    best = zeros(tiles) + np.inf, zeros(tiles)
    for c in range(len(centers)):
        if scratch.flags[c] and unsure & ~bits(load(scratch.estimates, c, reach) > reach):
            best = closer(best, distance_to_one(tiles, t, centers, c), c)
    return best[1]


@kernel
def assign(
    tiles: Array,
    weights: Array,
    centers: Array,
    labels: Array,
    totals: Array,
    screen: Screen,
    scratch: Scratch,
    bounds: Bounds,
    fresh: bool,
) -> None:
    """As `lloyd.assign`. `bounds` may be empty, and so may `totals` if the labels are `fresh`."""
    k, bounded, listed = len(centers), len(bounds.upper) > 0, scratch.listed
    zero = zeros(scratch.tile)
    count, open_rows = k, zero == zero
    for t in range(len(tiles)):
        if bounded and not fresh:
            count, open_rows = shortlist(bounds, t, labels, listed, scratch.flags)
            if count == 0:
                continue
            listed[count] = k
        squares = _narrow(tiles, t, screen.origin, scratch)
        best, second = _estimate(squares, count, screen, scratch)
        margin = multiply_add(squares, screen.absolute, _UNDERFLOW)
        at_most = multiply_add(reinterpret(best), 1 + screen.relative, margin)
        reach = multiply_add(at_most, 1 + screen.relative, margin)
        new, sure = best & screen.tag, reinterpret(second) > reach
        unsure = bits(open_rows) & ~bits(sure)
        if unsure:
            new = where(sure, new, _recheck(tiles, t, centers, unsure, reach, scratch))
        if fresh:
            store(labels, t, new)
            if len(totals):
                tally_all(tiles, weights, t, new, totals)
        else:
            relabel(tiles, weights, t, where(open_rows, new, load(labels, t, new)), labels, totals)
        if bounded:
            for i in range(count):
                estimate = load(scratch.estimates, listed[i], zero)
                set_lower(bounds, t, listed[i], estimate * (1 - screen.relative) - margin)
            set_upper(
                bounds, t, labels, where(open_rows, sqrt(at_most), load(bounds.upper, t, zero))
            )
