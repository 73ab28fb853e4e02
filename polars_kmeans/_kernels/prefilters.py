"""Faster assign steps, which estimate the distances first and still give the plain step's labels.

The float32 prefilter takes its estimates from dot products, with a proven margin of error. Only
where a rival lies within that margin of the best are the exact distances measured.

The int8 prefilter, for wide rows, takes them from byte codes. By Cauchy and Schwarz, rounding
changes a dot product by at most each vector's length times the other's error. It also keeps
Hamerly's bound: how much nearer a row's centre is than all rivals, at least. Later passes skip the
row until the centres have drifted by that much.
"""

from typing import NamedTuple

import numpy as np

from .compiler import Array, inline, kernel, signed, step, unsigned
from .int8 import (
    ERROR,
    LENGTH,
    ROW_LEVELS,
    Codebook,
    Codes,
    dot_products,
    encode,
    estimate,
    separation,
)
from .lloyd_steps import UNASSIGNED, relabel, tally_all
from .nearest import closer, distance_to_one
from .tiles import ahead, transpose
from .vector import (
    EVERY_LANE,
    LANES,
    UNDERFLOW,
    Vector,
    bits,
    first_lane,
    lane_of,
    load,
    lowest,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    store,
    where,
    wide_zeros,
    zeros,
)


class Float32Centers(NamedTuple):
    """The centres as the float32 prefilter uses them. An infinitely far one evens their count."""

    origin: Array  # taken off rows and centres, to keep their squares small
    slopes: Array  # -2 times each centre
    squares: Array  # each centre's squared length
    tag: np.int32  # the low bits of an estimate, which carry the centre's number instead
    relative: np.float32  # an estimate errs by at most this share of itself,
    absolute: np.float32  # plus this share of the row's squared length


class Float32Scratch(NamedTuple):
    tile: Array
    estimates: Array


@inline
def _to_float32(tiles: Array, t: int, origin: Array, scratch: Float32Scratch) -> Vector:
    """Copy a tile as Float32, and return its rows' squared lengths."""
    tile, squares = scratch.tile, zeros(scratch.tile)
    for j in range(tiles.shape[1]):
        ahead(tiles, t + 3, j)
        store(tile, j, load(tiles, (t, j), zeros(tiles)) - origin[j])
        x = load(tile, j, squares)
        squares = multiply_add(x, x, squares)
    return squares


@inline
def _rank(
    best: tuple[Vector, Vector], estimate: Vector, c: int, rounded: Float32Centers, estimates: Array
) -> tuple[Vector, Vector]:
    """Update the best and second best. Positive floats order as their bits, which is faster."""
    store(estimates, c, estimate)
    tagged = reinterpret(estimate) & ~rounded.tag | c
    return minimum(best[0], tagged), minimum(best[1], maximum(best[0], tagged))


@inline
def _estimate(
    squares: Vector, k: int, rounded: Float32Centers, scratch: Float32Scratch
) -> tuple[Vector, Vector]:
    """The least two estimates, tagged. Four centres at a time fill the registers."""
    tile, estimates = scratch.tile, scratch.estimates
    slopes, far = rounded.slopes, reinterpret(zeros(tile) + np.inf)
    best = far, far
    for group in range((k + 1) >> 2):
        a, b, c, d = 4 * group, 4 * group + 1, 4 * group + 2, 4 * group + 3
        to_a, to_b = squares + rounded.squares[a], squares + rounded.squares[b]
        to_c, to_d = squares + rounded.squares[c], squares + rounded.squares[d]
        for j in range(len(tile)):
            x = load(tile, j, squares)
            to_a, to_b = multiply_add(x, slopes[a, j], to_a), multiply_add(x, slopes[b, j], to_b)
            to_c, to_d = multiply_add(x, slopes[c, j], to_c), multiply_add(x, slopes[d, j], to_d)
        best = _rank(_rank(best, to_a, a, rounded, estimates), to_b, b, rounded, estimates)
        best = _rank(_rank(best, to_c, c, rounded, estimates), to_d, d, rounded, estimates)
    if (k + 1) & 2:  # one or two are left
        a, b = k & -4, (k & -4) + 1
        to_a, to_b = squares + rounded.squares[a], squares + rounded.squares[b]
        for j in range(len(tile)):
            x = load(tile, j, squares)
            to_a, to_b = multiply_add(x, slopes[a, j], to_a), multiply_add(x, slopes[b, j], to_b)
        best = _rank(_rank(best, to_a, a, rounded, estimates), to_b, b, rounded, estimates)
    return best


