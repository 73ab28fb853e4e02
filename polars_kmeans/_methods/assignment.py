"""What a block remembers between Lloyd's passes, and the steps that passes make on it."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import concatenate
from polars_kmeans._methods.pruning import Centers, Pruner


class Assignment:
    """A block's labels and totals under the centres it last saw."""

    def __init__(self, block: Block, k: int) -> None:
        self.centers: Array | None = None
        self.labels = np.full(block.weights.shape, kernels.lloyd.UNASSIGNED, np.int32)
        self.totals = np.zeros((k, block.tiles.shape[1] + 2))
        self.pruner = Pruner(block, k)

    def follow(self, block: Block, centers: Centers) -> None:
        """Move every row to its nearest centre."""
        self.pruner.assign(block, centers, self.labels, self.totals)
        self.centers = centers.values


class Tally(NamedTuple):
    """The clusters' totals. WCSS and labels come only from steps that are asked for them."""

    totals: Array
    wcss: Array
    labels: list[Array]
    n_rows: int = 0  # that were labelled, even with a weight of 0


def add_tallies(tallies: list[Tally]) -> Tally:
    """Merge the tallies of blocks."""
    totals, wcss, labels, n_rows = zip(*tallies, strict=True)
    return Tally(reduce(np.add, totals), reduce(np.add, wcss), concatenate([*labels]), sum(n_rows))


@dataclass(frozen=True)
class Steps:
    """The steps of one run at its present centres."""

    run: str
    centers: Centers

    def _assigned(self, block: Block) -> Assignment:
        if self.run not in block.notes:
            block.notes[self.run] = Assignment(block, len(self.centers.values))
        assignment: Assignment = block.notes[self.run]
        if assignment.centers is None or not np.array_equal(
            assignment.centers, self.centers.values
        ):
            assignment.follow(block, self.centers)
        return assignment

    def assign(self, block: Block, measured: bool) -> Tally:
        """The totals and, if asked, each cluster's WCSS."""
        assignment = self._assigned(block)
        wcss = block.measure(self.centers.values, assignment.labels)[1] if measured else np.zeros(1)
        return Tally(assignment.totals, wcss, [])

    def finish(self, block: Block, keep_labels: bool) -> Tally:
        """The totals, and each cluster's WCSS. The block then forgets the run."""
        tally = self.assign(block, measured=True)
        labels = block.notes.pop(self.run).labels
        return tally._replace(labels=[labels] * keep_labels, n_rows=int(block.n_usable()[0]))

    def farthest(self, count: int, block: Block) -> Array:
        """The rows farthest from their centres, each preceded by its squared distance."""
        distances, _ = block.measure(self.centers.values, self._assigned(block).labels)
        distances = np.where(block.weights > 0, distances, 0.0).ravel()
        levels = np.unique(distances)[-count:]
        rows = np.flatnonzero((distances >= levels.min(initial=np.inf)) & (distances > 0))
        return keep_farthest(count, [np.column_stack([distances[rows], block.take(rows)])])


def keep_farthest(count: int, parts: list[Array]) -> Array:
    """Merge results of `farthest`. Ties go by the rows' values, not their positions."""
    return np.unique(np.concatenate(parts), axis=0)[::-1][:count]
