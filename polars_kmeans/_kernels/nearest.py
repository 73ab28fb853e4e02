"""Squared distances from a tile's rows, and the nearest centre.

Distances are sums of squared differences, which stay right however far tight clusters lie from
the origin. They define the labels; the prefilters only find the same ones sooner.

Where cells are missing, `observed` is shaped like the tiles, and is 1 for a cell that has a value.
"""

import numpy as np

from .compiler import Array, inline, kernel, step, unsigned
from .tiles import ahead
from .vector import (
    LANES,
    Vector,
    gather,
    load,
    minimum,
    multiply_add,
    store,
    where,
    wide_zeros,
    zeros,
)


@inline
def distance_to_one(tiles: Array, t: int, points: Array, p: int) -> Vector:
    """Squared distances from the rows of tile `t` to `points[p]`."""
    squares = zeros(tiles)
    for j in range(tiles.shape[1]):
        offset = load(tiles, (t, j), squares) - points[p, j]
        squares = multiply_add(offset, offset, squares)
    return squares


@inline
def distance_to_two(tiles: Array, t: int, points: Array, p: int, q: int) -> tuple[Vector, Vector]:
    """Squared distances to two points, in little more time than to one: neither sum waits."""
    to_p = to_q = zeros(tiles)
    for j in range(tiles.shape[1]):
        x = load(tiles, (t, j), to_p)
        from_p, from_q = x - points[p, j], x - points[q, j]
        to_p, to_q = multiply_add(from_p, from_p, to_p), multiply_add(from_q, from_q, to_q)
    return to_p, to_q


@inline
def closer(best: tuple[Vector, Vector], distance: Vector, center: int) -> tuple[Vector, Vector]:
    """Update a (distance, label) pair. Of equally near centres the first offered wins."""
    return minimum(best[0], distance), where(distance < best[0], center, best[1])


@inline
def nearest(tiles: Array, t: int, centers: Array) -> tuple[Vector, Vector]:
    """The squared distance to the nearest centre, and its number, for the rows of tile `t`."""
    best = zeros(tiles) + np.inf, zeros(tiles)
    for pair in range((len(centers) + 1) >> 1):
        p, q = 2 * pair, min(2 * pair + 1, len(centers) - 1)
        to_p, to_q = distance_to_two(tiles, t, centers, p, q)
        best = closer(closer(best, to_p, p), to_q, q)
    return best


@kernel
def label(tiles: Array, spans: Array, centers: Array, ks: Array, labels: Array) -> None:
    """Label the tiles of each span `s` by the first `ks[s]` of `centers[s]`."""
    for s in range(len(spans)):
        own_centers = centers[s][: ks[s]]
        for t in range(spans[s, 0], spans[s, 1]):
            store(labels, t, nearest(tiles, t, own_centers)[1])


@step
def copy_row(tiles: Array, row: int, points: Array, p: int) -> None:
    """Make `points[p]` a copy of a row."""
    for j in range(tiles.shape[1]):
        points[p, j] = tiles[row // LANES, j, row % LANES]


@inline
def row_distance(tiles: Array, t: int, lane: int, centers: Array, c: int) -> float:
    """The squared distance from one row to one centre, in Float64."""
    squares = 0.0
    for j in range(tiles.shape[1]):
        offset = np.float64(tiles[t, j, lane]) - centers[c, j]
        squares += offset * offset
    return squares


@kernel
def measure(
    tiles: Array, weights: Array, centers: Array, labels: Array, distances: Array, wcss: Array
) -> None:
    """Write each row's squared distance to its own centre, and each cluster's weighted sum."""
    wide = wide_zeros()
    for c in range(len(wcss)):
        wcss[c] = 0.0
    for t in range(len(tiles)):
        own, squares = load(labels, t, zeros(labels)), wide
        for j in range(tiles.shape[1]):
            ahead(tiles, t + 3, j)
            offset = load(tiles, (t, j), wide) - gather(centers, own, j)
            squares = multiply_add(offset, offset, squares)
        store(distances, t, squares)
        for lane in range(LANES):
            wcss[unsigned(labels[t, lane])] += weights[t, lane] * distances[t, lane]


@inline
def _observed_distance(tiles: Array, observed: Array, t: int, centers: Array, c: int) -> Vector:
    """For a complete row, the very bits of `distance_to_one`."""
    squares = zeros(tiles)
    for j in range(tiles.shape[1]):
        offset = load(tiles, (t, j), squares) - centers[c, j]
        if len(observed):
            offset = where(load(observed, (t, j), zeros(observed)) > 0, offset, 0.0)
        squares = multiply_add(offset, offset, squares)
    return squares


@kernel
def label_priced(
    tiles: Array, observed: Array, spans: Array, centers: Array, prices: Array, labels: Array
) -> None:
    """The centre with the least squared distance plus price. `observed` may be empty, for all."""
    wide = wide_zeros()
    for s in range(len(spans)):
        for t in range(spans[s, 0], spans[s, 1]):
            best = wide + np.inf, wide
            for c in range(centers.shape[1]):
                cost = wide + prices[s, c] + _observed_distance(tiles, observed, t, centers[s], c)
                best = closer(best, cost, c)
            store(labels, t, best[1])


@kernel
def to_all(tiles: Array, observed: Array, spans: Array, centers: Array, distances: Array) -> None:
    """The squared distance from each row to every centre of its span, in tiles."""
    for s in range(len(spans)):
        for t in range(spans[s, 0], spans[s, 1]):
            for c in range(centers.shape[1]):
                store(distances, (t, c), _observed_distance(tiles, observed, t, centers[s], c))


@kernel
def complete(tiles: Array, observed: Array, centers: Array, labels: Array, filled: Array) -> None:
    """Copy the tiles, with each missing cell taken from the row's own centre."""
    for t in range(len(tiles)):
        own = load(labels, t, zeros(labels))
        for j in range(tiles.shape[1]):
            x = load(tiles, (t, j), zeros(tiles))
            store(filled, (t, j), where(load(observed, (t, j), x) > 0, x, gather(centers, own, j)))
