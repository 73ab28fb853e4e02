"""The network of a min-cost flow: points stored by cluster, and the edges between clusters.

A point is a distinct row, and its mass is what it counts towards the size limits. That mass may be
divided among clusters: each part is a share, and lies in a slot. A bucket is a run of slots that
belongs to one cluster, so that vector instructions can scan that cluster's points.

The length of an edge is the least rise in squared distance of any share that would move along it.
Most edges are never used, so a length is only a lower bound until a path needs it.
"""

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

NONE = -1


class Buckets(NamedTuple):
    tiles: Array  # each slot's point, with NaN for a missing cell
    costs: Array  # its squared distance to the cluster's centre; minus infinity if vacant
    amounts: Array  # the share's mass
    unit_weights: Array  # in the centre's mean, of each unit of mass
    points: Array
    siblings: Array  # the next share of the same point, in a ring; or the next vacant slot
    owners: Array  # each bucket's cluster,
    older: Array  # that cluster's bucket before it,
    filled: Array  # and how many of its slots have been used
    newest: Array  # each cluster's last bucket
    vacant: Array  # and its first vacant slot
    n_open: Array  # how many buckets are in use
    shift: int  # a bucket has 2 ** shift slots


@inline
def offsets(tiles: Array, t: int, j: int, value: float) -> Vector:
    """How far column `j` of tile `t` lies from a value. A missing cell lies nowhere else."""
    offset = load(tiles, (t, j), wide_zeros()) - np.float64(value)
    return where(offset == offset, offset, 0.0)


@inline
def costs_of(tiles: Array, t: int, centers: Array, c: int) -> Vector:
    """Squared distances to one centre over the observed cells, in Float64."""
    squares = wide_zeros()
    for j in range(tiles.shape[1]):
        offset = offsets(tiles, t, j, centers[c, j])
        squares = multiply_add(offset, offset, squares)
    return squares


@inline
def tiles_of(buckets: Buckets, bucket: int) -> tuple[int, int]:
    """The first tile of a bucket, and the one after the last in use."""
    first = bucket << buckets.shift
    return first // LANES, (first + buckets.filled[bucket] + LANES - 1) // LANES


@inline
def owner_of(buckets: Buckets, slot: int) -> int:
    return signed(buckets.owners[slot >> buckets.shift])


@inline
def clear(buckets: Buckets) -> None:
    """Empty the buckets."""
    buckets.n_open[0] = 0
    for c in range(len(buckets.newest)):
        buckets.newest[c] = buckets.vacant[c] = NONE


