"""Lloyd's algorithm under size limits, whose assign step is a min-cost flow."""

from typing import NamedTuple

import numpy as np

from .buckets import (
    NONE,
    UNKNOWN,
    Graph,
    Shelves,
    bound_gaps,
    clear,
    costs_of,
    measure_gap,
    note_arrival,
    note_departure,
    offsets,
    shelve,
    tiles_of,
    twin_in,
    vacate,
)
from .compiler import Array, inline, kernel, signed, step
from .lloyd_steps import settled
from .small_fits import HOPELESS
from .vector import (
    LANES,
    bits,
    first_lane,
    lane_of,
    load,
    lowest,
    maximum,
    minimum,
    multiply_add,
    store,
    total,
    where,
    wide_zeros,
)

# Successive shortest paths: move mass from clusters with too much to those with too little.
#
# Every piece stays in a cluster where its squared distance plus the price is least, so once the
# limits hold the assignment is the best that they allow. Each cluster aims at a quota within its
# limits, and one more node, the market, trades quota between clusters at no cost.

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


__all__ = ["NO_ROOM", "Flow", "Graph", "Points", "Shelves", "Trail", "descend", "ease", "resize"]

NO_ROOM = -1

# While gains shrink slowly, centres are on a long slope, and go this much farther than the means.
_STRIDE, _SLOWLY = 0.7, 0.5


class Points(NamedTuple):
    tiles: Array
    masses: Array
    pulls: Array
    complete: bool  # no cell is missing
    spherical: bool


@inline
def _cheapest(tiles: Array, t: int, centers: Array, prices: Array, found: Array) -> None:
    """Write the nearest centre after prices, and the squared distance to it, for one tile."""
    least = wide_zeros() + np.inf
    label = own = wide_zeros()
    for c in range(len(centers)):
        cost = costs_of(tiles, t, centers, c)
        priced = cost + prices.flat[c]
        label, own = where(priced < least, c, label), where(priced < least, cost, own)
        least = minimum(least, priced)
    store(found, 0, label)
    store(found, 1, own)


@kernel
def label(tiles: Array, centers: Array, prices: Array, found: Array) -> None:
    """For each tile, its rows' nearest centres after prices, then their squared distances."""
    for t in range(len(tiles)):
        _cheapest(tiles, t, centers, prices, found[t])


@step
def _stock(points: Points, shelves: Shelves, centers: Array, flow: Flow, found: Array) -> None:
    """Put each point in its cheapest cluster, and add its mass to that one's excess."""
    clear(shelves)
    for t in range(len(points.tiles)):
        _cheapest(points.tiles, t, centers, flow.prices, found)
        for point in range(t * LANES, min((t + 1) * LANES, len(points.masses))):
            c = int(found[0, point % LANES])
            slot = shelve(shelves, c, points.tiles, point)
            shelves.points.flat[slot], shelves.costs.flat[slot] = point, found[1, point % LANES]
            shelves.amounts.flat[slot] = points.masses[point]
            shelves.pulls.flat[slot] = points.pulls[point]
            flow.excess[c] += points.masses[point]
        if flow.stop[0]:
            return


