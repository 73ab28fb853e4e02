"""Successive shortest paths: move mass from clusters with too much to those with too little.

Every piece stays in a cluster where its squared distance plus the price is least, so once the
limits hold the assignment is the best that they allow. Each cluster aims at a quota within its
limits, and one more node, the market, trades quota between clusters at no cost.
"""

from typing import NamedTuple

import numpy as np

from .compiler import Array, inline, signed, step
from .edges import UNKNOWN, Graph, measure_gap, note_arrival, note_departure
from .shelves import NONE, Shelves, shelve, twin_in, vacate
from .vector import (
    LANES,
    bits,
    first_lane,
    lane_of,
    load,
    lowest,
    maximum,
    minimum,
    store,
    where,
    wide_zeros,
)

_CRUMB = 1e-12  # a share of a piece or a quota this small is rounding


class Flow(NamedTuple):
    """The clusters and, after them, the market."""

    least: Array
    most: Array
    quotas: Array
    excess: Array  # the mass held, less the quota
    prices: Array  # in tiles, padded with infinity
    stop: Array  # a flag that another thread raises on Ctrl-C


class Trail(NamedTuple):
    """Room for Dijkstra's search."""

    tolls: Array  # the prices, but infinite for a node already reached
    frontier: Array  # the shortest way to each other node so far,
    before: Array  # and the node that it comes from
    reached: Array  # the nodes in order of distance,
    lengths: Array  # and those distances


@inline
def _relax(graph: Graph, trail: Trail, a: int, length: float, price: float) -> None:
    wide = wide_zeros()
    for t in range(len(trail.tolls)):
        way = load(graph.gaps, (a, t), wide) + load(trail.tolls, t, wide) + (length - price)
        way, known = maximum(way, wide + length), load(trail.frontier, t, wide)
        store(trail.frontier, t, minimum(known, way))
        store(trail.before, t, where(way < known, a, load(trail.before, t, wide)))


@inline
def _closest(trail: Trail) -> tuple[int, float]:
    least, tile = wide_zeros() + np.inf, wide_zeros()
    for t in range(len(trail.frontier)):
        way = load(trail.frontier, t, least)
        least, tile = minimum(least, way), where(way < least, t, tile)
    length = lowest(least)
    lane = first_lane(bits(least == length))
    return int(lane_of(tile, lane)) * LANES + lane, length


@inline
def _reroute(graph: Graph, prices: Array, trail: Trail, count: int, b: int) -> None:
    """Find the shortest way to `b` again, after an edge to it has grown."""
    trail.frontier.flat[b] = np.inf
    for i in range(count):
        a, length = trail.reached[i], trail.lengths[i]
        way = max(graph.gaps[a].flat[b] + prices.flat[b] + (length - prices.flat[a]), length)
        if way < trail.frontier.flat[b]:
            trail.frontier.flat[b], trail.before.flat[b] = way, a


@inline
def explore(
    shelves: Shelves, graph: Graph, flow: Flow, trail: Trail, a: int, short: float, limit: float
) -> int:
    """Dijkstra's search, up to a length or to a node whose excess is below `short`.

    Returns how many nodes it reached.
    """
    for t in range(len(flow.prices)):
        store(trail.tolls, t, load(flow.prices, t, wide_zeros()))
        store(trail.frontier, t, wide_zeros() + np.inf)
    count, length = 0, 0.0
    while length < limit:
        trail.reached[count], trail.lengths[count], count = a, length, count + 1
        if flow.excess[a] < short:
            break
        trail.tolls.flat[a] = trail.frontier.flat[a] = np.inf
        _relax(graph, trail, a, length, flow.prices.flat[a])
        a, length = _closest(trail)
        while length < limit and graph.slots[int(trail.before.flat[a])].flat[a] == UNKNOWN:
            measure_gap(shelves, graph, int(trail.before.flat[a]), a)
            _reroute(graph, flow.prices, trail, count, a)
            a, length = _closest(trail)
    return count


@inline
def open_market(graph: Graph, flow: Flow, c: int, buying: bool, selling: bool) -> None:
    """Set the edges between a cluster and the market."""
    market = len(flow.quotas)
    graph.gaps[c].flat[market] = 0.0 if buying else np.inf
    graph.gaps[market].flat[c] = 0.0 if selling else np.inf
    graph.slots[c].flat[market] = graph.slots[market].flat[c] = NONE


