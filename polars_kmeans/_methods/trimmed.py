"""Trimmed k-means: the centres that are best once the farthest share of the rows is left out."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Mapped, Rows, run_passes
from polars_kmeans._kernels.ties import TIE
from polars_kmeans._methods import batch, budget
from polars_kmeans._methods.coreset import Coreset, thin
from polars_kmeans._methods.lloyd import lloyd
from polars_kmeans._methods.search import SAMPLE_TOL
from polars_kmeans._methods.solution import Settings, Solution, first_best, too_few_rows, update

_STARTS = 10  # from random rows, which are seldom outliers
_PATIENCE = 3  # searches in a row that find nothing better
_BAND = 1.25  # the factor within which a large sample knows the limit


class _Trimmed(NamedTuple):
    centers: Array
    wcss: float
    limit: float
    kept: Array  # the rows' weights, or 0 beyond the limit
    n_iter: int  # one over the limit if it was cut short


def fit_trimmed(
    rows: Rows, sample: Coreset, k: int, given: Array | None, settings: Settings, gaps: bool
) -> Solution:
    """Search on the sample. Where it differs from the rows, finish on those."""
    if len(sample) < k:
        raise too_few_rows(k, len(sample))
    start = _search(sample, k, settings) if given is None else given
    centers, _, limit, _, n_iter = _concentrate(Block.of(*sample.points[:2]), start, settings)
    if gaps or not sample.complete:
        kept = Mapped(rows, partial(_within, centers, limit))
        centers = run_passes(kept, [lloyd(centers, settings, SAMPLE_TOL)])[0].centers
        band = (0.0, np.inf) if sample.complete else (limit / _BAND, limit * _BAND)
        distances, weights = rows.fold(partial(_distances, centers, band), _merged)
        limit = trimming_limit(distances, weights, settings.trim)
    kept = Mapped(rows, partial(_within, centers, limit))
    (final,) = run_passes(kept, [lloyd(centers, replace(settings, max_iter=0), 0.0)])
    converged, size = n_iter <= settings.max_iter, 0 if sample.complete else len(sample)
    return replace(
        final,
        n_iter=min(n_iter, settings.max_iter),
        converged=converged,
        sample_size=size,
        limit=limit,
    )


def _search(sample: Coreset, k: int, settings: Settings) -> Array:
    """Trim from random starts, and then alternate with plain searches of the rows that are kept."""
    size = int(budget.whole_rows(k))
    block = (
        Block.of(*sample.points[:2]) if len(sample) <= size else thin(sample, size, k, 1, settings)
    )
    drawn = batch.seeds(block, k, replace(settings, init="random"), settings.n_init or _STARTS)
    starts = [*batch.fit(block, np.array([k]), settings).centers, *drawn]
    found = [_concentrate(block, start, settings) for start in starts]
    best, failures, round_ = found[int(first_best([each.wcss for each in found]))], 0, 0
    while failures < _PATIENCE and np.count_nonzero(best.kept) >= k:
        reseeded = replace(settings, seed=settings.seed + ((round_ := round_ + 1) << 64))
        (start,) = batch.fit(replace(block, weights=best.kept), np.array([k]), reseeded).centers
        rival = _concentrate(block, start, settings)
        best, failures = (rival, 0) if rival.wcss < best.wcss * (1 - TIE) else (best, failures + 1)
    return best.centers


def _concentrate(block: Block, centers: Array, settings: Settings) -> _Trimmed:
    """Assign, leave out the farthest, and average the rest, until nothing changes."""
    centers, n_iter, gain = centers.copy(), 0, 1.0
    while True:
        labels = block.label(centers)[0]
        distances = block.measure(centers, labels)[0]
        limit = trimming_limit(distances.ravel(), block.weights.ravel(), settings.trim)
        kept = block.weights * (distances <= limit)
        if not gain or n_iter == settings.max_iter:
            return _Trimmed(
                centers, float((kept * distances).sum()), limit, kept, n_iter + bool(gain)
            )
        totals = np.zeros((1, len(centers), centers.shape[1] + 2))
        kernels.lloyd_steps.add_up(block.tiles, kept, block.spans, labels, totals)
        gain, n_iter = update(centers, totals, settings.spherical), n_iter + 1


def trimming_limit(distances: Array, weights: Array, share: float) -> float:
    """Beyond it lies that share of the rows, rounded up. Rows that tie at the edge are all kept."""
    distances, weights = distances[weights > 0], weights[weights > 0]
    order, unit = distances.argsort()[::-1], weights.min()
    allowed = np.ceil(share * weights.sum() / unit * (1 - TIE)) * unit * (1 + TIE)
    last = distances[order[min(weights[order].cumsum().searchsorted(allowed), len(order) - 1)]]
    beyond = distances[distances > last * (1 + TIE)]
    return float((last + beyond.min()) / 2) if len(beyond) else np.inf


def _within(centers: Array, limit: float, block: Block) -> Block:
    block = replace(block, notes={})
    block.set_aside(block.measure(centers, block.label(centers)[0])[0] > limit)
    return block


def _distances(centers: Array, band: tuple[float, float], block: Block) -> Array:
    distances = block.measure(centers, block.label(centers)[0])[0].clip(*band)
    return _merged([np.array([distances.ravel(), block.weights.ravel()])])


def _merged(parts: list[Array]) -> Array:
    """The distinct distances, and the weight at each."""
    distances, weights = np.hstack(parts)
    distances, each = np.unique(distances, return_inverse=True)
    return np.array([distances, np.bincount(each, weights)])