@step
def _recheck(
    tiles: Array, t: int, centers: Array, unsure: int, reach: Vector, scratch: Float32Scratch
) -> Vector:
    """The exact nearest centre, among those whose estimate is within reach of an unsure row."""
    best = zeros(tiles) + np.inf, zeros(tiles)
    for c in range(len(centers)):
        if unsure & ~bits(load(scratch.estimates, c, reach) > reach):
            best = closer(best, distance_to_one(tiles, t, centers, c), c)
    return best[1]


@kernel
def assign_float32(
    tiles: Array,
    weights: Array,
    centers: Array,
    labels: Array,
    totals: Array,
    rounded: Float32Centers,
    scratch: Float32Scratch,
    fresh: bool,
) -> None:
    """As `lloyd_steps.assign`. If the labels are `fresh`, `totals` may be empty."""
    for t in range(len(tiles)):
        squares = _to_float32(tiles, t, rounded.origin, scratch)
        best, second = _estimate(squares, len(centers), rounded, scratch)
        margin = multiply_add(squares, rounded.absolute, UNDERFLOW)
        at_most = multiply_add(reinterpret(best), 1 + rounded.relative, margin)
        reach = multiply_add(at_most, 1 + rounded.relative, margin)
        new, sure = best & rounded.tag, reinterpret(second) > reach
        unsure = EVERY_LANE & ~bits(sure)
        if unsure:
            new = where(sure, new, _recheck(tiles, t, centers, unsure, reach, scratch))
        if fresh:
            store(labels, t, new)
            if len(totals):
                tally_all(tiles, weights, t, new, totals)
        else:
            relabel(tiles, weights, t, new, labels, totals)


_LOOSE = np.float32(1 - 2.0**-22)  # outweighs the rounding of one subtraction


class Int8Centers(NamedTuple):
    """The centres as the int8 prefilter uses them."""

    origin: Array  # taken off rows and centres before they are rounded
    book: Codebook
    padded: Array
    rounding: np.float32  # the most that a sum over the columns errs by, as a share of its terms


class Int8Scratch(NamedTuple):
    """For one tile."""

    rows: Array
    lanes: Array  # of the rows that are not skipped
    codes: Codes  # of those alone
    products: Array
    at_least: Array  # one row's estimates, less their margins
    listed: Array
    measured: Array  # the distances to those
    contested: Array  # for each centre, the last tile in which it tied
    chosen: Array  # each lane's nearest centre


@inline
def _estimate_with_margins(i: int, coded: Int8Centers, scratch: Int8Scratch) -> float:
    """Fill `at_least` for a coded row, and return what the least of its distances is at most."""
    book, sizes, zero = coded.book, scratch.codes.sizes, zeros(scratch.at_least)
    length, error, at_most = sizes[i, LENGTH], sizes[i, ERROR], zero + np.inf
    for t in range(len(book.squares)):
        lengths = load(book.lengths, t, zero)
        half = multiply_add(load(book.errors, t, zero), length + error, lengths * error)
        slack = multiply_add((lengths + length) * (lengths + length), coded.rounding, UNDERFLOW)
        margin, guess = (
            multiply_add(half, 2.0, slack),
            estimate(scratch.products, i, t, sizes, book),
        )
        store(scratch.at_least, t, guess - margin)
        at_most = minimum(at_most, guess + margin)
    return lowest(at_most)  # type: ignore[no-any-return]


@inline
def _shortlist(i: int, k: int, coded: Int8Centers, scratch: Int8Scratch) -> tuple[int, float]:
    """List the centres that may be a coded row's nearest. Returns their count, and the bound."""
    reach, count, rivals = (
        _estimate_with_margins(i, coded, scratch),
        0,
        zeros(scratch.at_least) + np.inf,
    )
    for t in range(len(scratch.at_least)):
        at_least = load(scratch.at_least, t, rivals)
        near = EVERY_LANE & ~bits(at_least > reach)  # a NaN rules nothing out
        rivals = minimum(rivals, where(at_least > reach, at_least, np.inf))
        while near:
            c = scratch.listed[count] = t * LANES + first_lane(near)
            count, near = count + (c < k), near & near - 1
    if count > 1:
        return count, 0.0
    return count, np.sqrt(lowest(rivals)) * (1 - coded.rounding) - np.sqrt(reach)


