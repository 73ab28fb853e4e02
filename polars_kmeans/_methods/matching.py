"""The cheapest one-to-one matching of rows to columns, by shortest augmenting paths."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
