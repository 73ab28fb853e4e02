"""Lloyd's algorithm over all rows, one pass an iteration."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any
from uuid import uuid4

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Passes
from polars_kmeans._methods.assign import AssignStep, Centers, nearest
from polars_kmeans._methods.solution import Settings, Solution, Tally, too_few_rows

PLAIN_STEPS = 20  # without momentum if cells are missing, as groups take them all at once


def lloyd(descent: "Descent") -> Passes[Solution]:
    """Assign and update until the centres settle. `run_passes` makes the passes.

    If the descent is that of many tables, each has its own count and verdict.
    """
    n_iter, converged = 0, False
    for _ in range(descent.settings.max_iter):
        tally = yield from descent.assign()  # each row joins its nearest centre
        gain = descent.update(tally)  # each centre moves to the mean of its rows
        n_iter += 1 - converged  # counts only the tables that still move
        converged = kernels.lloyd_steps.settled(gain, descent.wcss, descent.tol)
        if np.asarray(converged).all():
            break
    tally = yield from descent.finish()
    return Solution(descent.centers, tally, n_iter, converged)


class Descent:
    """Centres on their way down.

    `tol` is relative to the WCSS. An estimate of that, as `wcss`, spares measuring it.
    """

    def __init__(
        self,
        start: Array,
        settings: Settings,
        tol: float = 0.0,
        wcss: float = 0.0,
        keep_labels: bool = False,
    ) -> None:
        self.centers, self.settings, self.tol, self.wcss = start, settings, tol, wcss
        self.key = uuid4().hex  # under which blocks keep their notes on this descent
        self._keep_labels = keep_labels
        self._ahead = start  # the centres to assign by
        self._last = Centers(start)  # those of the last pass
        self._n_updates = 0
        self._streak = 0  # of updates that went the same way
        self._energy: float | None = None  # the WCSS is this constant less what centres explain

    def assign(self) -> Passes[Tally]:
        """The clusters' totals."""
        measured = self.tol > 0 and not self.wcss and self._energy is None
        step = partial(BlockSteps.assign, measured=measured)
        self._ahead, tally = yield from self._pass(self._ahead, step)
        if measured:
            self._energy = float(tally.wcss.sum()) + _explained(self._ahead, tally)
        if self._energy is not None:
            self.wcss = max(self._energy - _explained(self._ahead, tally), 0.0)
        return tally

    def update(self, tally: Tally) -> Any:
        """Move the centres, and return what that takes off the WCSS."""
        previous, self.centers = self.centers, self._ahead.copy()
        gain = tally.update(self.centers, self.settings.spherical)
        self._n_updates += 1
        early = self._n_updates <= PLAIN_STEPS and tally.absent.any()
        plain = self.settings.method.textbook or early
        self._ahead = self.centers if plain else self._look_ahead(previous)
        return gain

    def finish(self) -> Passes[Tally]:
        """Label the rows by the final centres."""
        step = partial(BlockSteps.finish, keep_labels=self._keep_labels)
        self.centers, tally = yield from self._pass(self.centers, step)
        return tally

    def _look_ahead(self, previous: Array) -> Array:
        """Nesterov's momentum: on a long, flat slope, assign by where the centres are heading."""
        heading = self.centers - previous
        overshot = np.einsum("cj,cj->", self.centers - self._ahead, heading) <= 0
        self._streak = 0 if overshot else self._streak + 1
        ahead: Array = self.centers + max(self._streak - 1, 0) / (self._streak + 2) * heading
        return ahead

    def _pass(
        self, centers: Array, step: Callable[["BlockSteps", Block], Tally]
    ) -> Passes[tuple[Array, Tally]]:
        """Make a pass, and repeat it with empty clusters refilled until none is left."""
        while True:
            if not np.array_equal(centers, self._last.values):
                self._last = Centers(centers)
            steps = BlockSteps(self.key, self._last)
            tally: Tally = yield partial(step, steps), add_tallies
            n_empty = int(np.count_nonzero(tally.totals[:, kernels.lloyd_steps.COUNT] == 0))
            if not n_empty:
                return centers, tally
            found = yield partial(steps.farthest, n_empty), partial(_keep_farthest, n_empty)
            far = Block.of(found[:, 1:].astype(centers.dtype), np.ones(len(found)))
            centers, labels = centers.copy(), nearest(far, centers)
            rows = far.tiles, far.weights
            if not kernels.lloyd_steps.refill_from(*rows, centers, labels, tally.totals):
                raise too_few_rows(len(centers), len(centers) - n_empty)


