"""Lloyd's algorithm under size limits, whose assign step is a min-cost flow.

Successive shortest paths move mass from clusters with too much to those with too little. The
prices are the flow's potentials: every share stays in a cluster where its squared distance plus the
price is least, so once the limits hold the assignment is the best that they allow. Each cluster
aims at a quota within its limits, and a slack node trades quota between clusters at no cost.
"""

from typing import NamedTuple

import numpy as np

from .buckets import (
    NONE,
    UNKNOWN,
    Buckets,
    Graph,
    add_share,
    bound_edges,
    clear,
    costs_of,
    measure_edge,
    note_arrival,
    note_departure,
    offsets,
    sibling_in,
    tiles_of,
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

_EPSILON = 1e-12  # a part of a share or a quota this small is rounding


class Flow(NamedTuple):
    """The clusters and, after them, the slack node."""

    least: Array
    most: Array
    quotas: Array
    excess: Array  # the mass held, less the quota
    prices: Array  # in tiles, padded with infinity
    stop: Array  # a flag that another thread raises on Ctrl-C


class Dijkstra(NamedTuple):
    """Room for Dijkstra's search."""

    potentials: Array  # the prices, but infinite for a node already reached
    frontier: Array  # the shortest way to each other node so far,
    before: Array  # and the node that it comes from
    reached: Array  # the nodes in order of distance,
    distances: Array  # and those distances


@inline
def _relax(graph: Graph, paths: Dijkstra, a: int, length: float, price: float) -> None:
    wide = wide_zeros()
    for t in range(len(paths.potentials)):
        way = load(graph.lengths, (a, t), wide) + load(paths.potentials, t, wide) + (length - price)
        way, known = maximum(way, wide + length), load(paths.frontier, t, wide)
        store(paths.frontier, t, minimum(known, way))
        store(paths.before, t, where(way < known, a, load(paths.before, t, wide)))


@inline
def _closest(paths: Dijkstra) -> tuple[int, float]:
    least, tile = wide_zeros() + np.inf, wide_zeros()
    for t in range(len(paths.frontier)):
        way = load(paths.frontier, t, least)
        least, tile = minimum(least, way), where(way < least, t, tile)
    length = lowest(least)
    lane = first_lane(bits(least == length))
    return int(lane_of(tile, lane)) * LANES + lane, length


@inline
def _reroute(graph: Graph, prices: Array, paths: Dijkstra, count: int, b: int) -> None:
    """Find the shortest way to `b` again, after an edge to it has grown."""
    paths.frontier.flat[b] = np.inf
    for i in range(count):
        a, length = paths.reached[i], paths.distances[i]
        way = max(graph.lengths[a].flat[b] + prices.flat[b] + (length - prices.flat[a]), length)
        if way < paths.frontier.flat[b]:
            paths.frontier.flat[b], paths.before.flat[b] = way, a


@inline
def shortest_paths(
    buckets: Buckets, graph: Graph, flow: Flow, paths: Dijkstra, a: int, short: float, limit: float
) -> int:
    """Dijkstra's search, up to a length or to a node whose excess is below `short`.

    Returns how many nodes it reached.
    """
    for t in range(len(flow.prices)):
        store(paths.potentials, t, load(flow.prices, t, wide_zeros()))
        store(paths.frontier, t, wide_zeros() + np.inf)
    count, length = 0, 0.0
    while length < limit:
        paths.reached[count], paths.distances[count], count = a, length, count + 1
        if flow.excess[a] < short:
            break
        paths.potentials.flat[a] = paths.frontier.flat[a] = np.inf
        _relax(graph, paths, a, length, flow.prices.flat[a])
        a, length = _closest(paths)
        while length < limit and graph.slots[int(paths.before.flat[a])].flat[a] == UNKNOWN:
            measure_edge(buckets, graph, int(paths.before.flat[a]), a)
            _reroute(graph, flow.prices, paths, count, a)
            a, length = _closest(paths)
    return count


@inline
def open_slack(graph: Graph, flow: Flow, c: int, buying: bool, selling: bool) -> None:
    """Set the edges between a cluster and the slack node."""
    slack = len(flow.quotas)
    graph.lengths[c].flat[slack] = 0.0 if buying else np.inf
    graph.lengths[slack].flat[c] = 0.0 if selling else np.inf
    graph.slots[c].flat[slack] = graph.slots[slack].flat[c] = NONE


@inline
def set_quota(graph: Graph, flow: Flow, c: int, quota: float) -> None:
    change, epsilon = quota - flow.quotas[c], _EPSILON * quota
    flow.quotas[c] = quota
    flow.excess[c] -= change
    flow.excess[len(flow.quotas)] += change
    open_slack(graph, flow, c, quota < flow.most[c] - epsilon, quota > flow.least[c] + epsilon)


@inline
def _capacity(buckets: Buckets, graph: Graph, flow: Flow, a: int, b: int) -> float:
    if a == len(flow.quotas):
        return float(flow.quotas[b] - flow.least[b])
    if b == len(flow.quotas):
        return float(flow.most[a] - flow.quotas[a])
    return float(buckets.amounts.flat[graph.slots[a].flat[b]])


@inline
def _move(buckets: Buckets, graph: Graph, flow: Flow, a: int, b: int, amount: float) -> bool:
    """Move some of the cheapest share on an edge. Returns whether there was room."""
    slot = signed(graph.slots[a].flat[b])
    whole = amount >= buckets.amounts.flat[slot] * (1 - _EPSILON)
    amount = buckets.amounts.flat[slot] if whole else amount
    sibling = sibling_in(buckets, slot, b)
    if sibling == NONE:
        sibling = add_share(buckets, b, buckets.tiles, slot)
        if sibling == NONE:
            return False
        buckets.points.flat[sibling] = buckets.points.flat[slot]
        buckets.unit_weights.flat[sibling] = buckets.unit_weights.flat[slot]
        buckets.siblings.flat[sibling], buckets.siblings.flat[slot] = (
            buckets.siblings.flat[slot],
            sibling,
        )
        note_arrival(buckets, graph, sibling)
    buckets.amounts.flat[sibling] += amount
    buckets.amounts.flat[slot] -= amount
    flow.excess[a] -= amount
    flow.excess[b] += amount
    if whole:
        note_departure(buckets, graph, slot)
        vacate(buckets, slot)
    return True


@inline
def _skip_relays(buckets: Buckets, graph: Graph, paths: Dijkstra, source: int, b: int) -> None:
    """Where a path hands one point on through a cluster, let it go straight, which costs the same.

    Otherwise that cluster's share of it, however small, would limit each of endless rounds.
    """
    while int(paths.before.flat[b]) != source:
        a = int(paths.before.flat[b])
        z = int(paths.before.flat[a])
        into, out = signed(graph.slots[z].flat[a]), signed(graph.slots[a].flat[b])
        if min(into, out) != NONE and buckets.points.flat[into] == buckets.points.flat[out]:
            paths.before.flat[b], graph.slots[z].flat[b] = z, into
        else:
            b = a


@inline
def _augment(buckets: Buckets, graph: Graph, flow: Flow, paths: Dijkstra, count: int) -> bool:
    """Raise the prices to make the path just found free, and send all that it can carry."""
    source, end, slack = paths.reached[0], paths.reached[count - 1], len(flow.quotas)
    for i in range(count):
        flow.prices.flat[paths.reached[i]] += paths.distances[count - 1] - paths.distances[i]
    _skip_relays(buckets, graph, paths, source, end)
    amount, b = min(flow.excess[source], -flow.excess[end]), end
    while b != source:
        a = int(paths.before.flat[b])
        amount, b = min(amount, _capacity(buckets, graph, flow, a, b)), a
    b = end
    while b != source:
        a = int(paths.before.flat[b])
        if slack in (a, b):
            c = min(a, b)
            set_quota(graph, flow, c, flow.quotas[c] + (amount if c == a else -amount))
        elif not _move(buckets, graph, flow, a, b, amount):
            return False
        b = a
    return True


@step
def balance(buckets: Buckets, graph: Graph, flow: Flow, paths: Dijkstra, mean_size: float) -> bool:
    """Bring every cluster to its quota. Returns whether there was room."""
    epsilon, busy = 10 * _EPSILON * mean_size, True
    while busy and not flow.stop[0]:
        busy = False
        for source in range(len(flow.excess)):
            if flow.excess[source] > epsilon and not flow.stop[0]:
                count = shortest_paths(buckets, graph, flow, paths, source, -epsilon, np.inf)
                if flow.excess[paths.reached[count - 1]] < -epsilon:
                    if not _augment(buckets, graph, flow, paths, count):
                        return False
                    busy = True
    for node in range(len(flow.excess)):  # the slack node comes last, and ends at a price of 0
        flow.prices.flat[node] -= flow.prices.flat[len(flow.quotas)]
    return True


__all__ = ["Buckets", "Graph"]

NO_ROOM = -1

# While gains shrink slowly, centres are on a long slope, and go this much farther than the means.
_STRIDE, _SLOWLY = 0.7, 0.5


class Supplies(NamedTuple):
    tiles: Array
    masses: Array
    unit_weights: Array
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


@step
def _fill_buckets(
    points: Supplies, buckets: Buckets, centers: Array, flow: Flow, found: Array
) -> None:
    """Put each point in its cheapest cluster, and add its mass to that one's excess."""
    clear(buckets)
    for t in range(len(points.tiles)):
        _cheapest(points.tiles, t, centers, flow.prices, found)
        for point in range(t * LANES, min((t + 1) * LANES, len(points.masses))):
            c = int(found[0, point % LANES])
            slot = add_share(buckets, c, points.tiles, point)
            buckets.points.flat[slot], buckets.costs.flat[slot] = point, found[1, point % LANES]
            buckets.amounts.flat[slot] = points.masses[point]
            buckets.unit_weights.flat[slot] = points.unit_weights[point]
            flow.excess[c] += points.masses[point]
        if flow.stop[0]:
            return


@step
def _assign(
    points: Supplies, buckets: Buckets, graph: Graph, flow: Flow, paths: Dijkstra, found: Array
) -> bool:
    """The best assignment to the present centres, starting from the present prices."""
    k, mass = len(graph.centers), 0.0
    for c in range(k):
        flow.excess[c] = flow.quotas[c] = 0.0
        for j in range(graph.centers.shape[1]):
            graph.center_tiles[c // LANES, j, c % LANES] = graph.centers[c, j]
    _fill_buckets(points, buckets, graph.centers, flow, found)
    bound_edges(buckets, graph, flow.prices, points.complete)
    for c in range(k):
        mass += flow.excess[c]
    flow.excess[k] = -mass
    for c in range(k):  # only a full cluster charges, and only one at its minimum pays
        price = flow.prices.flat[c]
        wanted = np.inf if price > 0 else -np.inf if price < 0 else flow.excess[c]
        set_quota(graph, flow, c, min(max(wanted, flow.least[c]), flow.most[c]))
    return balance(buckets, graph, flow, paths, mass / k)


@inline
def _column_sums(buckets: Buckets, centers: Array, c: int, j: int) -> tuple[float, float, float]:
    """The weight of a cluster's observed cells in a column, their offsets and their squares."""
    weights = sums = squares = wide_zeros()
    bucket = buckets.newest[c]
    while bucket != NONE:
        first, last = tiles_of(buckets, bucket)
        for t in range(first, last):
            weight = load(buckets.amounts, t, sums) * load(buckets.unit_weights, t, sums)
            value, offset = (
                load(buckets.tiles, (t, j), sums),
                offsets(buckets.tiles, t, j, centers[c, j]),
            )
            weights += where(value == value, weight, 0.0)
            sums += weight * offset
            squares = multiply_add(weight * offset, offset, squares)
        bucket = buckets.older[bucket]
    return total(weights), total(sums), total(squares)


@inline
def _normalize(centers: Array, c: int, otherwise: Array) -> None:
    squares = 0.0
    for j in range(centers.shape[1]):
        squares += np.float64(centers[c, j]) ** 2
    for j in range(centers.shape[1]):
        centers[c, j] = centers[c, j] / np.sqrt(squares) if squares > 0 else otherwise[c, j]


@kernel
def average(buckets: Buckets, centers: Array, spherical: bool, means: Array) -> tuple[float, float]:
    """Write each cluster's mean. Returns the WCSS, and about what moving there would gain."""
    wcss = gain = 0.0
    for c in range(len(centers)):
        heaviest = 0.0
        for j in range(centers.shape[1]):
            weight, offset, squares = _column_sums(buckets, centers, c, j)
            means[c, j] = centers[c, j] + (offset / weight if weight > 0 else 0.0)
            wcss, heaviest = wcss + squares, max(heaviest, weight)
        if spherical:
            _normalize(means, c, centers)
        for j in range(centers.shape[1]):
            gain += heaviest * (np.float64(means[c, j]) - centers[c, j]) ** 2
    return wcss, gain


class Stopping(NamedTuple):
    max_iter: int
    tol: float
    rival: float  # a WCSS that the run should give up on if it plainly cannot reach
    means: Array  # room for the means,
    found: Array  # and for one tile's labels and costs


@kernel
def descend(
    points: Supplies, buckets: Buckets, graph: Graph, flow: Flow, paths: Dijkstra, plan: Stopping
) -> tuple[float, int]:
    """Assign and update until the centres settle, and end on an assign step.

    Returns the WCSS, and the updates made: one over the limit if cut short, or else NO_ROOM.
    """
    # Outliers move without weight, and could keep a run going: it ends when the WCSS rises.
    centers, means, before, last_gain = graph.centers, plan.means, np.inf, np.inf
    for iteration in range(plan.max_iter + 1):
        if not _assign(points, buckets, graph, flow, paths, plan.found):
            return before, NO_ROOM
        wcss, gain = average(buckets, centers, points.spherical, means)
        hopeless = wcss - HOPELESS * gain > plan.rival
        if settled(gain, wcss, plan.tol) or wcss >= before or hopeless or flow.stop[0]:
            return wcss, iteration
        stride = _STRIDE if gain > _SLOWLY * last_gain else 0.0
        before, last_gain = wcss, gain
        if iteration == plan.max_iter:  # the centres stay those that the points were assigned to
            break
        for c in range(len(centers)):
            for j in range(centers.shape[1]):
                centers[c, j] = means[c, j] + stride * (means[c, j] - centers[c, j])
            if points.spherical:
                _normalize(centers, c, means)
    return before, plan.max_iter + 1


@kernel
def resize(buckets: Buckets, graph: Graph, slots: Array, amounts: Array) -> None:
    """Give some shares new amounts."""
    for i in range(len(slots)):
        buckets.amounts.flat[slots[i]] = amounts[i]
        if amounts[i] == 0:
            note_departure(buckets, graph, slots[i])
            vacate(buckets, slots[i])


@kernel
def ease(
    buckets: Buckets, graph: Graph, flow: Flow, paths: Dijkstra, reach: float, prices: Array
) -> None:
    """Write prices under which no share is on a boundary, unless all valid prices put it there.

    The distances from any one cluster, capped at `reach`, are a valid change of prices, and it
    frees the shares on the edges into that cluster. The mean of these k changes frees them all.
    """
    k = len(prices)
    for c in range(k):
        prices[c] = flow.prices.flat[c]
        open_slack(graph, flow, c, False, False)
    for source in range(k):
        count = shortest_paths(buckets, graph, flow, paths, source, -np.inf, reach)
        for i in range(1, count):
            prices[paths.reached[i]] += (reach - paths.distances[i]) / k
        if flow.stop[0]:
            return
