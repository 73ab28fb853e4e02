"""A decision tree over ranked rows: grow, refine, prune. It knows nothing of units or nulls."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array

NODE = np.dtype([(field, np.intp) for field in ("column", "rank", "low", "high", "label")])


@dataclass
class Tree:
    """Node 0 is the root. A row goes `high` if its rank in `column` is above the node's `rank`."""

    nodes: Array
    ranks: Array  # a line for each column
    labels: Array

    @classmethod
    def stump(cls, ranks: Array, labels: Array) -> Self:
        return cls(leaf(0), ranks, labels)

    def copy(self) -> "Tree":
        return Tree(self.nodes.copy(), self.ranks, self.labels)

    @property
    def rows(self) -> Array:
        return np.arange(len(self.labels))

    def is_leaf(self, node: int | Array) -> Array:
        found: Array = self.nodes["column"][node] == kernels.tree.LEAF
        return found

    def children(self, node: int) -> tuple[int, int]:
        return self.nodes["low"][node], self.nodes["high"][node]

    def below(self, top: int = 0) -> Array:
        """A node and all that hang from it. Pruning leaves others behind in `nodes`."""
        found, nodes = [top], self.nodes.tolist()
        for node in found:
            column, _, low, high, _ = nodes[node]
            found += [low, high] * (column != kernels.tree.LEAF)
        return np.array(found)

    def leaves(self) -> Array:
        nodes = self.below()
        found: Array = nodes[self.is_leaf(nodes)]
        return found

    def walk(self) -> Iterator[tuple[int, Array]]:
        """Each node with its rows, parents first. The caller may change the node that it has."""
        waiting = [(0, self.rows)]
        while waiting:
            node, rows = waiting.pop()
            yield node, rows
            if not self.is_leaf(node):
                waiting += zip(self.children(node), self.divide(node, rows), strict=True)

    def divide(self, node: int, rows: Array) -> tuple[Array, Array]:
        """The rows on the low and the high side of a node's cut."""
        is_high = self.ranks[self.nodes["column"][node]].take(rows) > self.nodes["rank"][node]
        return rows[~is_high], rows[is_high]

    def descend(self, rows: Array, start: int | Array = 0) -> Array:
        """The leaf at which each row ends."""
        at = np.full(len(rows), start, np.intp)
        kernels.tree.descend(
            self.nodes.view(np.intp).reshape(len(self.nodes), -1), self.ranks, rows, at
        )
        return at

    def agrees(self, rows: Array, start: int | Array = 0) -> Array:
        """Which rows end at a leaf of their own label."""
        found: Array = self.nodes["label"][self.descend(rows, start)] == self.labels[rows]
        return found

    def stakes(self, node: int, rows: Array, weights: Array) -> tuple[Array, Array]:
        """The rows whose agreement hangs on a node's cut, and what each gains by going low."""
        low, high = (self.agrees(rows, child) for child in self.children(node))
        at_stake = low != high
        return rows[at_stake], np.where(low, weights[rows], -weights[rows])[at_stake]

    def copy_of(self, top: int) -> Array:
        """The nodes of a subtree, numbered from 0."""
        kept, numbers = self.below(top), np.zeros(len(self.nodes), np.intp)
        numbers[kept] = np.arange(len(kept))
        nodes: Array = self.nodes[kept]
        nodes["low"], nodes["high"] = numbers[nodes["low"]], numbers[nodes["high"]]
        return nodes

    def fork(self, node: int, column: int, rank: int, low: Array, high: Array) -> None:
        """Put a cut at a node, above two new subtrees that are each numbered from 0."""
        starts = len(self.nodes), len(self.nodes) + len(low)
        self.nodes = np.concatenate([self.nodes, low, high])
        for side in "low", "high":
            self.nodes[side][starts[0] :] += np.repeat(starts, [len(low), len(high)])
        self.nodes[node] = column, rank, *starts, 0


def leaf(label: int) -> Array:
    return np.array([(kernels.tree.LEAF, 0, 0, 0, label)], NODE)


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


# The search for a small tree that keeps as many labels as it can, and has a leaf for each.
#
# A greedy tree is stuck with its first cuts. So each round grafts another cut into a good tree,
# lets the result grow too large, and then refines and prunes it back to size. Several starts take
# turns, and after each stage the worse half of them is dropped.
#
# To keep a leaf for every cluster, one row of each is an anchor: it outweighs all other rows, so
# that no cut gives it up.

MOST_ROUNDS = 64  # later rounds seldom gain a tenth of a percent
POOR = 0.25  # of the labels lost by a first tree; the fewer it loses, the less rounds can gain
ROUNDS_PER_START = 8  # many starts vary less in their result than one long run
WORK = 13_000_000  # under a second, in units of one row and column in one round
LEAF_WORK = 4  # a leaf costs as much as this many columns
OVERGROWTH = 2  # times the leaves wanted; more costs time and finds no better trees
JITTER = 0.3  # in the clusters' weights, so that a tree grows differently in each round
GRAFT_SHARE = 0.3  # of the columns compete for a graft, so that the runners-up get a turn


