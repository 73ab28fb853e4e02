"""The assign step for large tables, which gives the plain step's labels in a third of its time.

Distances are estimated in Float32 from dot products, with a proven margin of error. Only where
a rival lies within that margin of the best are the exact distances measured.
"""

from typing import NamedTuple

import numpy as np

from .compiler import Array, inline, kernel, step
from .lloyd import relabel, tally_all
from .nearest import closer, distance_to_one
from .vector import (
    EVERY_LANE,
    UNDERFLOW,
    Vector,
    bits,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    reinterpret,
    store,
    where,
    zeros,
)


class Screen(NamedTuple):
    """The centres as the estimate uses them. One more, infinitely far, makes their count even."""

    origin: Array  # taken off rows and centres, to keep their squares small
    slopes: Array  # -2 times each centre
    squares: Array  # each centre's squared length
    tag: np.int32  # the low bits of an estimate, which carry the centre's number instead
    relative: np.float32  # an estimate errs by at most this share of itself,
    absolute: np.float32  # plus this share of the row's squared length


class Scratch(NamedTuple):
    tile: Array
    estimates: Array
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
def _estimate(squares: Vector, k: int, screen: Screen, scratch: Scratch) -> tuple[Vector, Vector]:
    """The least two estimates, tagged. Four centres at a time fill the registers."""
    tile, estimates = scratch.tile, scratch.estimates
    slopes, far = screen.slopes, reinterpret(zeros(tile) + np.inf)
    best = far, far
    for group in range((k + 1) >> 2):
        a, b, c, d = 4 * group, 4 * group + 1, 4 * group + 2, 4 * group + 3
        to_a, to_b = squares + screen.squares[a], squares + screen.squares[b]
        to_c, to_d = squares + screen.squares[c], squares + screen.squares[d]
        for j in range(len(tile)):
            x = load(tile, j, squares)
            to_a, to_b = multiply_add(x, slopes[a, j], to_a), multiply_add(x, slopes[b, j], to_b)
            to_c, to_d = multiply_add(x, slopes[c, j], to_c), multiply_add(x, slopes[d, j], to_d)
        best = _rank(_rank(best, to_a, a, screen, estimates), to_b, b, screen, estimates)
        best = _rank(_rank(best, to_c, c, screen, estimates), to_d, d, screen, estimates)
    if (k + 1) & 2:  # one or two are left
        a, b = k & -4, (k & -4) + 1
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
        if unsure & ~bits(load(scratch.estimates, c, reach) > reach):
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
    fresh: bool,
) -> None:
    """As `lloyd.assign`. If the labels are `fresh`, `totals` may be empty."""
    for t in range(len(tiles)):
        squares = _narrow(tiles, t, screen.origin, scratch)
        best, second = _estimate(squares, len(centers), screen, scratch)
        margin = multiply_add(squares, screen.absolute, UNDERFLOW)
        at_most = multiply_add(reinterpret(best), 1 + screen.relative, margin)
        reach = multiply_add(at_most, 1 + screen.relative, margin)
        new, sure = best & screen.tag, reinterpret(second) > reach
        unsure = EVERY_LANE & ~bits(sure)
        if unsure:
            new = where(sure, new, _recheck(tiles, t, centers, unsure, reach, scratch))
        if fresh:
            store(labels, t, new)
            if len(totals):
                tally_all(tiles, weights, t, new, totals)
        else:
            relabel(tiles, weights, t, new, labels, totals)