@inline
def _new_slot(buckets: Buckets, c: int) -> int:
    bucket = buckets.newest[c]
    if bucket == NONE or buckets.filled[bucket] == 1 << buckets.shift:
        if buckets.n_open[0] == len(buckets.owners):
            return NONE
        buckets.newest[c], older, bucket = buckets.n_open[0], bucket, buckets.n_open[0]
        buckets.owners[bucket], buckets.older[bucket], buckets.filled[bucket] = c, older, 0
        buckets.n_open[0] += 1
    slot: int = (bucket << buckets.shift) + buckets.filled[bucket]
    buckets.filled[bucket] += 1
    if slot % LANES == 0:
        store(buckets.costs, slot // LANES, wide_zeros() - np.inf)
        store(buckets.amounts, slot // LANES, wide_zeros())
    return slot


@inline
def add_share(buckets: Buckets, c: int, tiles: Array, row: int) -> int:
    """Copy a row of some tiles to a slot of cluster `c`. Returns it, or NONE if there is none."""
    slot: int = buckets.vacant[c]
    if slot == NONE:
        slot = _new_slot(buckets, c)
    else:
        buckets.vacant[c] = buckets.siblings.flat[slot]
    if slot != NONE:
        buckets.siblings.flat[slot] = slot
        for j in range(tiles.shape[1]):
            buckets.tiles[slot // LANES, j, slot % LANES] = tiles[row // LANES, j, row % LANES]
    return slot


@inline
def sibling_in(buckets: Buckets, slot: int, c: int) -> int:
    """The share of the same point that cluster `c` holds, or NONE."""
    sibling = signed(buckets.siblings.flat[slot])
    while sibling != slot and owner_of(buckets, sibling) != c:
        sibling = signed(buckets.siblings.flat[sibling])
    return NONE if sibling == slot else sibling


@inline
def vacate(buckets: Buckets, slot: int) -> None:
    """Take a share out of its bucket."""
    c, last = owner_of(buckets, slot), slot
    while buckets.siblings.flat[last] != slot:
        last = signed(buckets.siblings.flat[last])
    buckets.siblings.flat[last] = buckets.siblings.flat[slot]
    buckets.siblings.flat[slot], buckets.vacant[c] = buckets.vacant[c], slot
    buckets.costs.flat[slot], buckets.amounts.flat[slot] = -np.inf, 0.0


UNKNOWN = -2


class Graph(NamedTuple):
    """Whatever belongs to an edge is indexed by its origin, then by its end in tiles."""

    centers: Array
    center_tiles: Array  # the same, in tiles
    lengths: Array
    slots: Array  # the share that gives each length, or UNKNOWN while that is a bound
    floors: (
        Array  # bounds on each bucket's lengths; empty if clusters are small enough to scan whole
    )


@inline
def _scan(buckets: Buckets, graph: Graph, bucket: int, b: int) -> tuple[float, int]:
    """The least length from a bucket to cluster `b`, and its slot."""
    least, tile = wide_zeros() + np.inf, wide_zeros()
    first, last = tiles_of(buckets, bucket)
    for t in range(first, last):
        length = costs_of(buckets.tiles, t, graph.centers, b) - load(buckets.costs, t, least)
        least, tile = minimum(least, length), where(length < least, t, tile)
    found = lowest(least)
    if len(graph.floors):
        graph.floors[bucket].flat[b] = found
    lane = first_lane(bits(least == found))
    return found, int(lane_of(tile, lane)) * LANES + lane


@inline
def _likeliest_bucket(buckets: Buckets, graph: Graph, a: int, b: int) -> int:
    best = bucket = buckets.newest[a]
    while len(graph.floors) and bucket != NONE:
        if graph.floors[bucket].flat[b] < graph.floors[best].flat[b]:
            best = bucket
        bucket = buckets.older[bucket]
    return signed(best)


@inline
def measure_edge(buckets: Buckets, graph: Graph, a: int, b: int) -> None:
    """Replace the bound on an edge by its length."""
    length, slot, bucket = np.inf, NONE, buckets.newest[a]
    if bucket != NONE:
        first = _likeliest_bucket(buckets, graph, a, b)
        length, slot = _scan(buckets, graph, first, b)
        while bucket != NONE:
            if bucket != first and (not len(graph.floors) or graph.floors[bucket].flat[b] < length):
                other, other_slot = _scan(buckets, graph, bucket, b)
                if other < length:
                    length, slot = other, other_slot
            bucket = buckets.older[bucket]
    graph.lengths[a].flat[b], graph.slots[a].flat[b] = length, slot


@inline
def _to_centers(tiles: Array, row: int, graph: Graph, t: int) -> Vector:
    """Squared distances over its observed cells from one row to a tile of centres."""
    squares = wide_zeros()
    for j in range(tiles.shape[1]):
        value = np.float64(tiles[row // LANES, j, row % LANES])
        if value == value:
            offset = load(graph.center_tiles, (t, j), squares) - value
            squares = multiply_add(offset, offset, squares)
    return squares


@inline
def _radius(buckets: Buckets, a: int) -> float:
    """How far the farthest share of cluster `a` is from its centre."""
    negated, bucket = wide_zeros(), buckets.newest[a]
    while bucket != NONE:
        first, last = tiles_of(buckets, bucket)
        for t in range(first, last):
            negated = minimum(negated, 0.0 - load(buckets.costs, t, negated))
        bucket = buckets.older[bucket]
    return np.sqrt(-lowest(negated))  # type: ignore[no-any-return]


@step
def bound_edges(buckets: Buckets, graph: Graph, prices: Array, complete: bool) -> None:
    """Bound every length by the triangle inequality, which holds if no cell is missing.

    Prices already imply a bound. An edge for which this one is no better is measured at once.
    """
    for bucket in range(len(graph.floors)):
        for t in range(len(prices)):
            store(graph.floors, (bucket, t), wide_zeros() - np.inf)
    for a in range(len(graph.centers)):
        reach = 2 * _radius(buckets, a) if complete else np.inf
        for t in range(len(prices)):
            apart = sqrt(_to_centers(graph.center_tiles, a, graph, t))
            bound = apart * (apart - reach)
            store(graph.lengths, (a, t), bound)
            store(graph.slots, (a, t), zeros(graph.slots) | UNKNOWN)
            useful = bits(bound + load(prices, t, bound) > prices.flat[a])
            for b in range(t * LANES, min((t + 1) * LANES, len(graph.centers))):
                if not useful >> b % LANES & 1 and b != a:
                    measure_edge(buckets, graph, a, b)


@inline
def note_arrival(buckets: Buckets, graph: Graph, slot: int) -> None:
    """Give a new share its cost, and shorten the edges on which it is now the cheapest."""
    a = owner_of(buckets, slot)
    cost = lane_of(_to_centers(buckets.tiles, slot, graph, a // LANES), a % LANES)
    buckets.costs.flat[slot] = cost
    for t in range(len(graph.center_tiles)):
        length = _to_centers(buckets.tiles, slot, graph, t) - cost
        before = load(graph.lengths, (a, t), length)
        store(graph.lengths, (a, t), minimum(before, length))
        slots = load(graph.slots, (a, t), zeros(graph.slots))
        store(graph.slots, (a, t), where(length < before, slot, slots))
        if len(graph.floors):
            at = slot >> buckets.shift, t
            store(graph.floors, at, minimum(load(graph.floors, at, length), length))


@inline
def note_departure(buckets: Buckets, graph: Graph, slot: int) -> None:
    """The lengths that a share gave remain as bounds."""
    a = owner_of(buckets, slot)
    for t in range(len(graph.center_tiles)):
        slots = load(graph.slots, (a, t), zeros(graph.slots))
        store(graph.slots, (a, t), where(slots == slot, UNKNOWN, slots))