@inline
def set_quota(graph: Graph, flow: Flow, c: int, quota: float) -> None:
    change, crumb = quota - flow.quotas[c], _CRUMB * quota
    flow.quotas[c] = quota
    flow.excess[c] -= change
    flow.excess[len(flow.quotas)] += change
    open_market(graph, flow, c, quota < flow.most[c] - crumb, quota > flow.least[c] + crumb)


@inline
def _capacity(shelves: Shelves, graph: Graph, flow: Flow, a: int, b: int) -> float:
    if a == len(flow.quotas):
        return float(flow.quotas[b] - flow.least[b])
    if b == len(flow.quotas):
        return float(flow.most[a] - flow.quotas[a])
    return float(shelves.amounts.flat[graph.slots[a].flat[b]])


@inline
def _move(shelves: Shelves, graph: Graph, flow: Flow, a: int, b: int, amount: float) -> bool:
    """Move some of the cheapest piece on an edge. Returns whether there was room."""
    slot = signed(graph.slots[a].flat[b])
    whole = amount >= shelves.amounts.flat[slot] * (1 - _CRUMB)
    amount = shelves.amounts.flat[slot] if whole else amount
    twin = twin_in(shelves, slot, b)
    if twin == NONE:
        twin = shelve(shelves, b, shelves.tiles, slot)
        if twin == NONE:
            return False
        shelves.points.flat[twin] = shelves.points.flat[slot]
        shelves.pulls.flat[twin] = shelves.pulls.flat[slot]
        shelves.twins.flat[twin], shelves.twins.flat[slot] = shelves.twins.flat[slot], twin
        note_arrival(shelves, graph, twin)
    shelves.amounts.flat[twin] += amount
    shelves.amounts.flat[slot] -= amount
    flow.excess[a] -= amount
    flow.excess[b] += amount
    if whole:
        note_departure(shelves, graph, slot)
        vacate(shelves, slot)
    return True


@inline
def _skip_relays(shelves: Shelves, graph: Graph, trail: Trail, source: int, b: int) -> None:
    """Where a path hands one point on through a cluster, let it go straight, which costs the same.

    Otherwise that cluster's piece of it, however small, would limit each of endless rounds.
    """
    while int(trail.before.flat[b]) != source:
        a = int(trail.before.flat[b])
        z = int(trail.before.flat[a])
        into, out = signed(graph.slots[z].flat[a]), signed(graph.slots[a].flat[b])
        if min(into, out) != NONE and shelves.points.flat[into] == shelves.points.flat[out]:
            trail.before.flat[b], graph.slots[z].flat[b] = z, into
        else:
            b = a


@inline
def _augment(shelves: Shelves, graph: Graph, flow: Flow, trail: Trail, count: int) -> bool:
    """Raise the prices to make the path just found free, and send all that it can carry."""
    source, end, market = trail.reached[0], trail.reached[count - 1], len(flow.quotas)
    for i in range(count):
        flow.prices.flat[trail.reached[i]] += trail.lengths[count - 1] - trail.lengths[i]
    _skip_relays(shelves, graph, trail, source, end)
    amount, b = min(flow.excess[source], -flow.excess[end]), end
    while b != source:
        a = int(trail.before.flat[b])
        amount, b = min(amount, _capacity(shelves, graph, flow, a, b)), a
    b = end
    while b != source:
        a = int(trail.before.flat[b])
        if market in (a, b):
            c = min(a, b)
            set_quota(graph, flow, c, flow.quotas[c] + (amount if c == a else -amount))
        elif not _move(shelves, graph, flow, a, b, amount):
            return False
        b = a
    return True


@step
def balance(shelves: Shelves, graph: Graph, flow: Flow, trail: Trail, mean_size: float) -> bool:
    """Bring every cluster to its quota. Returns whether there was room."""
    crumb, busy = 10 * _CRUMB * mean_size, True
    while busy and not flow.stop[0]:
        busy = False
        for source in range(len(flow.excess)):
            if flow.excess[source] > crumb and not flow.stop[0]:
                count = explore(shelves, graph, flow, trail, source, -crumb, np.inf)
                if flow.excess[trail.reached[count - 1]] < -crumb:
                    if not _augment(shelves, graph, flow, trail, count):
                        return False
                    busy = True
    for node in range(len(flow.excess)):  # the market comes last, and ends at a price of 0
        flow.prices.flat[node] -= flow.prices.flat[len(flow.quotas)]
    return True
