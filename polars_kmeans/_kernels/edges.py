"""The graph of clusters, in which an edge is the cheapest way to move mass from one to another.

Its length, the gap, is the least rise in squared distance of any piece that would make the move.
Most edges are never used, so a gap is only a lower bound until a path needs it.
"""

from typing import NamedTuple

import numpy as np

from .compiler import Array, inline, signed, step
from .shelves import NONE, Shelves, costs_of, owner_of, tiles_of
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
