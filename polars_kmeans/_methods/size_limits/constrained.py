"""A whole fit under size limits: search a sample, refine, and make the rows whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Rows, concatenate
from polars_kmeans._kernels.ties import TIE
from polars_kmeans._methods.lloyd import add_tallies
from polars_kmeans._methods.size_limits.flow import (
    Copies,
    Priced,
    Supply,
    Transport,
    cheapest,
    merge_copies,
    tiled,
    whole_rows,
)
from polars_kmeans._methods.size_limits.limits import Bounds, SizeLimits
from polars_kmeans._methods.solution import Effort, Settings, Solution, Tally
from polars_kmeans._methods.solver import Solver
from polars_kmeans._methods.spans import fit_at_most, tally_of
from polars_kmeans._methods.trimmed import trimming_limit

LARGE = 2**15  # points; up to this many, centres settle completely
LARGE_TOL = 1e-5  # among more, the last few to move take dozens of passes
_WARMING = 3, 1e-2  # iterations and tolerance: enough to bring centres and prices close


@dataclass(frozen=True)
class Problem:
    points: Supply
    k: int
    bounds: Bounds
    settings: Settings

    @property
    def tol(self) -> float:
        tol = self.settings.tol
        return LARGE_TOL * (len(self.points) > LARGE) if tol is None else tol

    def sample(self, size: float, strata: Array) -> Self:
        """The same problem in small. Whole-number bounds spare it from sharing points."""
        points = self.points.sample(round(size / self.k) * self.k, strata)
        scale = points.masses.sum() / self.points.masses.sum()
        least, most = np.round(np.multiply(self.bounds, scale), 6)
        return replace(self, points=points, bounds=Bounds(np.floor(least), np.ceil(most)))

    def transport(self, stop: Array) -> Transport:
        return Transport(self.points, self.k, self.settings.spherical, stop)

    def descend(
        self, starts: list[Priced], tol: float, rival: float = np.inf, warm_up: Self | None = None
    ) -> list[Priced]:
        """Lloyd's steps from each start, on all cores, and the results from best to worst.

        Far from their prices, most points must move one by one. A `warm_up` has fewer to move.
        """
        stop, max_iter = np.zeros(1, bool), self.settings.max_iter

        def run(start: Priced) -> Priced:
            if warm_up:
                start = warm_up.transport(stop).descend(start, warm_up.bounds, *_WARMING)
            return self.transport(stop).descend(start, self.bounds, max_iter, tol, rival)

        return sorted(pool.run(run, starts, stop=stop), key=attrgetter("wcss"))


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


_FIRST_MARGIN = 2.0**-10  # of the mean size; it costs next to no WCSS
_MOST_ROUNDS = 32  # more than the two margins need to double their way up to the mean size
_EASING = 0.01  # how far prices may move off a tie, as a share of the mean squared distance


class Partition(NamedTuple):
    centers: Array
    prices: Array
    labels: Array
    n_iter: int = 0  # one over the limit for a fit that was cut short
    sample_size: int = 0  # the points that the search saw, if not all


class _Round(NamedTuple):
    """Whole rows assigned to some centres."""

    clustering: Partition
    missed: Array  # how far the smallest cluster is below its limit, and the largest above
    settled: bool  # the centres are the means
    wcss: float
    means: Array

    def rank(self) -> tuple[float, bool, float]:
        return self.missed.max(), not self.settled, self.wcss


def finish(problem: Problem, copies: Copies, stop: Array, start: Priced) -> Partition:
    """The best clustering of whole rows that the start leads to."""
    transport = problem.transport(stop)
    found = transport.descend(start, problem.bounds, problem.settings.max_iter, problem.tol)
    best = min(_rounds(problem, transport, copies, found), key=_Round.rank).clustering
    _fill_empty(problem, copies, best)
    return best._replace(n_iter=found.n_iter)


def _rounds(
    problem: Problem, transport: Transport, copies: Copies, found: Priced
) -> Iterator[_Round]:
    """Counted rows need one round. Weighted rows may overstep a limit as they are made whole, and
    then the shares are held inside it by a margin. A margin of the heaviest row always suffices.
    """
    (least, most), mean = problem.bounds, problem.points.masses.sum() / problem.k
    room = np.minimum([mean - least, most - mean], copies.masses.max())
    margins, seen, cut_short = np.zeros(2), set(), found.n_iter > problem.settings.max_iter
    for _ in range(_MOST_ROUNDS):
        yield (latest := _round(problem, transport, copies, found))
        wanted = np.maximum(2 * margins + latest.missed, _FIRST_MARGIN * mean)
        wider = np.where(latest.missed > 0, np.minimum(wanted, room), margins)
        if (latest.settled or latest.wcss in seen or cut_short) and (wider == margins).all():
            return
        seen.add(latest.wcss)
        margins, inner = wider, Bounds(least + wider[0], most - wider[1])
        found = transport.descend(Priced(latest.means, found.prices), inner, max_iter=0)


def _round(problem: Problem, transport: Transport, copies: Copies, found: Priced) -> _Round:
    # A minimum that any row meets is left to `_fill_empty`, so that it never outweighs a maximum.
    least, most = problem.bounds
    bounds = Bounds(least * (least > copies.masses.min()), most)
    labels = whole_rows(transport, copies, bounds)
    means, wcss, gain = transport.average()
    sizes = np.bincount(labels[copies.rows], copies.masses[copies.rows], problem.k)
    # Balanced weights are never exact, so those rounds are ranked by their WCSS alone.
    missed = bounds.overshoot(np.array([sizes.min(), sizes.max()])) * (least < most)
    reach = _EASING * wcss / problem.points.weight
    prices = transport.eased_prices(reach) if found.prices.any() else found.prices
    settled = kernels.lloyd_steps.settled(gain, wcss, problem.tol)
    return _Round(Partition(found.centers, prices, labels), missed, settled, wcss, means)


def _fill_empty(problem: Problem, copies: Copies, clustering: Partition) -> None:
    """A cluster that held only parts of weighted rows takes the nearest row that can be spared."""
    labels, rows = clustering.labels, copies.rows
    for c in np.flatnonzero(np.bincount(labels, minlength=problem.k) == 0):
        costs = problem.points.cheapest(clustering.centers[c : c + 1])[1]
        alone = np.bincount(labels)[labels[rows]] == 1
        order = np.lexsort((labels[rows], copies.masses[rows], copies.spread(costs), alone))
        labels[rows[order[0]]] = c


_STEADY_BITS = 32  # of a centre; the rest depend on the row order, and would steer the search
_MOST_TRIMS = 10  # by then the same rows are trimmed each time, but for a few at the edge


def fit_within_limits(solver: Solver, k: int, given: Array | None, limits: SizeLimits) -> Solution:
    """The best k clusters found within the limits, with a label for each of the solver's rows."""
    blocks, settings = solver.rows.fold(lambda block: [block], concatenate), solver.settings
    rows = _Counted.of(blocks, k, limits, settings)
    follows = given is not None and (settings.refit or settings.method.textbook)
    start = given if given is not None and follows else _plain(solver, k, given)
    found, limit = rows.cluster(start, explore=not follows)
    shares = [*zip(blocks, np.split(found.labels, rows.ends[:-1]), strict=True)]
    tally = add_tallies(pool.run(lambda share: _tally(found, limit, *share), shares))
    n_iter, converged = min(found.n_iter + 1, settings.max_iter), found.n_iter <= settings.max_iter
    centers, prices = found.centers[None], found.prices
    return Solution(centers, tally, n_iter, converged, found.sample_size, limit, prices)


