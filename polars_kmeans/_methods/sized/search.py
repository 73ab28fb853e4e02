"""Finding good centres under size limits: search a small sample, then refine on larger ones."""

from operator import attrgetter

import numpy as np

from polars_kmeans._data import progress
from polars_kmeans._data.blocks import Array
from polars_kmeans._kernels.ties import TIE
from polars_kmeans._methods.settings import Effort
from polars_kmeans._methods.sized.problem import LARGE, LARGE_TOL, Problem
from polars_kmeans._methods.sized.transport import Priced

_SAMPLE, _PER_CLUSTER = 2048, 48  # the least points that the search sees, in all and per cluster
_GROWTH = 6  # from one sample to the next; prices from a much smaller one are far off
_FEWEST = 6  # points for each cluster, in a sample worth warming up on
_WORTH_WARMING = 50_000  # multiply-adds in a pass; with fewer, the extra call costs more

_AT_ONCE = 4  # attempts in a round, and contenders that go on from the search
_ROUNDS: dict[Effort, int] = {"quick": 2, "normal": 8, "thorough": 48}
_ROUND_WORK = 4e6  # multiply-adds in a pass; a larger problem gets fewer rounds, in proportion
_OVERHEAD = 8  # what a distance costs beyond its columns, counted in columns

_ROUGH_TOL = 1e-4  # enough to rank attempts
_SAME = 3e-4  # attempts this close in WCSS have found the same clusters
_CLOSE = 0.02  # and these may change places on a larger sample
_NUDGE = 0.2  # of a cluster's radius: a few rows change sides, and the layout stays
_MOST_NUDGES = 3  # rounds of them, while they gain


def search(problem: Problem, plain: Array, explore: bool) -> Priced:
    """Centres and prices for `problem` to finish, found from `plain` and if asked elsewhere too."""
    strata = problem.points.cheapest(plain)[0]
    if not problem.bounds.overshoot(np.bincount(strata, problem.points.masses, problem.k)).any():
        return Priced.free(plain)
    rng = np.random.default_rng(int(problem.settings.salt("sized")))
    levels = [*(problem.sample(size, strata) for size in sample_sizes(problem)), problem]
    found = _explore(levels[0], plain, rng) if explore else [Priced.free(plain)]
    for level in levels[explore and len(levels) > 1 :]:
        found = _contenders(found)[: 1 if len(level.points) > LARGE else _AT_ONCE]
        if level is not problem or len(found) > 1:
            found = level.descend(found, LARGE_TOL)
    return _nudged(problem, found[0], rng) if explore and len(levels) == 1 else found[0]


def sample_sizes(problem: Problem) -> list[int]:
    """Those of the growing samples that come before the problem itself."""
    size, n_points = max(_SAMPLE, _PER_CLUSTER * problem.k), len(problem.points)
    count = int(np.ceil(np.log(n_points / size) / np.log(_GROWTH))) * (n_points > 2 * size)
    return [round(size * (n_points / size) ** (step / count)) for step in range(count)]


def _explore(problem: Problem, plain: Array, rng: np.random.Generator) -> list[Priced]:
    """Descend from a few starts. Unless all agree, try more, and move centres of the best."""
    points, k, settings = problem.points, problem.k, problem.settings
    work, size = len(points) * k * (plain.shape[1] + _OVERHEAD), len(points) / _GROWTH
    warms = work >= _WORTH_WARMING and size >= _FEWEST * k
    warm_up = problem.sample(size, points.cheapest(plain)[0]) if warms else None

    def fresh(count: int) -> list[Priced]:
        return [Priced.free(points.draw(k, rng)) for _ in range(count)]

    starts = [Priced.free(plain), *fresh((settings.n_init or _AT_ONCE) - 1)]
    found = problem.descend(starts, _ROUGH_TOL, warm_up=warm_up)
    agreed = found[-1].wcss <= found[0].wcss * (1 + _SAME)
    n_rounds = 0 if agreed else int(_ROUNDS[settings.effort] * min(_ROUND_WORK / work, 1))
    for done in range(n_rounds):
        progress.advance("Searching", done, n_rounds)
        moved = [_relocated(found[0], place, rng) for place in points.draw(_AT_ONCE // 2, rng)]
        found += problem.descend(fresh(_AT_ONCE // 2) + moved, _ROUGH_TOL, found[0].wcss, warm_up)
        found.sort(key=attrgetter("wcss"))
    return found


def _relocated(start: Priced, place: Array, rng: np.random.Generator) -> Priced:
    """Any one centre moved to a place, at the price that is charged there."""
    centers, prices, c = start.centers.copy(), start.prices.copy(), rng.integers(len(start.prices))
    centers[c], prices[c] = place, prices[((centers - place) ** 2).sum(axis=1).argmin()]
    return Priced(centers, prices)


def _contenders(ranked: list[Priced]) -> list[Priced]:
    """The best, and those that differ from it but come close."""
    kept = ranked[:1]
    for each in ranked[1:]:
        if kept[-1].wcss * (1 + _SAME) < each.wcss < kept[0].wcss * (1 + _CLOSE):
            kept.append(each)
    return kept


def _nudged(problem: Problem, best: Priced, rng: np.random.Generator) -> Priced:
    """Among few rows, Lloyd's steps stall at many slightly different borders. Try some of them."""
    spread = _NUDGE * np.sqrt(best.wcss / problem.points.weight / best.centers.shape[1])
    for _ in range(_MOST_NUDGES):
        nudges, before = rng.normal(0, spread, (_AT_ONCE, *best.centers.shape)), best.wcss
        starts = [Priced(best.centers + nudge, best.prices) for nudge in nudges]
        best = problem.descend([best, *starts], problem.tol, before)[0]
        if best.wcss * (1 + TIE) >= before:
            break
    return best
