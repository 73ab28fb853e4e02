"""The solver for `by=`: it fits many groups at once, as the spans of one block."""

from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import progress
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import InMemory, Passes, run_passes, span_as_rows
from polars_kmeans._data.sampling import ROUNDING, distinct_by_group, points_of
from polars_kmeans._methods import batch
from polars_kmeans._methods.assign import Centers, nearest
from polars_kmeans._methods.budget import is_wide, whole_rows
from polars_kmeans._methods.lloyd import PLAIN_STEPS, Assignment, Descent, lloyd, outliers_in
from polars_kmeans._methods.solution import Settings, Solution, Tally
from polars_kmeans._methods.solver import Solver
from polars_kmeans.errors import TooFewRowsError


def fit_spans(block: Block, k: int | Array, given: Array | None, settings: Settings) -> Solution:
    """Cluster each span as if it were alone. One with too few distinct rows gets fewer centres."""
    counts = block.counts(block.spans)
    wanted = np.full(len(counts), k).clip(1, max(counts.max(), 1))
    centers = np.zeros((len(counts), wanted.max(), block.tiles.shape[1]), block.tiles.dtype)
    ks, n_iter, sample_sizes = np.zeros((3, len(counts)), np.int64)
    large = (counts > whole_rows(wanted)) | is_wide(counts, block.tiles.shape[1], wanted)
    if (small := (counts > 0) & ~large).any():
        own = None if given is None else given[small]
        ks[small], found = _fit_small(block, small, wanted[small], own, settings)
        centers[small, : found.centers.shape[1]], n_iter[small] = found.centers, found.n_iter
        if block.observed is not None:
            descents = _Descents(block, centers, ks, settings)
            (settled,) = run_passes(InMemory([block]), [lloyd(descents)])
            np.copyto(n_iter, settled.n_iter, where=descents.incomplete)
            large |= descents.emptied | np.logical_not(settled.converged)  # these go on alone
    for done, group in enumerate(np.flatnonzero(large).tolist()):
        progress.advance("Groups", done, int(large.sum()))
        solver = _alone(block, group, int(counts[group]), settings)
        solution = fit_at_most(solver, int(wanted[group]), None if given is None else given[group])
        ks[group] = own_k = len(solution.centers)
        centers[group, :own_k], sample_sizes[group] = solution.centers, solution.sample_size
        n_iter[group] = solution.n_iter + (not solution.converged)
    limit = settings.max_iter
    tally = _tally(centers, ks, block)
    return Solution(centers, tally, n_iter.clip(0, limit), n_iter <= limit, sample_sizes)


def _fit_small(
    block: Block, small: Array, k: Array, given: Array | None, settings: Settings
) -> tuple[Array, batch.Fits]:
    wanted = block.by_tile(small)[:, None]
    points = points_of(block if small.all() else replace(block, weights=block.weights * wanted))
    points, counts = distinct_by_group(points, block.counts(block.spans[small]), ROUNDING)
    ks = np.minimum(counts, k)
    return ks, batch.fit(Block.of(*points[:2], counts), ks, settings, given=given)


def _alone(block: Block, group: int, count: int, settings: Settings) -> Solver:
    rows = span_as_rows(block, group, count)
    incomplete = any(part.observed is not None for part in rows.parts)
    return Solver(rows, count, block.tiles.shape[1], settings, incomplete=incomplete)


def fit_at_most(solver: Solver, k: int, given: Array | None) -> Solution:
    """k clusters, or one for each distinct row if those are fewer."""
    try:
        return solver.fit(k, None if given is None else given[:k])
    except TooFewRowsError:  # fewer still, if some rows differ only in which cells they lack
        return fit_at_most(solver, min(k - 1, len(solver.sample(k))), given)


class _Descents(Descent):
    """Plain steps on the observed cells, for all spans that have missing ones at once."""

    def __init__(self, block: Block, centers: Array, ks: Array, settings: Settings) -> None:
        super().__init__(centers, replace(settings, max_iter=min(PLAIN_STEPS, settings.max_iter)))
        incomplete = np.logical_or.reduceat(~block.mask.all(axis=(1, 2)), block.spans[:, 0])
        self.ks, self.incomplete = ks, incomplete & (ks > 0)
        self.emptied = np.zeros(len(ks), bool)  # the spans that have lost a cluster on the way

    def assign(self) -> Passes[Tally]:
        tally: Tally = yield partial(_tally, self.centers, self.ks), itemgetter(0)
        n_filled = np.count_nonzero(tally.totals[..., kernels.lloyd_steps.COUNT], axis=1)
        self.emptied |= self.incomplete & (n_filled < self.ks)
        return tally

    finish = assign

    def update(self, tally: Tally) -> Array:
        """Move the centres in place, and return which spans gain by that."""
        means = self.centers.copy()
        tally.update(means, self.settings.spherical)
        moving: Array = self.incomplete & (means != self.centers).any(axis=(1, 2))
        self.centers[moving] = means[moving]
        return moving


def _tally(centers: Array, ks: Array, block: Block) -> Tally:
    return tally_of(block, centers, nearest(block, Centers(centers, ks)), ks > 0)


def tally_of(block: Block, centers: Array, labels: Array, found: Array) -> Tally:
    """Add up each span's clusters. `found` marks the spans that have any."""
    n_spans, k, width = centers.shape
    totals, absent = np.zeros((n_spans, k, width + 2)), np.zeros((n_spans, k, 1))
    if block.observed is None:
        kernels.lloyd_steps.add_up(block.tiles, block.weights, block.spans, labels, totals)
    else:
        assignment = Assignment(block, n_spans * k)
        assignment.move_to(block, block.among_all(labels, k))
        totals, absent = (a.reshape(n_spans, k, -1) for a in (assignment.totals, assignment.absent))
    _, wcss = block.measure(centers, labels)
    outlier_weights, n_outliers = outliers_in(block, labels, k)
    return Tally(
        totals,
        absent,
        wcss,
        [labels],
        block.n_usable() * found,
        outlier_weights * found[:, None],
        n_outliers * found,
    )
