"""Fit many tables at once: the spans of one block."""

from dataclasses import replace

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import progress
from polars_kmeans._data.blocks import Array, Block, block_rows
from polars_kmeans._data.distinct import ROUNDING, distinct_by_group, points_of
from polars_kmeans._data.passes import InMemory
from polars_kmeans._methods import batch
from polars_kmeans._methods.budget import is_wide, whole_rows
from polars_kmeans._methods.settings import Settings
from polars_kmeans._methods.solution import Solution
from polars_kmeans._methods.solver import Solver


def fit_groups(block: Block, k: int, given: Array | None, settings: Settings) -> Solution:
    """Cluster each span as if it were alone. One with too few distinct rows gets fewer centres."""
    counts = block.counts(block.spans)
    k = max(min(k, int(counts.max())), 1)
    centers = np.zeros((len(counts), k, block.tiles.shape[1]), block.tiles.dtype)
    ks, n_iter, sample_sizes = np.zeros((3, len(counts)), np.int64)
    large = (counts > whole_rows(k)) | is_wide(counts, block.tiles.shape[1], k)
    if (small := (counts > 0) & ~large).any():
        own = None if given is None else given[small]
        ks[small], found = _fit_small(block, small, k, own, settings)
        centers[small, : found.centers.shape[1]], n_iter[small] = found.centers, found.n_iter
    for done, group in enumerate(np.flatnonzero(large).tolist()):
        progress.advance("Groups", done, int(large.sum()))
        solver = _alone(block, group, int(counts[group]), settings)
        ks[group] = own_k = min(k, len(solver.sample(k)))
        solution = solver.fit(own_k, None if given is None else given[group, :own_k])
        centers[group, :own_k], sample_sizes[group] = solution.centers, solution.sample_size
        n_iter[group] = solution.n_iter + (not solution.converged)
    limit = settings.max_iter
    return Solution(
        centers, *_tallied(block, centers, ks), n_iter.clip(0, limit), n_iter <= limit, sample_sizes
    )


def _fit_small(
    block: Block, small: Array, k: int, given: Array | None, settings: Settings
) -> tuple[Array, batch.Fits]:
    wanted = block.by_tile(small)[:, None]
    points = points_of(block if small.all() else replace(block, weights=block.weights * wanted))
    points, counts = distinct_by_group(points, block.counts(block.spans[small]), ROUNDING)
    ks = np.minimum(counts, k)
    return ks, batch.fit(Block.of(*points[:2], counts), ks, settings, given=given)


def _alone(block: Block, group: int, count: int, settings: Settings) -> Solver:
    width, (first, last) = block.tiles.shape[1], block.spans[group].tolist()
    size = -(-block_rows(count, width) // block.lanes)
    parts = [block.cut(start, min(start + size, last)) for start in range(first, last, size)]
    return Solver(InMemory(parts), count, width, settings)


def _tallied(block: Block, centers: Array, ks: Array) -> tuple[Array, Array, list[Array], Array]:
    """The totals and WCSS of each span's clusters, the labels, and how many rows have one."""
    labels = block.label(centers, ks)[0]
    totals = np.zeros((*centers.shape[:2], centers.shape[2] + 2))
    kernels.lloyd.add_up(block.tiles, block.weights, block.spans, labels, totals)
    return totals, block.measure(centers, labels)[1], [labels], block.n_usable() * (ks > 0)
