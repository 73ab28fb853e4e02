"""Hashes that follow a row's values and not its position."""

from typing import NamedTuple

import numpy as np

from .compiler import Array, inline, kernel, step
from .nearest import distance_to_one
from .tiles import ahead
from .vector import (
    LANES,
    Vector,
    bits,
    first_lane,
    lane_of,
    load,
    minimum,
    multiply_add,
    store,
    where,
    wide_zeros,
)

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inline
def scramble(value: np.uint64) -> np.uint64:
    """A hash in which every bit depends on all of `value`."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@step
def uniform(stream: Array) -> float:
    """The next number in [0, 1) from a stream, whose state is one `uint64`."""
    stream[0] += _GOLDEN
    return (scramble(stream[0]) >> np.uint64(11)) * 2.0**-53


# Dropping half the mantissa hides upstream rounding. The odd offset puts the steps between
# keys away from round numbers, around which such noise gathers.
_DROPPED, _OFFSET = np.uint64(26), np.uint64(0x1A5C3E7)


class Hashing(NamedTuple):
    directions: Array
    salt: np.uint64
    room: Array  # two numbers for each row of a tile
    patterns: Array  # the same memory, as bits


@inline
def _positions(tiles: Array, t: int, directions: Array) -> tuple[Vector, Vector]:
    """Where the rows lie along two directions. Equal rows get equal bits, wherever they stand."""
    first = second = wide_zeros()
    for j in range(tiles.shape[1]):
        ahead(tiles, t + 3, j)
        x = load(tiles, (t, j), first)
        first = multiply_add(x, directions[0, j], first)
        second = multiply_add(x, directions[1, j], second)
    return first, second


@kernel
def project(tiles: Array, directions: Array, positions: Array) -> None:
    """Each row's position along the first direction."""
    for t in range(len(tiles)):
        store(positions, t, _positions(tiles, t, directions)[0])


@inline
def _locate(tiles: Array, t: int, hashing: Hashing) -> None:
    first, second = _positions(tiles, t, hashing.directions)
    store(hashing.room, 0, first)
    store(hashing.room, 1, second)


@inline
def _key(hashing: Hashing, lane: int) -> np.uint64:
    """The hash of a row of the tile that was last located."""
    first, second = hashing.patterns[0, lane] + _OFFSET, hashing.patterns[1, lane] + _OFFSET
    return scramble((first >> _DROPPED << _DROPPED ^ second >> _DROPPED) + hashing.salt)


@kernel
def sketch_rows(
    tiles: Array, weights: Array, hashing: Hashing, sketch: Array, keys: Array, rows: Array
) -> None:
    """Sum the weights by hash into `sketch`, and find the row with the least key in each slot.

    Both tables have a power of two for their length.
    """
    for t in range(len(tiles)):
        _locate(tiles, t, hashing)
        for lane in range(LANES):
            if weights[t, lane] > 0:
                key = _key(hashing, lane)
                sketch[key & np.uint64(len(sketch) - 1)] += weights[t, lane]
                slot = key & np.uint64(len(keys) - 1)
                if key < keys[slot]:
                    keys[slot], rows[slot] = key, t * LANES + lane


@kernel
def draw(
    tiles: Array,
    weights: Array,
    hashing: Hashing,
    terms: tuple[Array, float, Array],
    nearest: Array,
    rows: Array,
    found: Array,
) -> int:
    """List the rows whose uniform draw falls below their chance, and return their count.

    Their chances go in the first line of `found`, and their draws in the second.

    The chance is the weight of the row's `copies`, looked up by its hash, and raised for a row far
    from all centres. Each centre can only lower it, so most tiles are out after the first few.
    Unless `nearest` is empty, it holds the squared distances already.
    """
    copies, typical, centers = terms
    room, zero, count = hashing.room, wide_zeros(), 0
    for t in range(len(tiles)):
        _locate(tiles, t, hashing)
        for lane in range(LANES):
            key = _key(hashing, lane)
            room[0, lane] = np.int64(scramble(key) >> np.uint64(11)) * 2.0**-53
            room[1, lane] = copies[key & np.uint64(len(copies) - 1)]
        chance, drawn = zero + 1.0, bits(load(weights, t, zero) > 0)
        for c in range(len(centers)):
            if len(nearest):
                distance = load(nearest, t, zero)
            else:
                distance = zero + distance_to_one(tiles, t, centers, c)
            chance = minimum(chance, load(room, 1, zero) * (distance + typical))
            drawn &= bits(load(room, 0, zero) < chance)
            if not drawn or len(nearest):
                break
        while drawn:
            lane = first_lane(drawn)
            rows[count] = t * LANES + lane
            found[0, count], found[1, count] = lane_of(chance, lane), room[0, lane]
            drawn, count = drawn & drawn - 1, count + 1
    return count


_STEPS = 2.0**28  # across a column's range: finer than the data, and coarser than its rounding


@kernel
def hash_within_ranges(
    tiles: Array, weights: Array, along: Array, low: Array, stand_ins: Array, keys: Array
) -> None:
    """A hash in [0, 1) of each row that is the same in any unit, or 1 if it has no weight."""
    for t in range(len(tiles)):
        position = wide_zeros() + 0.318  # keeps round numbers off the steps
        for j in range(tiles.shape[1]):
            ahead(tiles, t + 3, j)
            x = load(tiles, (t, j), position)
            x = where(x == x, x, stand_ins[j]) - low[j]
            position = multiply_add(x, along[j] * _STEPS, position)
        store(keys, t, position)
        for lane in range(LANES):
            key = scramble(np.uint64(np.int64(keys[t, lane])) + np.uint64(1)) >> np.uint64(11)
            keys[t, lane] = np.int64(key) * 2.0**-53 if weights[t, lane] > 0 else 1.0
