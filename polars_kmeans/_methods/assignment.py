"""What a block remembers between Lloyd's passes, and the steps that passes make on it."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._methods.pruning import Centers, Pruner
from polars_kmeans._methods.solution import Tally


class Assignment:
    """A block's labels and totals under the centres it last saw."""

    def __init__(self, block: Block, k: int) -> None:
        self.centers: Array | None = None
        self.labels = np.full(block.weights.shape, kernels.lloyd.UNASSIGNED, np.int32)
        self.totals = np.zeros((k, block.tiles.shape[1] + 2))
        self.absent = np.zeros((k, 1 if block.observed is None else block.tiles.shape[1]))
        self.pruner = Pruner(block, k)

    def follow(self, block: Block, centers: Centers) -> None:
        """Move every row to its nearest centre."""
        if block.observed is None:
            self.pruner.assign(block, centers, self.labels, self.totals)
        else:
            self.move_to(
                block, block.cheapest(centers.values[None], np.zeros((1, len(self.totals))))
            )
        self.centers = centers.values

    def move_to(self, block: Block, labels: Array) -> None:
        """Give the rows of a block that has missing cells these labels."""
        assert block.observed is not None
        cells = block.tiles, block.observed, block.weights
        kernels.gaps.relabel(*cells, labels, self.labels, self.totals, self.absent)


def add_tallies(tallies: list[Tally]) -> Tally:
    """Merge the tallies of blocks. Adding lists joins them."""
    return Tally(*(reduce(add, parts) for parts in zip(*tallies, strict=True)))


def outliers_in(block: Block, labels: Array, k: int) -> tuple[Array, Array]:
    """For each span: the weight that is set aside in each cluster, and the number of such rows."""
    rows, weights = block.aside
    clusters, size = block.among_all(labels, k).flat[rows], len(block.spans) * k
    by_cluster = (np.bincount(clusters, each, size).reshape(-1, k) for each in (weights, None))
    return next(by_cluster), next(by_cluster).sum(axis=1)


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
        return Tally(assignment.totals, assignment.absent, wcss, [])

    def finish(self, block: Block, keep_labels: bool) -> Tally:
        """The totals, and each cluster's WCSS. The block then forgets the run."""
        tally = self.assign(block, measured=True)
        labels = block.notes.pop(self.run).labels
        (aside,), (n_outliers,) = outliers_in(block, labels, len(tally.totals))
        return Tally(*tally[:3], [labels] * keep_labels, block.n_usable()[0], aside, n_outliers)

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
