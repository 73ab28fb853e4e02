"""A decision tree over ranked rows: grow, refine, prune. It knows nothing of units or nulls.

The tree is grown greedily, as CART does, to twice the size that is wanted. Each cut is then
refined to suit the subtrees beneath it, and the least useful leaves are pruned.

To keep a leaf for every cluster, one row of each is an anchor: it outweighs all other rows, so
that no cut gives it up.
"""

import heapq
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array

NODE = np.dtype([(field, np.intp) for field in ("column", "rank", "low", "high", "label")])
OVERGROWTH = 2  # times the leaves wanted; more costs time and finds no better trees


def learn_tree(ranks: Array, labels: Array, weights: Array, n_leaves: int) -> "Tree":
    """A tree of at most `n_leaves` that keeps as many labels as it can, with a leaf for each.

    It is grown twice. When all clusters weigh the same, small ones get their cuts early.
    """
    trees = []
    for growing_weights in (weights, weights / np.bincount(labels, weights)[labels]):
        tree = Tree(ranks, labels, weights)
        tree.grow(OVERGROWTH * n_leaves, growing_weights)
        tree.grow_to_the_anchors()
        for size in ((len(tree.leaves()) + n_leaves) // 2, n_leaves):
            tree.refine()
            tree.prune(size)
        tree.refine()
        trees.append(tree)
    return min(trees, key=Tree.loss)


class Tree:
    """Node 0 is the root. A row goes `high` if its rank in `column` is above the node's `rank`."""

    def __init__(self, ranks: Array, labels: Array, weights: Array) -> None:
        self.ranks = ranks  # a line for each column
        self.labels = labels  # from 0, with none left out
        self.weights = weights
        self.rows = np.arange(len(labels))
        self.nodes = _new_leaves(1)

    def grow(self, n_leaves: int, weights: Array) -> None:
        """Split the leaves that gain most purity first."""
        offers: list[tuple[float, int, int, int, Array]] = []
        new = [(node, rows) for node, rows in self.walk() if self.is_leaf(node)]
        for _ in range(n_leaves - len(new)):
            for node, rows in new:
                if cut := self._purest_cut(rows, weights):
                    gain, column, rank = cut
                    heapq.heappush(offers, (-gain, node, column, rank, rows))
            if not offers:
                break
            _, node, column, rank, rows = heapq.heappop(offers)
            self.nodes[node] = column, rank, len(self.nodes), len(self.nodes) + 1, 0
            self.nodes = np.concatenate([self.nodes, _new_leaves(2)])
            new = [*zip(self._children(node), self._divide(node, rows), strict=True)]
        self._relabel(weights)

    def grow_to_the_anchors(self) -> None:
        """Add leaves until each anchor ends at one of its own label."""
        anchors, weights = self._anchors(), self.anchored_weights()
        self._relabel(weights)
        while n_lost := int((~self._agrees(anchors)).sum()):
            self.grow(len(self.leaves()) + n_lost, weights)

    def refine(self) -> None:
        """Make each cut the best for the subtrees beneath it: tree alternating optimisation."""
        weights = self.anchored_weights()
        for node, reaching in self.walk():
            if self.is_leaf(node):
                continue
            rows, gains = self.stakes(node, reaching, weights)
            ranks, cut = self.ranks.take(rows, axis=1), self.nodes[node]
            gain, column, rank = kernels.tree.richest_cut(ranks, _orders(ranks), gains)
            if gain > gains[ranks[cut["column"]] <= cut["rank"]].sum():
                cut["column"], cut["rank"] = column, rank
        self._relabel(weights)

    def prune(self, n_leaves: int, least_gain: float = 0) -> None:
        """Remove the least missed leaves, and any that gain too little, but no label's last one."""
        while len(leaves := self.leaves()) > 1:
            parents, siblings = self._relatives()
            at, labels = self._descend(self.rows), self.nodes["label"]
            kept = np.bincount(at, self.weights * (labels[at] == self.labels), len(labels))
            agrees_next_door = self._agrees(self.rows, siblings[at])
            inherited = np.bincount(at, self.weights * agrees_next_door, len(labels))
            is_last = (kept > 0) & (np.bincount(labels, kept > 0)[labels] == 1)
            losses = np.where(is_last, np.inf, kept - inherited)
            weakest = leaves[losses[leaves].argmin()]
            if len(leaves) <= n_leaves and losses[weakest] > least_gain:
                break
            self.nodes[parents[weakest]] = self.nodes[siblings[weakest]]

    def loss(self) -> float:
        """The weight of the rows that end at a leaf of another label."""
        return float(self.weights[~self._agrees(self.rows)].sum())

    def is_leaf(self, node: int | Array) -> Array:
        found: Array = self.nodes["column"][node] == kernels.tree.LEAF
        return found

    def leaves(self) -> Array:
        nodes = self._attached()
        found: Array = nodes[self.is_leaf(nodes)]
        return found

    def walk(self) -> Iterator[tuple[int, Array]]:
        """Each node with its rows, parents first. The caller may change the node that it has."""
        waiting = [(0, self.rows)]
        while waiting:
            node, rows = waiting.pop()
            yield node, rows
            if not self.is_leaf(node):
                waiting += zip(self._children(node), self._divide(node, rows), strict=True)

    def stakes(self, node: int, rows: Array, weights: Array) -> tuple[Array, Array]:
        """The rows whose agreement hangs on a node's cut, and what each gains by going low."""
        low, high = (self._agrees(rows, child) for child in self._children(node))
        at_stake = low != high
        return rows[at_stake], np.where(low, weights[rows], -weights[rows])[at_stake]

    def send_high(self, node: int, is_high: Array) -> None:
        """Give a node any cut at all, as a new column that is 1 for the rows that go high."""
        self.ranks = np.vstack([self.ranks, is_high])
        self.nodes["column"][node], self.nodes["rank"][node] = len(self.ranks) - 1, 0

    def anchored_weights(self) -> Array:
        """The weights under which the tree must keep a leaf for every cluster."""
        weights = self.weights.copy()
        weights[self._anchors()] += 2 * self.weights.sum()
        return weights

    def _anchors(self) -> Array:
        """A central row of each cluster, if possible one that agrees. No two are alike."""
        agrees = self._agrees(self.rows)
        anchors: dict[bytes, int] = {}
        for members in sorted(self._central_first, key=lambda rows: not agrees[rows].any()):
            for row in members[np.argsort(~agrees[members], kind="stable")]:
                if (ranks := self.ranks[:, row].tobytes()) not in anchors:
                    anchors[ranks] = row
                    break
        return np.array([*anchors.values()])

    @cached_property
    def _central_first(self) -> list[Array]:
        """Each cluster's rows, by their distance from its median ranks."""
        members = []
        for label in range(self.labels.max() + 1):
            rows = np.flatnonzero(self.labels == label)
            ranks = self.ranks[:, rows]
            offsets = np.abs(ranks - np.median(ranks, axis=1, keepdims=True)).sum(axis=0)
            members.append(rows[offsets.argsort(kind="stable")])
        return members

    def _purest_cut(self, rows: Array, weights: Array) -> tuple[float, int, int] | None:
        labels, weights = self.labels[rows], weights[rows]
        totals = np.bincount(labels, weights)
        if np.count_nonzero(totals) < 2:
            return None
        ranks = self.ranks.take(rows, axis=1)
        cut = kernels.tree.purest_cut(ranks, _orders(ranks), labels, weights, totals, totals.copy())
        return None if cut[1] == kernels.tree.LEAF else cut

    def _relabel(self, weights: Array) -> None:
        """Give each leaf the label of most of its rows."""
        reached, at = np.unique(self._descend(self.rows), return_inverse=True)
        k = self.labels.max() + 1
        totals = np.bincount(at * k + self.labels, weights, len(reached) * k).reshape(-1, k)
        self.nodes["label"][reached] = totals.argmax(axis=1)

    def _descend(self, rows: Array, start: int | Array = 0) -> Array:
        """The leaf at which each row ends."""
        at = np.full(len(rows), start, np.intp)
        table = self.nodes.view(np.intp).reshape(len(self.nodes), -1)
        kernels.tree.descend(table, self.ranks, rows, at)
        return at

    def _agrees(self, rows: Array, start: int | Array = 0) -> Array:
        """Which rows end at a leaf of their own label."""
        found: Array = self.nodes["label"][self._descend(rows, start)] == self.labels[rows]
        return found

    def _divide(self, node: int, rows: Array) -> tuple[Array, Array]:
        """The rows on the low and the high side of a node's cut."""
        is_high = self.ranks[self.nodes["column"][node]].take(rows) > self.nodes["rank"][node]
        return rows[~is_high], rows[is_high]

    def _children(self, node: int) -> tuple[int, int]:
        return self.nodes["low"][node], self.nodes["high"][node]

    def _attached(self) -> Array:
        """The nodes that hang from the root. Pruning leaves others behind in `nodes`."""
        found, nodes = [0], self.nodes.tolist()
        for node in found:
            column, _, low, high, _ = nodes[node]
            if column != kernels.tree.LEAF:
                found += [low, high]
        return np.array(found)

    def _relatives(self) -> tuple[Array, Array]:
        """Each node's parent and sibling."""
        nodes = self._attached()
        inner = nodes[~self.is_leaf(nodes)]
        low, high = self.nodes["low"][inner], self.nodes["high"][inner]
        parents, siblings = np.zeros((2, len(self.nodes)), np.intp)
        parents[low] = parents[high] = inner
        siblings[low], siblings[high] = high, low
        return parents, siblings


def _new_leaves(count: int) -> Array:
    return np.array([(kernels.tree.LEAF, 0, 0, 0, 0)] * count, NODE)


def _orders(ranks: Array) -> Array:
    return ranks.argsort(axis=1, kind="stable")  # for 16 bits this is a radix sort
