"""Lloyd's algorithm under size limits, whose assign step is a transport problem."""

from typing import NamedTuple

import numpy as np

from .compiler import Array, inline, kernel, step
from .descent import HOPELESS
from .edges import Graph, bound_gaps, note_departure
from .lloyd import settled
from .paths import Flow, Trail, balance, explore, open_market, set_quota
from .shelves import NONE, Shelves, clear, costs_of, offsets, shelve, tiles_of, vacate
from .vector import (
    LANES,
    load,
    minimum,
    multiply_add,
    store,
    total,
    where,
    wide_zeros,
)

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
