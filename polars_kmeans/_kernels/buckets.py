"""The network of a min-cost flow: points stored by cluster, and the edges between clusters."""

from typing import NamedTuple

import numpy as np

from .compiler import Array, inline, signed, step
from .vector import (
    LANES,
    Vector,
    bits,
    first_lane,
    lane_of,
    load,
    lowest,
    minimum,
    multiply_add,
    sqrt,
    store,
    where,
    wide_zeros,
    zeros,
)

# Points stored cluster by cluster, so that vector instructions can scan one cluster's points.
#
# A point is a distinct row, and its mass is what it counts towards the size limits. That mass may be
# shared among clusters: each share is a piece, and lies in a slot. A shelf is a run of slots that
# belongs to one cluster.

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


# The graph of clusters, in which an edge is the cheapest way to move mass from one to another.
#
# Its length, the gap, is the least rise in squared distance of any piece that would make the move.
# Most edges are never used, so a gap is only a lower bound until a path needs it.

UNKNOWN = -2


class Graph(NamedTuple):
    """Whatever belongs to an edge is indexed by its origin, then by its end in tiles."""

    centers: Array
    center_tiles: Array  # the same, in tiles
    gaps: Array
    slots: Array  # the piece that gives each gap, or UNKNOWN while the gap is a bound
    floors: Array  # bounds on each shelf's gaps; empty if clusters are small enough to scan whole


@inline
def _scan(shelves: Shelves, graph: Graph, shelf: int, b: int) -> tuple[float, int]:
    """The least gap from a shelf to cluster `b`, and its slot."""
    least, tile = wide_zeros() + np.inf, wide_zeros()
    first, last = tiles_of(shelves, shelf)
    for t in range(first, last):
        gap = costs_of(shelves.tiles, t, graph.centers, b) - load(shelves.costs, t, least)
        least, tile = minimum(least, gap), where(gap < least, t, tile)
    found = lowest(least)
    if len(graph.floors):
        graph.floors[shelf].flat[b] = found
    lane = first_lane(bits(least == found))
    return found, int(lane_of(tile, lane)) * LANES + lane


@inline
def _likeliest_shelf(shelves: Shelves, graph: Graph, a: int, b: int) -> int:
    best = shelf = shelves.newest[a]
    while len(graph.floors) and shelf != NONE:
        if graph.floors[shelf].flat[b] < graph.floors[best].flat[b]:
            best = shelf
        shelf = shelves.older[shelf]
    return signed(best)


@inline
def measure_gap(shelves: Shelves, graph: Graph, a: int, b: int) -> None:
    """Replace the bound on an edge by its gap."""
    gap, slot, shelf = np.inf, NONE, shelves.newest[a]
    if shelf != NONE:
        first = _likeliest_shelf(shelves, graph, a, b)
        gap, slot = _scan(shelves, graph, first, b)
        while shelf != NONE:
            if shelf != first and (not len(graph.floors) or graph.floors[shelf].flat[b] < gap):
                other, other_slot = _scan(shelves, graph, shelf, b)
                if other < gap:
                    gap, slot = other, other_slot
            shelf = shelves.older[shelf]
    graph.gaps[a].flat[b], graph.slots[a].flat[b] = gap, slot


@inline
def _to_centers(tiles: Array, row: int, graph: Graph, t: int) -> Vector:
    """Squared distances over its observed cells from one row to a tile of centres."""
    squares = wide_zeros()
    for j in range(tiles.shape[1]):
        value = np.float64(tiles[row // LANES, j, row % LANES])
        if value == value:
            gap = load(graph.center_tiles, (t, j), squares) - value
            squares = multiply_add(gap, gap, squares)
    return squares


@inline
def _radius(shelves: Shelves, a: int) -> float:
    """How far the farthest piece of cluster `a` is from its centre."""
    negated, shelf = wide_zeros(), shelves.newest[a]
    while shelf != NONE:
        first, last = tiles_of(shelves, shelf)
        for t in range(first, last):
            negated = minimum(negated, 0.0 - load(shelves.costs, t, negated))
        shelf = shelves.older[shelf]
    return np.sqrt(-lowest(negated))  # type: ignore[no-any-return]


@step
def bound_gaps(shelves: Shelves, graph: Graph, prices: Array, complete: bool) -> None:
    """Bound every gap by the triangle inequality, which holds if no cell is missing.

    Prices already imply a bound. An edge for which this one is no better is measured at once.
    """
    for shelf in range(len(graph.floors)):
        for t in range(len(prices)):
            store(graph.floors, (shelf, t), wide_zeros() - np.inf)
    for a in range(len(graph.centers)):
        reach = 2 * _radius(shelves, a) if complete else np.inf
        for t in range(len(prices)):
            apart = sqrt(_to_centers(graph.center_tiles, a, graph, t))
            bound = apart * (apart - reach)
            store(graph.gaps, (a, t), bound)
            store(graph.slots, (a, t), zeros(graph.slots) | UNKNOWN)
            useful = bits(bound + load(prices, t, bound) > prices.flat[a])
            for b in range(t * LANES, min((t + 1) * LANES, len(graph.centers))):
                if not useful >> b % LANES & 1 and b != a:
                    measure_gap(shelves, graph, a, b)


@inline
def note_arrival(shelves: Shelves, graph: Graph, slot: int) -> None:
    """Give a new piece its cost, and shorten the edges on which it is now the cheapest."""
    a = owner_of(shelves, slot)
    cost = lane_of(_to_centers(shelves.tiles, slot, graph, a // LANES), a % LANES)
    shelves.costs.flat[slot] = cost
    for t in range(len(graph.center_tiles)):
        gap = _to_centers(shelves.tiles, slot, graph, t) - cost
        before = load(graph.gaps, (a, t), gap)
        store(graph.gaps, (a, t), minimum(before, gap))
        slots = load(graph.slots, (a, t), zeros(graph.slots))
        store(graph.slots, (a, t), where(gap < before, slot, slots))
        if len(graph.floors):
            at = slot >> shelves.shift, t
            store(graph.floors, at, minimum(load(graph.floors, at, gap), gap))


@inline
def note_departure(shelves: Shelves, graph: Graph, slot: int) -> None:
    """The gaps that a piece gave remain as bounds."""
    a = owner_of(shelves, slot)
    for t in range(len(graph.center_tiles)):
        slots = load(graph.slots, (a, t), zeros(graph.slots))
        store(graph.slots, (a, t), where(slots == slot, UNKNOWN, slots))
