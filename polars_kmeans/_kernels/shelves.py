"""Points stored cluster by cluster, so that vector instructions can scan one cluster's points.

A point is a distinct row, and its mass is what it counts towards the size limits. That mass may be
shared among clusters: each share is a piece, and lies in a slot. A shelf is a run of slots that
belongs to one cluster.
"""

from typing import NamedTuple

import numpy as np

from .compiler import Array, inline, signed
from .vector import LANES, Vector, load, multiply_add, store, where, wide_zeros

NONE = -1


class Shelves(NamedTuple):
    tiles: Array  # each slot's point, with NaN for a missing cell
    costs: Array  # its squared distance to the cluster's centre; minus infinity if vacant
    amounts: Array  # the piece's mass
    pulls: Array  # the pull on the centre of each unit of mass
    points: Array
    twins: Array  # the next piece of the same point, in a ring; or the next vacant slot
    owners: Array  # each shelf's cluster,
    older: Array  # that cluster's shelf before it,
    filled: Array  # and how many of its slots have been used
    newest: Array  # each cluster's last shelf
    vacant: Array  # and its first vacant slot
    n_open: Array  # how many shelves are in use
    shift: int  # a shelf has 2 ** shift slots


@inline
def offsets(tiles: Array, t: int, j: int, value: float) -> Vector:
    """How far column `j` of tile `t` lies from a value. A missing cell lies nowhere else."""
    gap = load(tiles, (t, j), wide_zeros()) - np.float64(value)
    return where(gap == gap, gap, 0.0)


@inline
def costs_of(tiles: Array, t: int, centers: Array, c: int) -> Vector:
    """Squared distances to one centre over the observed cells, in Float64."""
    squares = wide_zeros()
    for j in range(tiles.shape[1]):
        gap = offsets(tiles, t, j, centers[c, j])
        squares = multiply_add(gap, gap, squares)
    return squares


@inline
def tiles_of(shelves: Shelves, shelf: int) -> tuple[int, int]:
    """The first tile of a shelf, and the one after the last in use."""
    first = shelf << shelves.shift
    return first // LANES, (first + shelves.filled[shelf] + LANES - 1) // LANES


@inline
def owner_of(shelves: Shelves, slot: int) -> int:
    return signed(shelves.owners[slot >> shelves.shift])


@inline
def clear(shelves: Shelves) -> None:
    """Take every piece off the shelves."""
    shelves.n_open[0] = 0
    for c in range(len(shelves.newest)):
        shelves.newest[c] = shelves.vacant[c] = NONE


@inline
def _new_slot(shelves: Shelves, c: int) -> int:
    shelf = shelves.newest[c]
    if shelf == NONE or shelves.filled[shelf] == 1 << shelves.shift:
        if shelves.n_open[0] == len(shelves.owners):
            return NONE
        shelves.newest[c], older, shelf = shelves.n_open[0], shelf, shelves.n_open[0]
        shelves.owners[shelf], shelves.older[shelf], shelves.filled[shelf] = c, older, 0
        shelves.n_open[0] += 1
    slot: int = (shelf << shelves.shift) + shelves.filled[shelf]
    shelves.filled[shelf] += 1
    if slot % LANES == 0:
        store(shelves.costs, slot // LANES, wide_zeros() - np.inf)
        store(shelves.amounts, slot // LANES, wide_zeros())
    return slot


@inline
def shelve(shelves: Shelves, c: int, tiles: Array, row: int) -> int:
    """Copy a row of some tiles to a slot of cluster `c`. Returns it, or NONE if there is none."""
    slot: int = shelves.vacant[c]
    if slot == NONE:
        slot = _new_slot(shelves, c)
    else:
        shelves.vacant[c] = shelves.twins.flat[slot]
    if slot != NONE:
        shelves.twins.flat[slot] = slot
        for j in range(tiles.shape[1]):
            shelves.tiles[slot // LANES, j, slot % LANES] = tiles[row // LANES, j, row % LANES]
    return slot


@inline
def twin_in(shelves: Shelves, slot: int, c: int) -> int:
    """The piece of the same point that cluster `c` holds, or NONE."""
    twin = signed(shelves.twins.flat[slot])
    while twin != slot and owner_of(shelves, twin) != c:
        twin = signed(shelves.twins.flat[twin])
    return NONE if twin == slot else twin


@inline
def vacate(shelves: Shelves, slot: int) -> None:
    """Take a piece off its shelf."""
    c, last = owner_of(shelves, slot), slot
    while shelves.twins.flat[last] != slot:
        last = signed(shelves.twins.flat[last])
    shelves.twins.flat[last] = shelves.twins.flat[slot]
    shelves.twins.flat[slot], shelves.vacant[c] = shelves.vacant[c], slot
    shelves.costs.flat[slot], shelves.amounts.flat[slot] = -np.inf, 0.0