def _explained(centers: Array, tally: Tally) -> float:
    doubled = 2 * tally.totals[:, :-2]
    return float(np.einsum("cj,cj->", centers, doubled - tally.cell_weights * centers))


class Assignment:
    """A block's labels and totals under the centres it last saw."""

    def __init__(self, block: Block, k: int) -> None:
        width = block.tiles.shape[1]
        self.labels = np.full(block.weights.shape, kernels.lloyd_steps.UNASSIGNED, np.int32)
        self.totals = np.zeros((k, width + 2))
        self.absent = np.zeros((k, 1 if block.observed is None else width))
        self._step = AssignStep(block, k)
        self._centers: Centers | None = None

    def follow(self, block: Block, centers: Centers) -> None:
        """Move every row to its nearest centre."""
        if centers is self._centers:
            return
        if block.observed is None:
            self._step.move(block, centers, self.labels, self.totals)
        else:
            self.move_to(block, nearest(block, centers))
        self._centers = centers

    def move_to(self, block: Block, labels: Array) -> None:
        """Give the rows of a block that has missing cells these labels."""
        cells = block.tiles, block.mask, block.weights
        kernels.lloyd_steps.relabel_observed(*cells, labels, self.labels, self.totals, self.absent)


@dataclass(frozen=True)
class BlockSteps:
    """What the passes of one descent do with a block, at its present centres."""

    key: str
    centers: Centers

    def _assigned(self, block: Block) -> Assignment:
        if self.key not in block.notes:
            block.notes[self.key] = Assignment(block, len(self.centers.values))
        assignment: Assignment = block.notes[self.key]
        assignment.follow(block, self.centers)
        return assignment

    def assign(self, block: Block, measured: bool) -> Tally:
        """The totals and, if `measured`, each cluster's WCSS."""
        assignment = self._assigned(block)
        wcss = block.measure(self.centers.values, assignment.labels)[1] if measured else np.zeros(1)
        return Tally(assignment.totals, assignment.absent, wcss, [])

    def finish(self, block: Block, keep_labels: bool) -> Tally:
        """The totals, and each cluster's WCSS. The block then forgets the descent."""
        tally = self.assign(block, measured=True)
        labels = block.notes.pop(self.key).labels
        (outlier_weights,), (n_outliers,) = outliers_in(block, labels, len(tally.totals))
        return tally._replace(
            labels=[labels] if keep_labels else [],
            n_rows=block.n_usable()[0],
            outlier_weights=outlier_weights,
            n_outliers=n_outliers,
        )

    def farthest(self, count: int, block: Block) -> Array:
        """The rows farthest from their centres, each preceded by its squared distance."""
        distances, _ = block.measure(self.centers.values, self._assigned(block).labels)
        distances = np.where(block.weights > 0, distances, 0.0).ravel()
        levels = np.unique(distances)[-count:]
        rows = np.flatnonzero((distances >= levels.min(initial=np.inf)) & (distances > 0))
        return _keep_farthest(count, [np.column_stack([distances[rows], block.take(rows)])])


def _keep_farthest(count: int, parts: list[Array]) -> Array:
    """Merge results of `farthest`. Ties go by the rows' values, not their positions."""
    return np.unique(np.concatenate(parts), axis=0)[::-1][:count]


def add_tallies(tallies: list[Tally]) -> Tally:
    """Merge the tallies of blocks. Adding lists joins them."""
    return Tally(*(reduce(add, parts) for parts in zip(*tallies, strict=True)))


def outliers_in(block: Block, labels: Array, k: int) -> tuple[Array, Array]:
    """For each span: the weight of each cluster's outliers, and the number of outliers."""
    rows, weights = block.outliers
    clusters, size = block.among_all(labels, k).flat[rows], len(block.spans) * k
    by_cluster = np.bincount(clusters, weights, size).reshape(-1, k)
    return by_cluster, np.bincount(clusters // k, minlength=len(block.spans))
