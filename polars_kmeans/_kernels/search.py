"""Many small fits, each from its first start to its last move in compiled code."""

from typing import NamedTuple

import numpy as np

from .compiler import Array, kernel, step
from .descent import assign_all, descend
from .hartigan import hartigan
from .lloyd import WEIGHT
from .random import scramble
from .region import Region
from .relocation import ROUGH_TOL, relocate
from .seeding import STARTS, seed
from .state import Fit, Work, copy_line, cut, unassign
from .ties import TIE

__all__ = ["STARTS", "Fit", "Jobs", "Plan", "Region", "Work", "run"]

_MOST_ROUNDS = 12  # of relocation; only a safeguard
_WORTH_A_ROUND = 5e-4  # of the WCSS; after a round that gains less, the next rarely gains at all


class Plan(NamedTuple):
    """What all jobs have in common."""

    lloyd: bool
    hartigan: bool  # with both, the search relocates centres too
    init: int
    tol: float
    key: np.uint64


class Jobs(NamedTuple):
    """Fits to make, and room for their results."""

    spans: Array  # the first tile, and the one after the last
    ks: Array
    starts: Array  # the first start's number, and the one after the last
    trials: Array  # in each round of relocation
    centers: Array
    sizes: Array
    wcss: Array
    n_iter: Array


@step
def _copy_centers(source: Array, target: Array) -> None:
    for c in range(len(source)):
        copy_line(source, c, target, c)


@step
def _best_start(fit: Fit, work: Work, plan: Plan, first: int, last: int, best: Array) -> int:
    """Leave the best start's centres in `best`, and return its iterations."""
    least, best_n_iter = np.inf, 0
    for start in range(first, last):
        work.stream[0] = scramble(plan.key + np.uint64(start))
        unassign(fit.labels, fit.totals)
        seed(fit, work, plan.init)
        if plan.lloyd:
            tol, rival = (ROUGH_TOL, least) if plan.hartigan else (plan.tol, np.inf)
            wcss, n_iter = descend(fit, work, tol, rival)
        else:
            assign_all(fit, work)
            n_iter = hartigan(fit, work)
            wcss = assign_all(fit, work)
        if wcss < least * (1 - TIE):
            least, best_n_iter = wcss, n_iter
            _copy_centers(fit.centers, best)
        if work.stop[0]:
            break
    return best_n_iter


@kernel
def run(
    jobs: Jobs, first: int, last: int, plan: Plan, rows: Fit, region: Region, work: Work
) -> None:
    """Do some of the jobs. Any centres that they already hold are the given start."""
    for job in range(first, last):
        if jobs.starts[job, 0] == jobs.starts[job, 1]:  # a chain that this table does without
            continue
        fit = cut(rows, jobs.spans[job, 0], jobs.spans[job, 1], jobs.ks[job])
        best = jobs.centers[job][: jobs.ks[job]]
        _copy_centers(best, fit.centers)
        n_iter = _best_start(fit, work, plan, jobs.starts[job, 0], jobs.starts[job, 1], best)
        if work.stop[0]:
            return
        _copy_centers(best, fit.centers)
        unassign(fit.labels, fit.totals)
        wcss = assign_all(fit, work)
        for round_ in range(_MOST_ROUNDS * (plan.lloyd and plan.hartigan)):
            plain = relocate(fit, region, work, jobs.trials[job] * (round_ > 0))
            n_iter = hartigan(fit, work)
            before, wcss = wcss, assign_all(fit, work)
            if (
                plain
                or jobs.trials[job] == 0
                or (round_ > 0 and wcss >= before * (1 - _WORTH_A_ROUND))
            ):
                break
        _copy_centers(fit.centers, best)
        jobs.wcss[job], jobs.n_iter[job] = wcss, n_iter
        for c in range(len(best)):
            jobs.sizes[job, c] = fit.totals[c, WEIGHT]