@inline
def _narrow(lane: int, count: int, coded: Int8Centers, scratch: Int8Scratch) -> int:
    """Measure the listed centres, and keep those that only rounding parts from the nearest."""
    least, kept = np.inf, 0
    for i in range(count):
        distance = separation(
            scratch.rows, lane, coded.padded, scratch.listed[i], zeros(scratch.rows)
        )
        scratch.measured[i], least = distance, min(least, distance)
    for i in range(count):
        scratch.listed[kept] = scratch.listed[i]
        kept += not scratch.measured[i] > least * (1 + coded.rounding) + UNDERFLOW
    return kept


@step
def _break_ties(tiles: Array, t: int, centers: Array, tied: int, scratch: Int8Scratch) -> None:
    """Choose for the `tied` lanes by the plain step's own sums, whose rounding decides."""
    best = zeros(tiles) + np.inf, zeros(tiles)
    for c in range(len(centers)):
        if scratch.contested[c] == t:
            best = closer(best, distance_to_one(tiles, t, centers, c), c)
    while tied:
        scratch.chosen[first_lane(tied)] = lane_of(best[1], first_lane(tied))
        tied &= tied - 1


@inline
def _choose(
    t: int, i: int, k: int, bounds: Array, coded: Int8Centers, scratch: Int8Scratch
) -> bool:
    """Find a coded row's nearest centre, or else mark those that tie for it and say so."""
    lane = scratch.lanes[i]
    count, bounds[t, lane] = _shortlist(i, k, coded, scratch)
    if count > 1:
        count = _narrow(lane, count, coded, scratch)
    scratch.chosen[lane] = scratch.listed[0]
    if count > 1:
        for place in range(count):
            scratch.contested[scratch.listed[place]] = t
    return count > 1


@step
def _tally(rows: Array, lane: int, weight: float, totals: Array, c: int) -> None:
    """As `lloyd_steps.tally`, for a whole row."""
    d, wide = totals.shape[1] - 2, wide_zeros()
    for j in range(0, d & -LANES, LANES):
        store(totals, (c, j), load(totals, (c, j), wide) + load(rows, (lane, j), wide) * weight)
    for j in range(d & -LANES, d):
        totals[c, j] += weight * rows[lane, j]
    totals[c, d] += weight
    totals[c, d + 1] += np.copysign(1.0, weight)


@inline
def _open_rows(t: int, labels: Array, bounds: Array, drift: Array, lanes: Array) -> int:
    """Shorten the rows' bounds, and list those that have none left."""
    count = 0
    for lane in range(LANES):
        if bounds[t, lane] > 0:
            bounds[t, lane] = bounds[t, lane] * _LOOSE - drift[labels[t, lane]]
        lanes[count] = lane
        count += not bounds[t, lane] > 0
    return count


@kernel
def assign_int8(
    tiles: Array,
    weights: Array,
    centers: Array,
    labels: Array,
    totals: Array,
    bounds: Array,
    drift: Array,
    coded: Int8Centers,
    scratch: Int8Scratch,
) -> None:
    """As `lloyd_steps.assign`, but `totals` may be empty.

    `drift` is how much the `bounds` of each cluster's rows may have shrunk since the last pass.
    """
    size = tiles.strides[0]
    for t in range(len(tiles)):
        n_open = _open_rows(t, labels, bounds, drift, scratch.lanes)
        if n_open:
            transpose(tiles[t], scratch.rows)
        for i in range(n_open):
            encode(scratch.rows, scratch.lanes[i], coded.origin, ROW_LEVELS, scratch.codes, i)
        upcoming = signed(tiles.ctypes.data) + (t + 1) * size
        dot_products(
            scratch.codes.quads[: (n_open + 3) & -4], coded.book, scratch.products, upcoming, size
        )
        tied = 0
        for i in range(n_open):
            tied |= _choose(t, i, len(centers), bounds, coded, scratch) << scratch.lanes[i]
        if tied:
            _break_ties(tiles, t, centers, tied, scratch)
        for lane in scratch.lanes[:n_open]:
            old, new, weight = labels[t, lane], scratch.chosen[lane], weights[t, lane]
            labels[t, lane] = new
            if len(totals) and weight > 0 and new != old:
                if old != UNASSIGNED:
                    _tally(scratch.rows, lane, -weight, totals, unsigned(old))
                _tally(scratch.rows, lane, weight, totals, unsigned(new))