@dataclass(frozen=True)
class TreeSearch:
    ranks: Array
    labels: Array  # from 0, with none left out
    weights: Array
    n_leaves: int

    def run(self) -> Tree:
        rng, stump = np.random.default_rng(0), Tree.stump(self.ranks, self.labels)
        trees = [self._regrown(stump.copy(), self._balanced(power)) for power in (0, 1)]
        work = len(self.labels) * (len(self.ranks) + LEAF_WORK * self.n_leaves)
        room = min(self._loss(trees[0]) / self.weights.sum() / POOR, 1) ** 2
        n_rounds = min(WORK // work, int(room * MOST_ROUNDS))
        trees += [self._varied(stump, rng) for _ in range(n_rounds // ROUNDS_PER_START - 2)]
        stage = n_rounds // len(trees).bit_length()
        while True:
            for _ in range(stage // len(trees)):
                trees = [min(self._varied(tree, rng), tree, key=self._loss) for tree in trees]
            if len(trees) == 1:
                return trees[0]
            trees = sorted(trees, key=self._loss)[: len(trees) // 2]

    def settled(self, tree: Tree) -> Tree:
        """A tree of any size, refined on these rows and pruned to size in two steps."""
        tree = Tree(tree.nodes.copy(), self.ranks, self.labels)
        anchors = self._anchors(tree)
        weights = self.anchored(tree)
        relabel(tree, weights)
        while n_lost := int((~tree.agrees(anchors)).sum()):
            grow(tree, len(tree.leaves()) + n_lost, weights)
        for n_leaves in (len(tree.leaves()) + self.n_leaves) // 2, self.n_leaves:
            refine(tree, self.anchored(tree))
            prune(tree, n_leaves, self.weights)
        refine(tree, self.anchored(tree))
        return tree

    def anchored(self, tree: Tree) -> Array:
        """The weights under which the tree must keep a leaf for every cluster."""
        weights = self.weights.copy()
        weights[self._anchors(tree)] += 2 * self.weights.sum()
        return weights

    def _regrown(self, tree: Tree, weights: Array) -> Tree:
        grow(tree, OVERGROWTH * self.n_leaves, weights)
        return self.settled(tree)

    def _varied(self, tree: Tree, rng: np.random.Generator) -> Tree:
        """A rival with a new cut above some node, the likelier the more errors lie beneath it."""
        tree, errors = tree.copy(), self._errors(tree)
        if not errors.any():
            return tree
        places = [(node, rows) for node, rows in tree.walk() if node == 0 or not tree.is_leaf(node)]
        odds = np.array([errors[rows].sum() for _, rows in places])
        node, rows = places[rng.choice(len(places), p=odds / odds.sum())]
        others = np.setdiff1d(np.arange(len(self.ranks)), tree.nodes["column"][node])
        columns = rng.permutation(others)[: int(np.ceil(GRAFT_SHARE * len(others)))]
        weights = self._balanced(rng.random())
        weights *= rng.lognormal(0, JITTER, len(self._members))[self.labels]
        graft(tree, node, rows, columns, weights)
        if len(places) > 1:  # a new start has no subtrees to adapt
            prune(tree, len(tree.nodes), self.weights)
            refine(tree, self.weights)
        return self._regrown(tree, weights)

    def _errors(self, tree: Tree) -> Array:
        return np.where(tree.agrees(tree.rows), 0, self.weights)

    def _loss(self, tree: Tree) -> float:
        return float(self._errors(tree).sum())

    def _balanced(self, power: float) -> Array:
        """At power 1 all clusters weigh the same, so small ones get their cuts early."""
        weights: Array = self.weights / np.bincount(self.labels, self.weights)[self.labels] ** power
        return weights

    def _anchors(self, tree: Tree) -> Array:
        """A central row of each cluster, if possible one that agrees. No two are alike."""
        agrees, anchors = tree.agrees(tree.rows), dict[bytes, int]()
        for members in sorted(self._members, key=lambda rows: not agrees[rows].any()):
            for row in members[np.argsort(~agrees[members], kind="stable")]:
                if anchors.setdefault(self.ranks[:, row].tobytes(), row) == row:
                    break
        return np.array([*anchors.values()])

    @cached_property
    def _members(self) -> list[Array]:
        """Each cluster's rows, the most central first."""
        members = []
        for label in range(self.labels.max() + 1):
            ranks = self.ranks[:, rows := np.flatnonzero(self.labels == label)]
            offsets = np.abs(ranks - np.median(ranks, axis=1, keepdims=True)).sum(axis=0)
            members.append(rows[offsets.argsort(kind="stable")])
        return members
