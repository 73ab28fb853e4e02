"""Finding good centres on a sample, for passes over all rows to finish."""

from dataclasses import replace

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import together
from polars_kmeans._methods import batch, budget
from polars_kmeans._methods.lloyd import lloyd
from polars_kmeans._methods.sample import Sample
from polars_kmeans._methods.settings import Method, Settings
from polars_kmeans._methods.solution import Start, best_of, first_best
from polars_kmeans._methods.thinning import thin

SAMPLE_TOL = 1e-5  # smaller gains on a sample are its own noise
_SAME = 1e-4  # contenders this close in WCSS count as having found the same clusters
_ALIKE = 1e-3  # of the WCSS; centres that differ by less are the same but for a few rows
_ENOUGH_AGREEING = 3  # contenders; two may share a mistake


def on_all_rows(sample: Sample, k: int, given: Array | None, settings: Settings) -> list[Start]:
    """The whole fit in compiled code, on a sample that holds every distinct row."""
    found = batch.fit(Block.of(*sample.points[:2]), np.array([k]), settings, given=given)
    n_iter, limit = int(found.n_iter[0]), settings.max_iter
    return [Start(found.centers[0], min(n_iter, limit), n_iter <= limit)]


def seeds(sample: Sample, k: int, given: Array | None, settings: Settings) -> list[Start]:
    """A textbook start for each of `n_init`, drawn from a small sample."""
    size = budget.thinned_rows(k, sample.points.values.shape[1])
    count = budget.textbook_starts(sample.n_distinct, settings)
    drawn = batch.seeds(thin(sample, size, k, 1, settings), k, settings, count)
    return [Start(centers, sample_size=size) for centers in drawn]


_STEPS = Method(seeds, lloyd=True, hartigan=False)


def glance(sample: Sample, k: int, settings: Settings) -> Start | None:
    """Clusters so plain that all contenders find them in few rows. More search would not pay."""
    size, width = budget.glance_rows(k), sample.points.values.shape[1]
    plan = budget.sampled(k, width, settings)
    ks = np.full(len(plan.starts), k)
    fits = batch.fit(thin(sample, size, k, len(ks), settings), ks, settings, budget=plan)
    whole, steps = Block.of(*sample.points[:2]), replace(settings, method=_STEPS, tol=SAMPLE_TOL)
    fits = batch.fit(whole, ks, steps, spans=whole.spans.repeat(len(ks), 0), given=fits.centers)
    best = int(first_best(fits.wcss))
    if max(_apart(fits, best)) > _ALIKE * fits.wcss[best]:
        return None
    return Start(fits.centers[best], sample_size=size, wcss=fits.wcss[best])


def _apart(fits: batch.Fits, best: int) -> Array:
    """What it would cost each fit to move its centres to the nearest of the best one's."""
    gaps = ((fits.centers[:, :, None] - fits.centers[best]) ** 2).sum(axis=3, dtype=float)
    costs: Array = (gaps.min(axis=2) * fits.sizes).sum(axis=1)
    return costs


def search(sample: Sample, k: int, given: Array | None, settings: Settings) -> list[Start]:
    """Search several small samples, and let their results compete on the large one."""
    width, found = sample.points.values.shape[1], []
    size = budget.thinned_rows(k, width)
    plan = budget.sampled(k, width, settings)
    ks = np.full(len(plan.starts), k)
    for round_ in range(budget.rounds(sample.n_distinct)):
        reseeded = replace(settings, seed=settings.seed + (round_ << 64))
        block = thin(sample, size, k, len(ks), reseeded)
        contenders = batch.fit(block, ks, reseeded, budget=plan, given=given).centers
        found += together(sample.rows, [lloyd(each, settings, SAMPLE_TOL) for each in contenders])
        best = best_of(found)
        agreeing = sum(other.wcss <= best.wcss * (1 + _SAME) for other in found)
        if agreeing >= min(_ENOUGH_AGREEING, len(ks)):
            break
    if not sample.complete:
        return [Start(best.centers, sample_size=size, wcss=best.wcss)]
    (best,) = together(sample.rows, [lloyd(best.centers, settings, settings.tol or 0.0)])
    return [Start(best.centers, int(best.n_iter), bool(best.converged), size)]
