"""Decision trees on ranks: `ranks[j, row]` is the row's place among the values of column `j`.

A search for a cut is given the `orders` that sort each column. It returns the cut's gain, its
column and the highest rank on its low side. If all the rows are alike, the column is `LEAF`.
"""

import numpy as np

from .compiler import Array, kernel, unsigned

COLUMN, RANK, LOW, HIGH, LABEL = range(5)  # the fields of a node
LEAF = -1  # in place of a column
ABREAST = 16  # rows descend together and without branches, so that their loads overlap


@kernel
def descend(nodes: Array, ranks: Array, rows: Array, at: Array) -> None:
    """Move each row from the node that it is `at` down to a leaf."""
    for first in range(0, len(rows), ABREAST):
        moved = True
        while moved:
            moved = False
            for i in range(unsigned(first), unsigned(min(first + ABREAST, len(rows)))):
                node = nodes[unsigned(at[i])]
                is_inner = node[COLUMN] != LEAF
                rank = ranks[unsigned(node[COLUMN] * is_inner), unsigned(rows[i])]
                at[i] += is_inner * (node[unsigned(LOW + (rank > node[RANK]))] - at[i])
                moved |= is_inner


@kernel
def purest_cut(
    ranks: Array, orders: Array, labels: Array, weights: Array, totals: Array, low: Array
) -> tuple[float, int, int]:
    """The cut that lowers the weighted Gini impurity most.

    `totals` is the weight of each label, and `low` is room for as many numbers.
    """
    total = squares = 0.0
    for c in range(len(totals)):
        total, squares = total + totals[c], squares + totals[c] * totals[c]
    best, column, rank = -np.inf, LEAF, 0
    for j in range(len(orders)):
        for c in range(len(totals)):
            low[c] = 0.0
        below, low_squares, high_squares = 0.0, 0.0, squares
        for i in range(orders.shape[1] - 1):
            row, following = orders[j, i], orders[j, i + 1]
            c, weight = labels[row], weights[row]
            low_squares += weight * (2 * low[c] + weight)
            high_squares -= weight * (2 * (totals[c] - low[c]) - weight)
            low[c], below = low[c] + weight, below + weight
            if ranks[j, row] < ranks[j, following] and below < total:
                purity = low_squares / below + high_squares / (total - below)
                if purity > best:
                    best, column, rank = purity, j, ranks[j, row]
    return best - squares / total, column, rank


@kernel
def richest_cut(ranks: Array, orders: Array, gains: Array) -> tuple[float, int, int]:
    """The cut whose low side has the greatest sum of the rows' `gains`."""
    best, column, rank = -np.inf, LEAF, 0
    for j in range(len(orders)):
        below = 0.0
        for i in range(orders.shape[1] - 1):
            row, following = orders[j, i], orders[j, i + 1]
            below += gains[row]
            if below > best and ranks[j, row] < ranks[j, following]:
                best, column, rank = below, j, ranks[j, row]
    return best, column, rank
