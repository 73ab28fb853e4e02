"""Finding good centres on a sample, for passes over all rows to finish."""

from dataclasses import replace

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.passes import run_passes
from polars_kmeans._methods import batch, budget
from polars_kmeans._methods.assign import nearest
from polars_kmeans._methods.coreset import Coreset, subsamples
from polars_kmeans._methods.lloyd import Descent, lloyd
from polars_kmeans._methods.numbering import by_match
from polars_kmeans._methods.solution import Settings, Start, best_of, first_best

SAMPLE_TOL = 1e-5  # smaller gains on a sample are its own noise
_SAME = 1e-4  # contenders this close in WCSS count as having found the same clusters
_ALIKE = 1e-3  # of the WCSS; centres that differ by less are the same but for a few rows
_ENOUGH_AGREEING = 3  # contenders; two may share a mistake


def on_all_rows(sample: Coreset, k: int, given: Array | None, settings: Settings) -> list[Start]:
    """The whole fit in compiled code, on a sample that holds every distinct row."""
    found = batch.fit(sample.block(), np.array([k]), settings, given=given)
    n_iter, limit = int(found.n_iter[0]), settings.max_iter
    return [Start(found.centers[0], min(n_iter, limit), n_iter <= limit)]


def seeds(sample: Coreset, k: int, settings: Settings) -> list[Start]:
    """A textbook start for each of `n_init`, drawn from a small sample."""
    size = budget.subsample_rows(k, sample.width)
    count = budget.textbook_starts(sample.n_distinct, settings)
    drawn = batch.seeds(subsamples(sample, size, k, 1, settings), k, settings, count)
    return [Start(centers, sample_size=size) for centers in drawn]


def search_briefly(sample: Coreset, k: int, settings: Settings) -> Start | None:
    """The search's first rung, on few rows. Returns None unless all contenders agree."""
    size = budget.first_rung_rows(k)
    contenders, whole = _contenders(sample, size, k, None, settings), sample.block()
    ks, spans = np.full(len(contenders), k), whole.spans.repeat(len(contenders), axis=0)
    fits = batch.fit(whole, ks, settings.plain_steps(tol=SAMPLE_TOL), spans=spans, given=contenders)
    best = int(first_best(fits.wcss))
    if max(_apart(fits, best)) > _ALIKE * fits.wcss[best]:
        return None
    return Start(fits.centers[best], sample_size=size, wcss=fits.wcss[best])


def _contenders(
    sample: Coreset, size: int, k: int, given: Array | None, settings: Settings
) -> Array:
    """The best centres of each of a few small samples."""
    plan = budget.sampled(k, sample.width, settings)
    ks = np.full(len(plan.starts), k)
    block = subsamples(sample, size, k, len(ks), settings)
    return batch.fit(block, ks, settings, budget=plan, given=given).centers


def _apart(fits: batch.Fits, best: int) -> Array:
    """What it would cost each fit to move its centres to the nearest of the best one's."""
    squares = ((fits.centers[:, :, None] - fits.centers[best]) ** 2).sum(axis=3, dtype=float)
    costs: Array = (squares.min(axis=2) * fits.sizes).sum(axis=1)
    return costs


def search(sample: Coreset, k: int, given: Array | None, settings: Settings) -> list[Start]:
    """Search several small samples, and let their results compete on the large one."""
    size, found = budget.subsample_rows(k, sample.width), []
    for round_ in range(budget.rounds(sample.n_distinct)):
        contenders = _contenders(sample, size, k, given, settings.reseeded(round_))
        runs = [lloyd(Descent(each, settings, SAMPLE_TOL)) for each in contenders]
        found += run_passes(sample.rows, runs)
        best = best_of(found)
        agreeing = sum(other.wcss <= best.wcss * (1 + _SAME) for other in found)
        if agreeing >= min(_ENOUGH_AGREEING, len(contenders)):
            break
    if not sample.complete:
        return [Start(best.centers, sample_size=size, wcss=best.wcss)]
    (best,) = run_passes(sample.rows, [lloyd(Descent(best.centers, settings, settings.tol or 0.0))])
    return [Start(best.centers, int(best.n_iter), bool(best.converged), size)]


_FAR_BETTER = 0.2  # of the WCSS: twice the most that reshuffling gained on unchanged real tables
_SAME_MEANING = 0.98  # of the rows: with so few moved, the segments still mean what they meant


def refit(sample: Coreset, given: Array, best: Start, settings: Settings) -> Start:
    """The search's best, or else the given centres as they settle. Either is in the given order.

    On real tables, quite different clusterings lie within a few percent of each other in WCSS. The
    best one on next month's rows would often reshuffle the segments for next to nothing.
    """
    tol = (settings.tol or 0.0) if sample.complete else SAMPLE_TOL
    descents = Descent(given, settings, tol), Descent(best.centers, replace(settings, max_iter=0))
    settled, found = run_passes(sample.rows, [*map(lloyd, descents)])
    if found.wcss < (1 - _FAR_BETTER) * settled.wcss:
        return _in_order_of(given, best)
    best = _in_order_of(settled.centers, best)
    block = sample.block()
    agree = nearest(block, best.centers) == nearest(block, settled.centers)
    if np.average(agree, weights=block.weights) >= _SAME_MEANING:
        return best
    converged = bool(settled.converged) if sample.complete else None
    return Start(settled.centers, int(settled.n_iter), converged, best.sample_size, settled.wcss)


def _in_order_of(centers: Array, start: Start) -> Start:
    return replace(start, centers=start.centers[by_match(start.centers, centers).argsort()])
