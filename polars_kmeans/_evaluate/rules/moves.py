"""The ways to change a tree: grow it, refine its cuts, prune it, and graft a cut into it."""

import heapq

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array
from polars_kmeans._evaluate.rules.tree import Tree, leaf


def grow(tree: Tree, n_leaves: int, weights: Array) -> None:
    """Split the leaves that gain most purity first, as CART does."""
    offers: list[tuple[float, int, int, int, Array]] = []
    new = [(node, rows) for node, rows in tree.walk() if tree.is_leaf(node)]
    for _ in range(n_leaves - len(new)):
        for node, rows in new:
            if cut := _purest_cut(tree.ranks.take(rows, axis=1), tree.labels[rows], weights[rows]):
                heapq.heappush(offers, (-cut[0], node, *cut[1:], rows))
        if not offers:
            break
        _, node, column, rank, rows = heapq.heappop(offers)
        tree.fork(node, column, rank, leaf(0), leaf(0))
        new = [*zip(tree.children(node), tree.divide(node, rows), strict=True)]
    relabel(tree, weights)


def relabel(tree: Tree, weights: Array) -> None:
    """Give each leaf the label of most of its rows."""
    (reached, at), k = (
        np.unique(tree.descend(tree.rows), return_inverse=True),
        tree.labels.max() + 1,
    )
    totals = np.bincount(at * k + tree.labels, weights, len(reached) * k).reshape(-1, k)
    tree.nodes["label"][reached] = totals.argmax(axis=1)


def refine(tree: Tree, weights: Array) -> None:
    """Make each cut the best for the subtrees beneath it: tree alternating optimisation."""
    for node, reaching in tree.walk():
        if tree.is_leaf(node):
            continue
        rows, gains = tree.stakes(node, reaching, weights)
        ranks, cut = tree.ranks.take(rows, axis=1), tree.nodes[node]
        gain, column, rank = kernels.tree.richest_cut(ranks, _orders(ranks), gains)
        if gain > gains[ranks[cut["column"]] <= cut["rank"]].sum():
            cut["column"], cut["rank"] = column, rank
    relabel(tree, weights)


def prune(tree: Tree, n_leaves: int, weights: Array) -> None:
    """Remove the least missed leaves, and any useless ones, but never a label's last leaf."""
    while len(leaves := tree.leaves()) > 1:
        parents, siblings = _relatives(tree)
        at, labels = tree.descend(tree.rows), tree.nodes["label"]
        kept = np.bincount(at, weights * (labels[at] == tree.labels), len(labels))
        inherited = np.bincount(at, weights * tree.agrees(tree.rows, siblings[at]), len(labels))
        is_last = (kept > 0) & (np.bincount(labels, kept > 0)[labels] == 1)
        losses = np.where(is_last, np.inf, kept - inherited)
        weakest = leaves[losses[leaves].argmin()]
        if len(leaves) <= n_leaves and losses[weakest] > 0:
            break
        tree.nodes[parents[weakest]] = tree.nodes[siblings[weakest]]
    tree.nodes = tree.copy_of(0)


def graft(tree: Tree, node: int, rows: Array, columns: Array, weights: Array) -> None:
    """Insert the best cut on one of these columns above a node, whose subtree both sides get."""
    ranks = tree.ranks[columns].take(rows, axis=1)
    if cut := _purest_cut(ranks, tree.labels[rows], weights[rows]):
        tree.fork(node, columns[cut[1]], cut[2], tree.copy_of(node), tree.copy_of(node))


def _purest_cut(ranks: Array, labels: Array, weights: Array) -> tuple[float, int, int] | None:
    totals = np.bincount(labels, weights)
    if np.count_nonzero(totals) < 2:
        return None
    cut = kernels.tree.purest_cut(ranks, _orders(ranks), labels, weights, totals, totals.copy())
    return None if cut[1] == kernels.tree.LEAF else cut


def _orders(ranks: Array) -> Array:
    return ranks.argsort(axis=1, kind="stable")  # for 16 bits this is a radix sort


def _relatives(tree: Tree) -> tuple[Array, Array]:
    """Each node's parent and sibling."""
    nodes = tree.below()
    inner = nodes[~tree.is_leaf(nodes)]
    low, high = tree.nodes["low"][inner], tree.nodes["high"][inner]
    parents, siblings = np.zeros((2, len(tree.nodes)), np.intp)
    parents[low] = parents[high] = inner
    siblings[low], siblings[high] = high, low
    return parents, siblings