@step
def _assign(
    points: Points, shelves: Shelves, graph: Graph, flow: Flow, trail: Trail, found: Array
) -> bool:
    """The best assignment to the present centres, starting from the present prices."""
    k, mass = len(graph.centers), 0.0
    for c in range(k):
        flow.excess[c] = flow.quotas[c] = 0.0
        for j in range(graph.centers.shape[1]):
            graph.center_tiles[c // LANES, j, c % LANES] = graph.centers[c, j]
    _stock(points, shelves, graph.centers, flow, found)
    bound_gaps(shelves, graph, flow.prices, points.complete)
    for c in range(k):
        mass += flow.excess[c]
    flow.excess[k] = -mass
    for c in range(k):  # only a full cluster charges, and only one at its minimum pays
        price = flow.prices.flat[c]
        wanted = np.inf if price > 0 else -np.inf if price < 0 else flow.excess[c]
        set_quota(graph, flow, c, min(max(wanted, flow.least[c]), flow.most[c]))
    return balance(shelves, graph, flow, trail, mass / k)


@inline
def _column_sums(shelves: Shelves, centers: Array, c: int, j: int) -> tuple[float, float, float]:
    """The weight of a cluster's observed cells in a column, their offsets and their squares."""
    weights = sums = squares = wide_zeros()
    shelf = shelves.newest[c]
    while shelf != NONE:
        first, last = tiles_of(shelves, shelf)
        for t in range(first, last):
            weight = load(shelves.amounts, t, sums) * load(shelves.pulls, t, sums)
            value, gap = (
                load(shelves.tiles, (t, j), sums),
                offsets(shelves.tiles, t, j, centers[c, j]),
            )
            weights += where(value == value, weight, 0.0)
            sums += weight * gap
            squares = multiply_add(weight * gap, gap, squares)
        shelf = shelves.older[shelf]
    return total(weights), total(sums), total(squares)


@inline
def _normalize(centers: Array, c: int, otherwise: Array) -> None:
    squares = 0.0
    for j in range(centers.shape[1]):
        squares += np.float64(centers[c, j]) ** 2
    for j in range(centers.shape[1]):
        centers[c, j] = centers[c, j] / np.sqrt(squares) if squares > 0 else otherwise[c, j]


@kernel
def average(shelves: Shelves, centers: Array, spherical: bool, means: Array) -> tuple[float, float]:
    """Write each cluster's mean. Returns the WCSS, and about what moving there would gain."""
    wcss = gain = 0.0
    for c in range(len(centers)):
        heaviest = 0.0
        for j in range(centers.shape[1]):
            weight, offset, squares = _column_sums(shelves, centers, c, j)
            means[c, j] = centers[c, j] + (offset / weight if weight > 0 else 0.0)
            wcss, heaviest = wcss + squares, max(heaviest, weight)
        if spherical:
            _normalize(means, c, centers)
        for j in range(centers.shape[1]):
            gain += heaviest * (np.float64(means[c, j]) - centers[c, j]) ** 2
    return wcss, gain


class Descent(NamedTuple):
    max_iter: int
    tol: float
    rival: float  # a WCSS that the run should give up on if it plainly cannot reach
    means: Array  # room for the means,
    found: Array  # and for one tile's labels and costs


@kernel
def descend(
    points: Points, shelves: Shelves, graph: Graph, flow: Flow, trail: Trail, plan: Descent
) -> tuple[float, int]:
    """Assign and update until the centres settle, and end on an assign step.

    Returns the WCSS, and the updates made: one over the limit if cut short, or else NO_ROOM.
    """
    # Wild rows move without pulling, and could keep a run going: it ends when the WCSS rises.
    centers, means, before, last_gain = graph.centers, plan.means, np.inf, np.inf
    for iteration in range(plan.max_iter + 1):
        if not _assign(points, shelves, graph, flow, trail, plan.found):
            return before, NO_ROOM
        wcss, gain = average(shelves, centers, points.spherical, means)
        hopeless = wcss - HOPELESS * gain > plan.rival
        if settled(gain, wcss, plan.tol) or wcss >= before or hopeless or flow.stop[0]:
            return wcss, iteration
        stride = _STRIDE * (gain > _SLOWLY * last_gain)
        before, last_gain = wcss, gain
        for c in range(len(centers) * (iteration < plan.max_iter)):
            for j in range(centers.shape[1]):
                centers[c, j] = means[c, j] + stride * (means[c, j] - centers[c, j])
            if points.spherical:
                _normalize(centers, c, means)
    return before, plan.max_iter + 1


@kernel
def resize(shelves: Shelves, graph: Graph, slots: Array, amounts: Array) -> None:
    """Give some pieces new amounts."""
    for i in range(len(slots)):
        shelves.amounts.flat[slots[i]] = amounts[i]
        if amounts[i] == 0:
            note_departure(shelves, graph, slots[i])
            vacate(shelves, slots[i])


@kernel
def ease(
    shelves: Shelves, graph: Graph, flow: Flow, trail: Trail, reach: float, prices: Array
) -> None:
    """Write prices under which no piece is on a boundary, unless all valid prices put it there.

    The distances from any one cluster, capped at `reach`, are a valid change of prices, and it
    frees the pieces on the edges into that cluster. The mean of these k changes frees them all.
    """
    k = len(prices)
    for c in range(k):
        prices[c] = flow.prices.flat[c]
        open_market(graph, flow, c, False, False)
    for source in range(k):
        count = explore(shelves, graph, flow, trail, source, -np.inf, reach)
        for i in range(1, count):
            prices[trail.reached[i]] += (reach - trail.lengths[i]) / k
        if flow.stop[0]:
            return
