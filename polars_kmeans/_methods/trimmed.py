"""Trimmed k-means: the centres that are best once the farthest share of the rows is left out."""

from dataclasses import replace
from functools import partial, reduce
from itertools import count
from operator import add
from typing import NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import InMemory, Mapped, Passes, Rows, concatenate, run_passes
from polars_kmeans._kernels.ties import TIE
from polars_kmeans._methods import batch, budget
from polars_kmeans._methods.assign import Centers, middle, nearest, nearest_distances
from polars_kmeans._methods.coreset import Coreset, subsamples
from polars_kmeans._methods.lloyd import Descent, lloyd
from polars_kmeans._methods.search import SAMPLE_TOL
from polars_kmeans._methods.solution import Settings, Solution, Tally, best_of, too_few_rows
from polars_kmeans._methods.wide import POLISH_TOL, search_wide

_STARTS = 10  # from random rows, which are seldom outliers
_PATIENCE = 3  # searches in a row that find nothing better
_BAND = 1.25  # the factor within which a large sample knows the limit


def fit_trimmed(
    rows: Rows, sample: Coreset, k: int, given: Array | None, settings: Settings, incomplete: bool
) -> Solution:
    """Search on the sample. Where it differs from the rows, finish on those."""
    if len(sample) < k:
        raise too_few_rows(k, len(sample))
    wide = not settings.method.textbook and budget.is_wide(len(sample), sample.width, k)
    if given is None and wide:
        given = _search_wide(sample, k, settings)
    if given is None:
        given = _search(sample, k, settings)
    tol = POLISH_TOL if wide else 0.0
    (found,) = _concentrate(sample.rows, [given], settings, settings.tol or tol)
    centers, limit = found.centers, found.limit
    if incomplete or not sample.complete:
        polish = lloyd(Descent(centers, settings, max(tol, SAMPLE_TOL)))
        centers = run_passes(_kept(rows, found), [polish])[0].centers
        band = (0.0, np.inf) if sample.complete else (limit / _BAND, limit * _BAND)
        distances, weights = rows.fold(partial(_distances, Centers(centers), band), _merged)
        limit = trimming_limit(distances, weights, settings.trim)
    found = replace(found, centers=centers, limit=limit)
    labelling = lloyd(Descent(centers, replace(settings, max_iter=0)))
    (final,) = run_passes(_kept(rows, found), [labelling])
    size = 0 if sample.complete else len(sample)
    return replace(found, centers=final.centers, tally=final.tally, sample_size=size)


def _search(sample: Coreset, k: int, settings: Settings) -> Array:
    """Trim from random starts, and then alternate with plain searches of the rows that are kept."""
    size, ks = int(budget.whole_rows(k)), np.array([k])
    block = sample.block() if len(sample) <= size else subsamples(sample, size, k, 1, settings)
    rows = InMemory([block])
    drawn = batch.seeds(block, k, replace(settings, init="random"), settings.n_init or _STARTS)
    best = best_of(_concentrate(rows, [*batch.fit(block, ks, settings).centers, *drawn], settings))
    failures = 0
    for round_ in count(1):
        kept = _within(Centers(best.centers), best.limit, block)
        if failures == _PATIENCE or np.count_nonzero(kept.weights) < k:
            break
        starts = batch.fit(kept, ks, settings.reseeded(round_)).centers
        (rival,) = _concentrate(rows, [*starts], settings)
        if rival.wcss < best.wcss * (1 - TIE):
            best, failures = rival, 0
        else:
            failures += 1
    return best.centers


def _search_wide(sample: Coreset, k: int, settings: Settings) -> Array | None:
    """Search all rows, and those nearest the middle, among which no outlier can take a centre.

    Random starts never come close to the wide search. Returns None if that does not suit the rows.
    """
    one = replace(settings, max_iter=0)
    (central,) = _concentrate(sample.rows, [middle(sample.points.values)[None]], one)
    found = [
        search_wide(rows, k, None, settings) for rows in (sample.rows, _kept(sample.rows, central))
    ]
    starts = [start.centers for start in found if start]
    if len(starts) < len(found):
        return None
    return best_of(_concentrate(sample.rows, starts, settings, POLISH_TOL)).centers


