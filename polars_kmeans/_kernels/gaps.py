"""Lloyd's steps for rows with missing cells, on the cells that they have.

`observed` is shaped like the tiles, and is 1 for a cell that has a value. `absent[c, j]` is the
weight of the rows in cluster `c` that lack column `j`.
"""

import numpy as np

from .compiler import Array, inline, kernel, unsigned
from .lloyd import UNASSIGNED
from .nearest import closer
from .vector import (
    Vector,
    bits,
    first_lane,
    gather,
    lane_of,
    load,
    multiply_add,
    store,
    where,
    wide_zeros,
    zeros,
)


@inline
def _distance(tiles: Array, observed: Array, t: int, centers: Array, c: int) -> Vector:
    """For a complete row, the very bits of `nearest.distance_to_one`."""
    squares = zeros(tiles)
    for j in range(tiles.shape[1]):
        gap = load(tiles, (t, j), squares) - centers[c, j]
        if len(observed):
            gap = gap * load(observed, (t, j), squares)
        squares = multiply_add(gap, gap, squares)
    return squares


@kernel
def label(
    tiles: Array, observed: Array, spans: Array, centers: Array, prices: Array, labels: Array
) -> None:
    """The centre with the least squared distance plus price. `observed` may be empty, for all."""
    wide = wide_zeros()
    for s in range(len(spans)):
        for t in range(spans[s, 0], spans[s, 1]):
            best = wide + np.inf, wide
            for c in range(centers.shape[1]):
                cost = wide + prices[s, c] + _distance(tiles, observed, t, centers[s], c)
                best = closer(best, cost, c)
            store(labels, t, best[1])


@kernel
def to_all(tiles: Array, observed: Array, spans: Array, centers: Array, distances: Array) -> None:
    """The squared distance from each row to every centre of its span, in tiles."""
    for s in range(len(spans)):
        for t in range(spans[s, 0], spans[s, 1]):
            for c in range(centers.shape[1]):
                store(distances, (t, c), _distance(tiles, observed, t, centers[s], c))


@inline
def _tally(
    tiles: Array, observed: Array, t: int, lane: int, weight: float, totals: Array, absent: Array
) -> None:
    d = tiles.shape[1]
    for j in range(d):
        totals[j] += weight * tiles[t, j, lane] * observed[t, j, lane]
        absent[j] += weight * (1 - observed[t, j, lane])
    totals[d] += weight
    totals[d + 1] += np.copysign(1.0, weight)


@kernel
def relabel(
    tiles: Array,
    observed: Array,
    weights: Array,
    new: Array,
    labels: Array,
    totals: Array,
    absent: Array,
) -> None:
    """As `lloyd.relabel`, for every tile."""
    for t in range(len(tiles)):
        now = load(new, t, zeros(new))
        changed = bits(now != load(labels, t, now)) & bits(load(weights, t, wide_zeros()) > 0)
        while changed:
            lane = first_lane(changed)
            changed &= changed - 1
            weight, old, c = weights[t, lane], labels[t, lane], unsigned(lane_of(now, lane))
            if old != UNASSIGNED:
                _tally(tiles, observed, t, lane, -weight, totals[old], absent[old])
            _tally(tiles, observed, t, lane, weight, totals[c], absent[c])
        store(labels, t, now)


@kernel
def complete(tiles: Array, observed: Array, centers: Array, labels: Array, filled: Array) -> None:
    """Copy the tiles, with each missing cell taken from the row's own centre."""
    for t in range(len(tiles)):
        own = load(labels, t, zeros(labels))
        for j in range(tiles.shape[1]):
            x = load(tiles, (t, j), zeros(tiles))
            store(filled, (t, j), where(load(observed, (t, j), x) > 0, x, gather(centers, own, j)))
