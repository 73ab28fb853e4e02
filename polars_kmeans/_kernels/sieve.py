"""The assign step for wide rows. It gives the plain step's labels from byte codes.

By Cauchy and Schwarz, rounding changes a dot product by at most each vector's length times the
other's error. Only centres within that margin of the best are measured, and mostly there is one.

A row then has a lead over all its rivals, as in Hamerly's method. Later passes skip the row until
the centres have drifted by that much.
"""

from typing import NamedTuple

import numpy as np

from .codes import (
    ERROR,
    LENGTH,
    ROW_LEVELS,
    Codebook,
    Codes,
    encode,
    estimate,
    multiply,
    separation,
)
from .compiler import Array, inline, kernel, signed, step, unsigned
from .lloyd import UNASSIGNED
from .nearest import closer, distance_to_one
from .transposition import transpose
from .vector import (
    EVERY_LANE,
    LANES,
    UNDERFLOW,
    bits,
    first_lane,
    lane_of,
    load,
    lowest,
    minimum,
    multiply_add,
    store,
    where,
    wide_zeros,
    zeros,
)

_LOOSE = np.float32(1 - 2.0**-22)  # outweighs the rounding of one subtraction


class Sieve(NamedTuple):
    """The centres as this step uses them."""

    origin: Array  # taken off rows and centres before they are rounded
    book: Codebook
    padded: Array
    rounding: np.float32  # the most that a sum over the columns errs by, as a share of its terms


class Room(NamedTuple):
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
def _bound(i: int, sieve: Sieve, room: Room) -> float:
    """Fill `at_least` for a coded row, and return what the least of its distances is at most."""
    book, sizes, zero = sieve.book, room.codes.sizes, zeros(room.at_least)
    length, error, at_most = sizes[i, LENGTH], sizes[i, ERROR], zero + np.inf
    for t in range(len(book.squares)):
        lengths = load(book.lengths, t, zero)
        half = multiply_add(load(book.errors, t, zero), length + error, lengths * error)
        slack = multiply_add((lengths + length) * (lengths + length), sieve.rounding, UNDERFLOW)
        margin, guess = multiply_add(half, 2.0, slack), estimate(room.products, i, t, sizes, book)
        store(room.at_least, t, guess - margin)
        at_most = minimum(at_most, guess + margin)
    return lowest(at_most)  # type: ignore[no-any-return]


@inline
def _shortlist(i: int, k: int, sieve: Sieve, room: Room) -> tuple[int, float]:
    """List the centres that may be a coded row's nearest. Returns their count, and the lead."""
    reach, count, rivals = _bound(i, sieve, room), 0, zeros(room.at_least) + np.inf
    for t in range(len(room.at_least)):
        at_least = load(room.at_least, t, rivals)
        near = EVERY_LANE & ~bits(at_least > reach)  # a NaN rules nothing out
        rivals = minimum(rivals, where(at_least > reach, at_least, np.inf))
        while near:
            c = room.listed[count] = t * LANES + first_lane(near)
            count, near = count + (c < k), near & near - 1
    return count, (np.sqrt(lowest(rivals)) * (1 - sieve.rounding) - np.sqrt(reach)) * (count == 1)


@inline
def _narrow(lane: int, count: int, sieve: Sieve, room: Room) -> int:
    """Measure the listed centres, and keep those that only rounding parts from the nearest."""
    least, kept = np.inf, 0
    for i in range(count):
        distance = separation(room.rows, lane, sieve.padded, room.listed[i], zeros(room.rows))
        room.measured[i], least = distance, min(least, distance)
    for i in range(count):
        room.listed[kept] = room.listed[i]
        kept += not room.measured[i] > least * (1 + sieve.rounding) + UNDERFLOW
    return kept


@step
def _break_ties(tiles: Array, t: int, centers: Array, tied: int, room: Room) -> None:
    """Choose for the `tied` lanes by the plain step's own sums, whose rounding decides."""
    best = zeros(tiles) + np.inf, zeros(tiles)
    for c in range(len(centers)):
        if room.contested[c] == t:
            best = closer(best, distance_to_one(tiles, t, centers, c), c)
    while tied:
        room.chosen[first_lane(tied)] = lane_of(best[1], first_lane(tied))
        tied &= tied - 1


@inline
def _choose(t: int, i: int, k: int, leads: Array, sieve: Sieve, room: Room) -> bool:
    """Find a coded row's nearest centre, or else mark those that tie for it and say so."""
    lane = room.lanes[i]
    count, leads[t, lane] = _shortlist(i, k, sieve, room)
    count = _narrow(lane, count, sieve, room) if count > 1 else count
    room.chosen[lane] = room.listed[0]
    for place in range(count * (count > 1)):
        room.contested[room.listed[place]] = t
    return count > 1


@step
def _tally(rows: Array, lane: int, weight: float, totals: Array, c: int) -> None:
    """As `lloyd.tally`."""
    d, wide = totals.shape[1] - 2, wide_zeros()
    for j in range(0, d & -LANES, LANES):
        store(totals, (c, j), load(totals, (c, j), wide) + load(rows, (lane, j), wide) * weight)
    for j in range(d & -LANES, d):
        totals[c, j] += weight * rows[lane, j]
    totals[c, d] += weight
    totals[c, d + 1] += np.copysign(1.0, weight)


@inline
def _open_rows(t: int, labels: Array, leads: Array, drift: Array, lanes: Array) -> int:
    """Shorten the rows' leads, and list those that have none left."""
    count = 0
    for lane in range(LANES):
        if leads[t, lane] > 0:
            leads[t, lane] = leads[t, lane] * _LOOSE - drift[labels[t, lane]]
        lanes[count] = lane
        count += not leads[t, lane] > 0
    return count


@kernel
def assign(
    tiles: Array,
    weights: Array,
    centers: Array,
    labels: Array,
    totals: Array,
    memory: tuple[Array, Array],
    sieve: Sieve,
    room: Room,
) -> None:
    """As `lloyd.assign`, but `totals` may be empty.

    `memory` holds the rows' leads, and by how much those of each cluster's rows may have shrunk.
    """
    (leads, drift), size = memory, tiles.strides[0]
    for t in range(len(tiles)):
        n_open = _open_rows(t, labels, leads, drift, room.lanes)
        if n_open:
            transpose(tiles[t], room.rows)
        for i in range(n_open):
            encode(room.rows, room.lanes[i], sieve.origin, ROW_LEVELS, room.codes, i)
        upcoming = signed(tiles.ctypes.data) + (t + 1) * size
        multiply(room.codes.quads[: (n_open + 3) & -4], sieve.book, room.products, upcoming, size)
        tied = 0
        for i in range(n_open):
            tied |= _choose(t, i, len(centers), leads, sieve, room) << room.lanes[i]
        if tied:
            _break_ties(tiles, t, centers, tied, room)
        for lane in room.lanes[:n_open]:
            old, new, weight = labels[t, lane], room.chosen[lane], weights[t, lane]
            labels[t, lane] = new
            if len(totals) and weight > 0 and new != old:
                if old != UNASSIGNED:
                    _tally(room.rows, lane, -weight, totals, unsigned(old))
                _tally(room.rows, lane, weight, totals, unsigned(new))
