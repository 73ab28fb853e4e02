"""The search for a small tree that keeps as many labels as it can, and has a leaf for each.

A greedy tree is stuck with its first cuts. So each round grafts another cut into a good tree,
lets the result grow too large, and then refines and prunes it back to size. Several starts take
turns, and after each stage the worse half of them is dropped.

To keep a leaf for every cluster, one row of each is an anchor: it outweighs all other rows, so
that no cut gives it up.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._evaluate.rules.moves import graft, grow, prune, refine, relabel
from polars_kmeans._evaluate.rules.tree import Tree

MOST_ROUNDS = 64  # later rounds seldom gain a tenth of a percent
POOR = 0.25  # of the labels lost by a first tree; the fewer it loses, the less rounds can gain
ROUNDS_PER_START = 8  # many starts vary less in their result than one long run
WORK = 13_000_000  # under a second, in units of one row and column in one round
LEAF_WORK = 4  # a leaf costs as much as this many columns
OVERGROWTH = 2  # times the leaves wanted; more costs time and finds no better trees
JITTER = 0.3  # in the clusters' weights, so that a tree grows differently in each round
GRAFT_SHARE = 0.3  # of the columns compete for a graft, so that the runners-up get a turn


@dataclass(frozen=True)
class Search:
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