def _concentrate(
    rows: Rows, starts: list[Array], settings: Settings, tol: float = 0.0
) -> list[Solution]:
    """Descend from each start on rows in memory, leaving out the farthest at every step."""
    descents = [_TrimmedDescent(start, settings.plain_steps(), tol) for start in starts]
    found = run_passes(rows, [lloyd(descent) for descent in descents])
    return [replace(each, limit=own.limit) for each, own in zip(found, descents, strict=True)]


class _TrimmedDescent(Descent):
    """Its assign step labels the rows, finds the limit, and adds up the rows within it."""

    limit = np.inf

    def assign(self) -> Passes[Tally]:
        centers = Centers(self.centers)
        parts: list[_Labelled] = yield partial(_labelled, centers), concatenate
        distances = np.concatenate([part.distances.ravel() for part in parts])
        weights = np.concatenate([part.block.weights.ravel() for part in parts])
        self.limit = trimming_limit(distances, weights, self.settings.trim)
        wcss = (weights * distances)[distances <= self.limit].sum()
        totals = reduce(add, pool.run(self._add_up, parts))
        self.wcss, self._tally = float(wcss), Tally(totals, np.zeros((len(totals), 1)), wcss, [])
        self._last = centers
        return self._tally

    def finish(self) -> Passes[Tally]:
        settled = self.settings.max_iter > 0 and np.array_equal(self.centers, self._last.values)
        return self._tally if settled else (yield from self.assign())

    def _add_up(self, part: "_Labelled") -> Array:
        block, labels, distances = part
        kept, (k, width) = block.weights * (distances <= self.limit), self.centers.shape
        totals = np.zeros((k, width + 2))
        kernels.lloyd_steps.add_up(block.tiles, kept, block.spans, labels, totals[None])
        return totals


class _Labelled(NamedTuple):
    block: Block
    labels: Array
    distances: Array


def _labelled(centers: Centers, block: Block) -> list[_Labelled]:
    labels = nearest(block, centers)
    return [_Labelled(block, labels, block.measure(centers.values, labels)[0])]


def trimming_limit(distances: Array, weights: Array, share: float) -> float:
    """The distance beyond which that share of the rows lies, rounded up. Ties are all kept."""
    counted = weights > 0
    distances, weights = distances[counted], weights[counted]
    unit = weights.min()
    allowed = np.ceil(share * weights.sum() / unit * (1 - TIE))  # counted in the lightest rows
    n_near = int(max(len(distances) - allowed - 1, 0))  # which are kept whatever they weigh
    far = distances.argpartition(n_near)[n_near:]
    far = far[distances[far].argsort()[::-1]]
    n_beyond = weights[far[:-1]].cumsum().searchsorted(allowed * unit * (1 + TIE))
    last, trimmed = distances[far[n_beyond]], distances[far[:n_beyond]]
    beyond = trimmed[trimmed > last * (1 + TIE)]
    return float((last + beyond[-1]) / 2) if len(beyond) else np.inf


def _kept(rows: Rows, solution: Solution) -> Rows:
    """The rows, with those beyond a solution's limit marked as outliers."""
    return Mapped(rows, partial(_within, Centers(solution.centers), solution.limit))


def _within(centers: Centers, limit: float, block: Block) -> Block:
    block = replace(block, notes={})
    block.mark_outliers(block.as_if_complete(nearest_distances(block, centers)) > limit)
    return block


def _distances(centers: Centers, band: tuple[float, float], block: Block) -> Array:
    distances = block.as_if_complete(nearest_distances(block, centers)).clip(*band)
    return _merged([np.array([distances.ravel(), block.weights.ravel()])])


def _merged(parts: list[Array]) -> Array:
    """The distinct distances, and the weight at each."""
    distances, weights = np.hstack(parts)
    distances, each = np.unique(distances, return_inverse=True)
    return np.array([distances, np.bincount(each, weights)])
