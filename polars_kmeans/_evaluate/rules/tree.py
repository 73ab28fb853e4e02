"""A decision tree over ranked rows. It knows nothing of units, nulls or categories."""

from collections.abc import Iterator
from dataclasses import dataclass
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
