"""Which cluster gets which number: by size, or by the cheapest matching to given centres."""

from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polars_kmeans._data.blocks import Array

_FREE = -1


def best_matching(cost: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pair rows with columns at the least total cost, which must be finite.

    Every index of the shorter side is used once. Pairs come in order of row.
    """
    matrix = np.asarray(cost, dtype=np.float64)
    if matrix.shape[0] > matrix.shape[1]:
        columns, rows = best_matching(matrix.T)
    else:
        owner = _owners(np.ascontiguousarray(matrix))
        columns = np.flatnonzero(owner != _FREE)
        rows = owner[columns]
    order = np.argsort(rows)
    return rows[order], columns[order]


def _owners(cost: NDArray[np.float64]) -> NDArray[np.intp]:
    """The row that each column goes to, as the rows join one at a time."""
    owner = np.full(cost.shape[1], _FREE, dtype=np.intp)
    price = np.zeros(cost.shape[1])
    for row in range(cost.shape[0]):
        column, before = _cheapest_path(cost, row, owner, price)
        while before[column] != _FREE:
            owner[column] = owner[before[column]]
            column = before[column]
        owner[column] = row
    return owner


def _cheapest_path(
    cost: NDArray[np.float64], row: int, owner: NDArray[np.intp], price: NDArray[np.float64]
) -> tuple[int, NDArray[np.intp]]:
    """Dijkstra's search from `row` to a free column: that column, and each one's predecessor.

    Raises `price` on the columns passed, so that every owner still holds its cheapest column.
    """
    distance = cost[row] + price
    before = np.full(len(owner), _FREE, dtype=np.intp)
    pending = np.ones(len(owner), dtype=np.bool_)
    while owner[column := _nearest(np.where(pending, distance, np.inf), owner)] != _FREE:
        pending[column] = False
        onward = cost[owner[column]] + price
        onward += distance[column] - onward[column]
        shorter = pending & (onward < distance)
        distance[shorter] = onward[shorter]
        before[shorter] = column
    price[~pending] += distance[column] - distance[~pending]
    return column, before


def _nearest(distance: NDArray[np.float64], owner: NDArray[np.intp]) -> int:
    """The nearest column. A free one wins a tie: tables of counts are mostly ties."""
    tied = np.flatnonzero(distance == distance.min())
    return int(tied[owner[tied].argmin()])


_DIGITS = 12  # of sixteen; the rest depend on the order of a sum
_FEW = 6  # clusters, whose pairings are sooner all tried than searched


def by_size(centers: Array, sizes: Array) -> Array:
    """Each cluster's number: by falling size, ties by centre. Leading axes are separate fits."""
    # Adding π keeps round numbers, around which noise gathers, off the steps of the rounding.
    extent = np.abs(centers).max(axis=(-2, -1), keepdims=True)
    places = np.round(centers / np.where(extent > 0, extent, 1).astype(float) + np.pi, _DIGITS)
    shares = sizes / np.maximum(sizes.sum(axis=-1, keepdims=True), 1e-300)
    shares = np.round(shares + np.pi, _DIGITS)
    if np.diff(np.sort(places[..., 0])).all():  # the first column breaks every tie
        places = places[..., :1]
    order = np.lexsort((*np.moveaxis(places, -1, 0)[::-1], -shares))
    return order.argsort(axis=-1).astype(np.int32)


def by_match(centers: Array, given: Array) -> Array:
    """Each cluster's number: that of the given centre it is paired with, at least total cost."""
    k, width = centers.shape[-2:]
    tables, given = (
        centers.reshape(-1, k, width).astype(float),
        given.reshape(-1, given.shape[-2], width),
    )
    costs = np.stack([((given[:, :k] - tables[:, [c]]) ** 2).sum(axis=2) for c in range(k)], axis=1)
    numbers: Array = costs.argmin(axis=2).astype(np.int32)
    contested = np.flatnonzero((np.sort(numbers) != np.arange(k)).any(axis=1))
    orders = np.array([*permutations(range(k))]) if k <= _FEW and len(contested) else None
    for table in contested:
        if orders is None:
            numbers[table] = best_matching(costs[table])[1]
        else:
            numbers[table] = orders[costs[table][np.arange(k), orders].sum(axis=1).argmin()]
    return numbers.reshape(centers.shape[:-1])