def _plain(solver: Solver, k: int, given: Array | None) -> Array:
    """The centres without limits, some repeated if there are fewer distinct rows than k."""
    centers = np.resize(fit_at_most(solver, k, given).centers, (k, solver.width))
    step = 2.0 ** (np.frexp(np.abs(centers).max(axis=1, keepdims=True))[1] - _STEADY_BITS)
    return np.asarray(np.round(centers / step) * step, centers.dtype)


def counted_weights(rows: Rows) -> Array:
    """Every row with a label and a weight counts towards the limits, even an outlier."""
    parts = rows.fold(lambda block: [block.readmit().weights.ravel()], concatenate)
    return np.concatenate([weights[weights > 0] for weights in parts])


@dataclass(frozen=True)
class _Counted:
    """The rows that count towards the limits, from all blocks."""

    values: Array  # with NaN for a missing cell
    pulls: Array  # on the centres: the weight, or 0 for a wild row
    masses: Array  # what each counts for
    bounds: Bounds
    ends: Array  # of each block's share
    settings: Settings

    @classmethod
    def of(cls, blocks: list[Block], k: int, limits: SizeLimits, settings: Settings) -> Self:
        weights = [block.readmit().weights.ravel() for block in blocks]
        rows = [*map(np.flatnonzero, weights)]
        ends, (_, width, _) = np.cumsum([*map(len, rows)]), blocks[0].tiles.shape
        values = np.empty((ends[-1], width), blocks[0].tiles.dtype)
        shares = [*zip(blocks, rows, np.split(values, ends[:-1]), strict=True)]
        pulls = np.concatenate(pool.run(lambda share: _copy_rows(*share), shares))
        masses, bounds = limits.measure(np.concatenate([*map(np.take, weights, rows)]), k)
        return cls(values, pulls, masses, bounds, ends, settings)

    def cluster(self, start: Array, explore: bool) -> tuple[Partition, float]:
        """The clusters, and the squared distance beyond which a row is trimmed."""
        if not self.settings.trim:
            return self._divide(self.pulls, start, explore), np.inf
        nearest = cheapest(tiled(self.values), start, np.zeros(len(start)))[0]
        kept, limit = self._trim(start, nearest[: len(self.values)])
        for done in range(_MOST_TRIMS):
            found = self._divide(self.pulls * kept, start, explore and not done)
            before, start = kept, found.centers
            kept, limit = self._trim(start, found.labels)
            if (kept == before).all():
                break
        return found, limit

    def _trim(self, centers: Array, labels: Array) -> tuple[Array, float]:
        distances = np.nansum((self.values - centers[labels].astype(float)) ** 2, axis=1)
        limit = trimming_limit(distances, self.pulls, self.settings.trim)
        return distances <= limit, limit

    def _divide(self, pulls: Array, start: Array, explore: bool) -> Partition:
        points, copies = merge_copies(self.values, self.masses, pulls)
        problem, stop = Problem(points, len(start), self.bounds, self.settings), np.zeros(1, bool)
        best = search(problem, start, explore)
        (found,) = pool.run(partial(finish, problem, copies, stop), [best], stop=stop)
        return found._replace(sample_size=min(sample_sizes(problem), default=0))


def _copy_rows(block: Block, rows: Array, values: Array) -> Array:
    """Write these rows to `values`, and return their pulls."""
    values[:] = block.take(rows)
    if block.observed is not None:
        values[replace(block, tiles=block.observed).take(rows) == 0] = np.nan
    return block.weights.take(rows)


def _tally(found: Partition, limit: float, block: Block, counted: Array) -> Tally:
    centers, labels = found.centers[None], np.zeros(block.weights.shape, np.int32)
    if len(counted) < block.n_rows:  # rows without weight go where `predict` would put them
        labels = block.cheapest(centers, found.prices[None])
    labels[block.readmit().weights > 0] = counted
    if limit < np.inf:
        block = replace(block)
        block.set_aside(block.measure(centers, labels)[0] > limit)
    return tally_of(block, centers, labels, np.ones(1, bool))
