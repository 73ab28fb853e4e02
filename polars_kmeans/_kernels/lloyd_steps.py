"""The steps of Lloyd's algorithm: assign, update and stop.

`totals[c]` describes cluster `c`: its weighted column sums, then its weight and its row count.
Only a row that changes cluster touches them. Where cells are missing, `absent[c, j]` is the weight
of the rows in cluster `c` that lack column `j`.
"""

import numpy as np

from .compiler import Array, inline, kernel, shared, signed, step, unsigned
from .nearest import copy_row, nearest, row_distance
from .vector import (
    LANES,
    Vector,
    add_at,
    bits,
    first_lane,
    lane_of,
    load,
    multiply_add,
    store,
    total,
    where,
    wide_zeros,
    zeros,
)

WEIGHT, COUNT = -2, -1
UNASSIGNED = -1

# Far below what one moved row gains, and far above the noise of summing in another order.
_ROUNDING = 1e-22


@inline
def tally(tiles: Array, t: int, lane: int, weight: float, totals: Array, c: int) -> None:
    """Add a row to cluster `c`, or with a negative weight take it out."""
    d = tiles.shape[1]
    for j in range(d):
        totals[c, j] += weight * tiles[t, j, lane]
    totals[c, d] += weight
    totals[c, d + 1] += np.copysign(1.0, weight)


@inline
def tally_all(tiles: Array, weights: Array, t: int, new: Vector, totals: Array) -> None:
    """`tally` for a whole tile whose rows have no cluster yet."""
    d, weight = tiles.shape[1], load(weights, t, wide_zeros())
    for j in range(d):
        add_at(totals, new, j, weight * load(tiles, (t, j), weight))
    add_at(totals, new, d, weight)
    add_at(totals, new, d + 1, where(weight > 0, 1.0, wide_zeros()))


@kernel
def add_up(tiles: Array, weights: Array, spans: Array, labels: Array, totals: Array) -> None:
    """`tally` every row, in `totals[s]` for the tiles of span `s`."""
    for s in range(len(spans)):
        for t in range(spans[s, 0], spans[s, 1]):
            tally_all(tiles, weights, t, load(labels, t, zeros(labels)), totals[s])


@inline
def relabel(
    tiles: Array, weights: Array, t: int, new: Vector, labels: Array, totals: Array
) -> None:
    """Give tile `t` new labels, and move the rows that changed between the totals."""
    changed = bits(new != load(labels, t, new))
    if not changed:
        return
    while changed:
        lane = first_lane(changed)
        changed &= changed - 1
        weight, old = weights[t, lane], labels[t, lane]
        if weight > 0:
            if old != UNASSIGNED:
                tally(tiles, t, lane, -weight, totals, unsigned(old))
            tally(tiles, t, lane, weight, totals, unsigned(lane_of(new, lane)))
    store(labels, t, new)


@kernel
def assign(tiles: Array, weights: Array, centers: Array, labels: Array, totals: Array) -> float:
    """Move each row to its nearest centre, and return the WCSS."""
    wcss = wide_zeros()
    for t in range(len(tiles)):
        distance, center = nearest(tiles, t, centers)
        wcss = multiply_add(load(weights, t, wcss), distance, wcss)
        relabel(tiles, weights, t, zeros(labels) | center, labels, totals)
    return total(wcss)  # type: ignore[no-any-return]


@step
def refill(tiles: Array, weights: Array, centers: Array, labels: Array, totals: Array) -> bool:
    """Move each empty cluster's centre to the row farthest from its own. Says if any moved."""
    moved = False
    for c in range(len(centers)):
        if totals[c, COUNT] != 0:
            continue
        farthest, row = 0.0, 0
        for t in range(len(tiles)):
            for lane in range(LANES):
                distance = row_distance(tiles, t, lane, centers, signed(labels[t, lane]))
                if distance > farthest and weights[t, lane] > 0:
                    farthest, row = distance, t * LANES + lane
        if farthest > 0:
            copy_row(tiles, row, centers, c)
            labels[row // LANES, row % LANES], moved = c, True
    return moved


@kernel
def refill_from(tiles: Array, weights: Array, centers: Array, labels: Array, totals: Array) -> bool:
    """`refill` for Python to call. As a kernel itself, it would lengthen every first run."""
    return refill(tiles, weights, centers, labels, totals)


@inline
def mass(totals: Array, c: int, spherical: bool) -> float:
    """What divides a cluster's sums to give its centre: its weight, or on a sphere their length."""
    if not spherical:
        return totals[c, WEIGHT]  # type: ignore[no-any-return]
    squares = 0.0
    for j in range(totals.shape[1] - 2):
        squares += totals[c, j] * totals[c, j]
    return np.sqrt(squares)  # type: ignore[no-any-return]


@step
def update_one(centers: Array, totals: Array, c: int, spherical: bool) -> float:
    """Move centre `c` to the mean of its rows, and return what that takes off the WCSS."""
    if totals[c, COUNT] == 0:
        for j in range(totals.shape[1]):
            totals[c, j] = 0.0  # drop the rounding that departed rows left behind
    divisor = mass(totals, c, spherical)
    if divisor <= 0:
        return 0.0
    moved = 0.0
    for j in range(centers.shape[1]):
        old = np.float64(centers[c, j])
        centers[c, j] = totals[c, j] / divisor
        moved += (centers[c, j] - old) * (centers[c, j] - old)
    return divisor * moved


@kernel
def update(centers: Array, totals: Array, spherical: bool) -> float:
    """Move every centre to the mean of its rows, and return the gain."""
    gain = 0.0
    for c in range(len(centers)):
        gain += update_one(centers, totals, c, spherical)
    return gain


@shared
def settled(gain: float, wcss: float, tol: float) -> bool:
    """The stopping rule. With `tol` 0 it holds once no label changes, as no centre then moves."""
    return gain <= (tol + _ROUNDING) * wcss


@inline
def _tally_observed(
    tiles: Array, observed: Array, t: int, lane: int, weight: float, totals: Array, absent: Array
) -> None:
    d = tiles.shape[1]
    for j in range(d):
        totals[j] += weight * tiles[t, j, lane] * observed[t, j, lane]
        absent[j] += weight * (1 - observed[t, j, lane])
    totals[d] += weight
    totals[d + 1] += np.copysign(1.0, weight)


@kernel
def relabel_observed(
    tiles: Array,
    observed: Array,
    weights: Array,
    new: Array,
    labels: Array,
    totals: Array,
    absent: Array,
) -> None:
    """Give all rows new labels, and move those that changed, with only the cells they have."""
    for t in range(len(tiles)):
        now = load(new, t, zeros(new))
        changed = bits(now != load(labels, t, now)) & bits(load(weights, t, wide_zeros()) > 0)
        while changed:
            lane = first_lane(changed)
            changed &= changed - 1
            weight, old, c = weights[t, lane], labels[t, lane], unsigned(lane_of(now, lane))
            if old != UNASSIGNED:
                _tally_observed(tiles, observed, t, lane, -weight, totals[old], absent[old])
            _tally_observed(tiles, observed, t, lane, weight, totals[c], absent[c])
        store(labels, t, now)
