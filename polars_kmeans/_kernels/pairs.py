"""Sums of unsquared distances between rows."""

from typing import NamedTuple

from .compiler import Array, inline, kernel
from .nearest import distance_to_one
from .vector import Vector, bits, load, minimum, multiply_add, sqrt, store, total, where, zeros

# Below this share of the squared lengths, the shortcut would keep fewer than ten digits.
_CANCELLED = 1e-5
RUN = 64


class Others(NamedTuple):
    """The rows to measure to, in Float64."""

    points: Array
    halves: Array  # half of each one's squared length
    weights: Array


@inline
def _to_two(tiles: Array, t: int, half: Vector, others: Others, i: int) -> tuple[Vector, Vector]:
    """Squared distances to points `i` and `i + 1`: by dot products, unless those cancel."""
    points, halves, _ = others
    first = second = zeros(tiles)
    for j in range(tiles.shape[1]):
        x = load(tiles, (t, j), half)
        first = multiply_add(x, points[i, j], first)
        second = multiply_add(x, points[i + 1, j], second)
    first, second = half + halves[i] - first, half + halves[i + 1] - second
    if bits(minimum(first, second) <= half * _CANCELLED):
        return distance_to_one(tiles, t, points, i), distance_to_one(tiles, t, points, i + 1)
    return first + first, second + second


@inline
def _add(
    summed: Vector, squared: Vector, weight: Vector, others: Others, i: int, by_lane: Array
) -> Vector:
    distance = sqrt(squared)
    if len(by_lane):
        store(by_lane, i, multiply_add(distance, weight, load(by_lane, i, distance)))
    return multiply_add(distance, others.weights[i], summed)


@kernel
def sum_by_cell(
    tiles: Array,
    halves: Array,
    weights: Array,
    others: Others,
    edges: Array,
    sums: Array,
    by_lane: Array,
    mirrored: Array,
) -> None:
    """Add to `sums[cell, t]` the weighted distances from tile `t` to the points of each cell.

    Cell `c` is the points from `edges[c]` to `edges[c + 1]`. If `by_lane` has room for `RUN` zeroed
    vectors, `mirrored[i]` gets the weighted distances from point `i` to all the tiles' rows.
    """
    zero, run = zeros(tiles), min(2 * (1024 // tiles.shape[1] + 4), RUN)  # stays in the cache
    for cell in range(len(edges) - 1):
        for first in range(edges[cell], edges[cell + 1], run):
            last = min(first + run, edges[cell + 1])
            some = Others(
                others.points[first:last], others.halves[first:last], others.weights[first:last]
            )
            for t in range(len(tiles)):
                half, weight = load(halves, t, zero), load(weights, t, zero)
                summed = load(sums, (cell, t), zero)
                for pair in range((last - first) >> 1):
                    a, b = _to_two(tiles, t, half, some, 2 * pair)
                    summed = _add(summed, a, weight, some, 2 * pair, by_lane)
                    summed = _add(summed, b, weight, some, 2 * pair + 1, by_lane)
                for odd in range((last - first) & ~1, last - first):
                    summed = _add(
                        summed,
                        distance_to_one(tiles, t, some.points, odd),
                        weight,
                        some,
                        odd,
                        by_lane,
                    )
                store(sums, (cell, t), summed)
            for i in range(min(last - first, len(by_lane))):
                mirrored[first + i] = total(load(by_lane, i, zero))
                store(by_lane, i, zero)


@kernel
def sum_within(
    tiles: Array,
    points: Array,
    weights: Array,
    labels: Array,
    near: Array,
    sums: Array,
    sizes: Array,
) -> None:
    """Add to `sums[f, c]` the weighted distances of all pairs in cluster `c` of labelling `f`.

    `sizes[f, c]` gets the cluster's weight.
    """
    zero, lanes = zeros(tiles), tiles.shape[2]
    for i in range(len(points)):
        home, lane = divmod(i, lanes)
        for t in range(home + 1):
            # Pairs within a tile come up twice.
            weight = load(weights, t, zero) * (weights[home, lane] * (0.5 if t == home else 1.0))
            store(near, t, sqrt(distance_to_one(tiles, t, points, i)) * weight)
        for f in range(len(labels)):
            summed, own = zero, labels[f, home, lane]
            for t in range(home + 1):
                summed += where(load(labels, (f, t), zero) == own, load(near, t, zero), zero)
            sums[f, own] += total(summed)
            sizes[f, own] += weights[home, lane]
