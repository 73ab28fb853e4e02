"""A whole fit under size limits: search a sample, refine on larger ones, make the rows whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Rows, concatenate
from polars_kmeans._data.sampling import equal_runs, positions_of
from polars_kmeans._kernels.ties import TIE
from polars_kmeans._methods.assign import Centers, nearest
from polars_kmeans._methods.lloyd import add_tallies
from polars_kmeans._methods.size_limits.flow import Copies, Priced, Supply, Transport, whole_rows
from polars_kmeans._methods.size_limits.limits import Bounds, SizeLimits
from polars_kmeans._methods.solution import Effort, Settings, Solution, Tally
from polars_kmeans._methods.solver import Solver
from polars_kmeans._methods.spans import fit_at_most, tally_of
from polars_kmeans._methods.trimmed import trimming_limit

_STEADY_BITS = 32  # of a centre; the rest depend on the row order, and would steer the search
_MOST_TRIMS = 10  # by then the same rows are trimmed each time, but for a few at the edge
_LARGE = 2**15  # points; up to this many, centres settle completely
_LARGE_TOL = 1e-5  # among more, the last few to move take dozens of passes
_WIDE = 48  # columns. Among more, other starts cost ten times the fit, and gain under 1%.
_WIDE_TOL = 2e-4  # most of their WCSS is noise that no centre can gain on

_SAMPLE, _PER_CLUSTER = 2048, 48  # the least points that the search sees, in all and per cluster
_GROWTH = 6  # from one sample to the next; prices from a much smaller one are far off
_FEWEST = 6  # points for each cluster, in a sample worth warming up on
_WORTH_WARMING = 50_000  # multiply-adds in a pass; with fewer, the extra call costs more
_WARMING = 3, 1e-2  # iterations and tolerance: enough to bring centres and prices close
_AT_ONCE = 4  # attempts in a round, and contenders that go on from the search
_ROUNDS: dict[Effort, int] = {"quick": 2, "normal": 8, "thorough": 48}
_ROUND_WORK = 4e6  # multiply-adds in a pass; a larger problem gets fewer rounds, in proportion
_OVERHEAD = 8  # what a distance costs beyond its columns, counted in columns
_ROUGH_TOL = 1e-4  # enough to rank attempts
_SAME = 3e-4  # attempts this close in WCSS have found the same clusters
_CLOSE = 0.02  # and these may change places on a larger sample
_NUDGE = 0.2  # of a cluster's radius: a few rows change sides, and the layout stays
_MOST_NUDGES = 3  # rounds of them, while they gain

_FIRST_MARGIN = 2.0**-10  # of the mean size; it costs next to no WCSS
_MOST_ROUNDINGS = 32  # more than the two margins need to double their way up to the mean size
_EASING = 0.01  # how far prices may move off a tie, as a share of the mean squared distance


class WholeRows(NamedTuple):
    """Whole rows in clusters."""

    centers: Array
    prices: Array
    labels: Array  # of the rows that count
    n_iter: int = 0  # one over the limit for a fit that was cut short
    sample_size: int = 0  # the points that the search saw, if not all


def fit_within_limits(solver: Solver, k: int, given: Array | None, limits: SizeLimits) -> Solution:
    """The best k clusters found within the limits, with a label for each of the solver's rows."""
    blocks, settings = solver.rows.fold(lambda block: [block], concatenate), solver.settings
    rows = _CountedRows(blocks, k, limits, settings)
    if given is not None and (settings.refit or settings.method.textbook):
        found, limit = rows.cluster(given, explore=False)
    else:
        found, limit = rows.cluster(_without_limits(solver, k, given), explore=True)
    parts = [*zip(blocks, rows.labels_by_block(found), strict=True)]
    solution = Solution(
        found.centers[None],
        add_tallies(pool.run(lambda part: _tally(found.centers, limit, *part), parts)),
        n_iter=min(found.n_iter + 1, settings.max_iter),
        converged=found.n_iter <= settings.max_iter,
        sample_size=found.sample_size,
        limit=limit,
        prices=found.prices,
    )
    limits.check_met(solution.sizes[0])
    return solution


def counted_weights(rows: Rows) -> Array:
    """Every row with a label and a weight counts towards the limits, even an outlier."""
    parts = rows.fold(lambda block: [block.readmit().weights.ravel()], concatenate)
    return np.concatenate([weights[weights > 0] for weights in parts])


def _without_limits(solver: Solver, k: int, given: Array | None) -> Array:
    """The plain centres, some repeated if there are fewer distinct rows than k."""
    centers = np.resize(fit_at_most(solver, k, given).centers, (k, solver.width))
    step = 2.0 ** (np.frexp(np.abs(centers).max(axis=1, keepdims=True))[1] - _STEADY_BITS)
    return np.asarray(np.round(centers / step) * step, centers.dtype)


def _tally(centers: Array, limit: float, block: Block, labels: Array) -> Tally:
    if limit < np.inf:
        block = replace(block)
        block.mark_outliers(block.as_if_complete(block.measure(centers, labels)[0]) > limit)
    return tally_of(block, centers[None], labels, np.ones(1, bool))


class _CountedRows:
    """The rows that count towards the limits, from all blocks, and which of them are equal."""

    def __init__(self, blocks: list[Block], k: int, limits: SizeLimits, settings: Settings) -> None:
        self.blocks, self.settings = blocks, settings
        all_weights = [block.readmit().weights for block in blocks]
        self.rows = [*map(np.flatnonzero, all_weights)]
        self.weights = self._joined([block.weights for block in blocks])  # 0 for an outlier
        masses, self.bounds = limits.measure(self._joined(all_weights), k)
        self.complete = all(block.observed is None for block in blocks)
        matrix = np.empty((len(masses), blocks[0].tiles.shape[1]), blocks[0].tiles.dtype)
        parts = [*zip(blocks, self.rows, self._split(matrix), strict=True)]
        positions = pool.run(lambda part: _read(*part), parts)
        self.copies = _equal_rows(matrix, np.concatenate(positions), masses, self.complete)
        self.firsts = self.copies.rows[self.copies.starts[:-1]]
        self.values = matrix.take(self.firsts, axis=0)

    def _split(self, by_row: Array) -> list[Array]:
        return np.split(by_row, np.cumsum([*map(len, self.rows)])[:-1])

    def _joined(self, by_block: list[Array]) -> Array:
        return np.concatenate([*map(np.take, by_block, self.rows)])

    def labels_by_block(self, found: WholeRows) -> list[Array]:
        """Labels for all rows. One that does not count goes where `predict` would put it."""
        centers, by_block = Centers(found.centers, prices=found.prices[None]), []
        parts = zip(self.blocks, self.rows, self._split(found.labels), strict=True)
        for block, rows, counted in parts:
            labels = np.zeros_like(block.weights, np.int32)
            if len(rows) < block.n_rows:
                labels = nearest(block, centers)
            labels.flat[rows] = counted
            by_block.append(labels)
        return by_block

    def cluster(self, start: Array, explore: bool) -> tuple[WholeRows, float]:
        """The clusters, and the squared distance beyond which a row is trimmed."""
        labels = pool.run(partial(nearest, centers=Centers(start)), self.blocks)
        if not self.settings.trim:
            return self._partition(self.weights, start, labels, explore), np.inf
        kept, limit = self._trim(start, labels)
        for _ in range(_MOST_TRIMS):
            found = self._partition(self.weights * kept, start, labels, explore)
            start, labels, explore = found.centers, self.labels_by_block(found), False
            before = kept
            kept, limit = self._trim(start, labels)
            if (kept == before).all():
                break
        return found, limit

    def _trim(self, centers: Array, labels: list[Array]) -> tuple[Array, float]:
        pairs = zip(self.blocks, labels, strict=True)
        distances = self._joined(
            [block.as_if_complete(block.measure(centers, own)[0]) for block, own in pairs]
        )
        limit = trimming_limit(distances, self.weights, self.settings.trim)
        return distances <= limit, limit

    def _partition(
        self, weights: Array, start: Array, labels: list[Array], explore: bool
    ) -> WholeRows:
        rows, starts, masses = self.copies
        masses, weights = (np.add.reduceat(each[rows], starts[:-1]) for each in (masses, weights))
        strata = self._joined(labels)[self.firsts].astype(np.int16)  # which sorts fastest
        points = Supply(self.values, masses, weights / masses, strata, self.complete)
        problem = Problem(points, len(start), self.bounds, self.settings)
        return _solve(problem, self.copies, start, explore)


def _read(block: Block, rows: Array, values: Array) -> Array:
    """Copy rows to `values`, with NaN for a missing cell. Returns the positions that order them."""
    values[:] = block.take(rows)
    if block.observed is not None:
        values[replace(block, tiles=block.observed).take(rows) == 0] = np.nan
        block = replace(block, tiles=block.tiles * block.observed)
    return np.asarray(positions_of(block)[rows])


def _equal_rows(values: Array, positions: Array, masses: Array, complete: bool) -> Copies:
    if not complete:
        values = np.hstack([np.nan_to_num(values), np.isnan(values)])
    rows, firsts = equal_runs(positions, values)
    starts = np.append(firsts, len(rows))
    if len(firsts) < len(rows) and masses.min() < masses.max():
        # Copies in order of mass add up to the same bits in any row order.
        points = np.arange(len(firsts)).repeat(np.diff(starts))
        rows = rows[np.lexsort((masses[rows], points))]
    return Copies(rows, starts, masses)


@dataclass(frozen=True)
class Problem:
    """Points to be divided among k clusters within bounds."""

    points: Supply
    k: int
    bounds: Bounds
    settings: Settings

    @property
    def tol(self) -> float:
        if self.settings.tol is not None:
            return self.settings.tol
        return _LARGE_TOL if len(self.points) > _LARGE else 0.0

    @property
    def is_wide(self) -> bool:
        """Whether the points are many, whole, and have more columns than the centres span."""
        n_points, width = self.points.values.shape
        many = n_points > _sample_size(self.k) and self.settings.effort != "thorough"
        return many and self.points.complete and width > max(self.k, _WIDE)

    def sample(self, size: float) -> Self:
        """The same problem in small. Whole-number bounds spare it from dividing points."""
        points = self.points.sample(round(size / self.k) * self.k)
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


def _solve(problem: Problem, copies: Copies, start: Array, explore: bool) -> WholeRows:
    """The best partition that is found from a start, and if asked from others too."""
    points, stop, best = problem.points, np.zeros(1, bool), Priced.free(start)
    if problem.is_wide:
        return pool.run(partial(_finish_in_span, problem, copies, stop), [best], stop=stop)[0]
    if problem.bounds.overshoot(np.bincount(points.strata, points.masses, problem.k)).any():
        best = _search(problem, best, explore)
    (found,) = pool.run(partial(_finish, problem, copies, stop), [best], stop=stop)
    return found._replace(sample_size=min(_sample_sizes(problem), default=0))


def _search(problem: Problem, start: Priced, explore: bool) -> Priced:
    """Centres and prices from growing samples, for `problem` to finish."""
    levels = [*map(problem.sample, _sample_sizes(problem)), problem]
    if not explore:
        return _refined(problem, levels, [start])
    rng = np.random.default_rng(int(problem.settings.salt("sized")))
    found = _explore(levels[0], start, rng)
    if len(levels) > 1:
        return _refined(problem, levels[1:], found)
    return _nudged(problem, _refined(problem, levels, found), rng)


def _sample_size(k: int) -> int:
    return max(_SAMPLE, _PER_CLUSTER * k)


def _sample_sizes(problem: Problem) -> list[int]:
    """The sizes of the growing samples that come before the problem itself."""
    size, n_points = _sample_size(problem.k), len(problem.points)
    if n_points <= 2 * size:
        return []
    n_samples = int(np.ceil(np.log(n_points / size) / np.log(_GROWTH)))
    return [round(size * (n_points / size) ** (step / n_samples)) for step in range(n_samples)]


def _explore(problem: Problem, start: Priced, rng: np.random.Generator) -> list[Priced]:
    """Descend from a few starts. Unless all agree, try more, and move centres of the best."""
    points, k, settings = problem.points, problem.k, problem.settings
    work, size = len(points) * k * (start.centers.shape[1] + _OVERHEAD), len(points) / _GROWTH
    warm_up = problem.sample(size) if work >= _WORTH_WARMING and size >= _FEWEST * k else None

    def fresh(n_starts: int) -> list[Priced]:
        return [Priced.free(points.draw(k, rng)) for _ in range(n_starts)]

    starts = [start, *fresh((settings.n_init or _AT_ONCE) - 1)]
    found = problem.descend(starts, _ROUGH_TOL, warm_up=warm_up)
    if found[-1].wcss <= found[0].wcss * (1 + _SAME):
        return found
    n_rounds = int(_ROUNDS[settings.effort] * min(_ROUND_WORK / work, 1))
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


def _refined(problem: Problem, levels: list[Problem], ranked: list[Priced]) -> Priced:
    """Take the best attempt through each level, with those that differ from it but come close."""
    for level in levels:
        kept, most = ranked[:1], 1 if len(level.points) > _LARGE else _AT_ONCE
        for each in ranked[1:]:
            if kept[-1].wcss * (1 + _SAME) < each.wcss < kept[0].wcss * (1 + _CLOSE):
                kept.append(each)
        ranked = kept[:most]
        if level is not problem or len(ranked) > 1:
            ranked = level.descend(ranked, _LARGE_TOL)
    return ranked[0]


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


class _Rounding(NamedTuple):
    """Whole rows assigned to some centres."""

    partition: WholeRows
    missed: Array  # how far the smallest cluster is below its limit, and the largest above
    settled: bool  # the centres are the means
    wcss: float
    means: Array

    def rank(self) -> tuple[float, bool, float]:
        return self.missed.max(), not self.settled, self.wcss


def _finish(problem: Problem, copies: Copies, stop: Array, start: Priced) -> WholeRows:
    """Settle the centres on all points: first in shares of points, then in whole rows."""
    transport = problem.transport(stop)
    found = transport.descend(start, problem.bounds, problem.settings.max_iter, problem.tol)
    best = min(_roundings(problem, transport, copies, found), key=_Rounding.rank).partition
    _fill_empty(problem, copies, best)
    return best._replace(n_iter=found.n_iter)


def _finish_in_span(problem: Problem, copies: Copies, stop: Array, start: Priced) -> WholeRows:
    """Settle the centres of wide points, with each assign step in at most k dimensions.

    Which centre is cheapest for a point depends only on its projection on the centres' span.
    """
    points, settings = problem.points, problem.settings
    tol = _WIDE_TOL if settings.tol is None else settings.tol
    centers, prices, squares = start.centers, start.prices, points.sum_of_squares()
    for n_iter in count():
        basis = np.linalg.qr(centers.T)[0]
        flat = replace(problem, points=replace(points, values=points.values @ basis))
        transport = flat.transport(stop)
        found = transport.descend(Priced(centers @ basis, prices), problem.bounds, max_iter=0)
        wcss = found.wcss + max(squares - flat.points.sum_of_squares(), 0.0)
        totals, means = transport.totals(points.values), centers.copy()
        gain = kernels.lloyd_steps.update(means, totals, settings.spherical)
        settled = kernels.lloyd_steps.settled(gain, wcss, tol)
        if settled or n_iter == settings.max_iter:
            break
        centers, prices = means, found.prices
    flat = replace(flat, settings=replace(settings, tol=tol * wcss / (found.wcss or 1)))
    partition = _finish(flat, copies, stop, found)
    n_iter = n_iter if settled else settings.max_iter + 1
    return partition._replace(centers=partition.centers @ basis.T, n_iter=n_iter)


def _roundings(
    problem: Problem, transport: Transport, copies: Copies, found: Priced
) -> Iterator[_Rounding]:
    """Make the rows whole, again and again until they meet the limits and the centres settle.

    Counted rows need this once. Weighted rows may overstep a limit, and then the shares are held
    inside it by a margin. A margin of the heaviest row always suffices.
    """
    (least, most), mean = problem.bounds, problem.points.masses.sum() / problem.k
    room = np.minimum([mean - least, most - mean], copies.masses.max())
    margins, seen, cut_short = np.zeros(2), set(), found.n_iter > problem.settings.max_iter
    for _ in range(_MOST_ROUNDINGS):
        yield (latest := _round(problem, transport, copies, found))
        wanted = np.maximum(2 * margins + latest.missed, _FIRST_MARGIN * mean)
        wider = np.where(latest.missed > 0, np.minimum(wanted, room), margins)
        if (latest.settled or latest.wcss in seen or cut_short) and (wider == margins).all():
            return
        seen.add(latest.wcss)
        margins, inner = wider, Bounds(least + wider[0], most - wider[1])
        found = transport.descend(Priced(latest.means, found.prices), inner, max_iter=0)


def _round(problem: Problem, transport: Transport, copies: Copies, found: Priced) -> _Rounding:
    bounds, missed = problem.bounds, np.zeros(2)
    if bounds.least <= copies.masses.min():  # left to `_fill_empty`, so as not to outweigh `most`
        bounds = bounds._replace(least=0.0)
    labels = whole_rows(transport, copies, bounds)
    means, wcss, gain = transport.average()
    if problem.bounds.least < problem.bounds.most:  # balanced weights are never exact
        sizes = np.bincount(labels[copies.rows], copies.masses[copies.rows], problem.k)
        missed = bounds.overshoot(np.array([sizes.min(), sizes.max()]))
    reach = _EASING * wcss / problem.points.weight
    prices = transport.eased_prices(reach) if found.prices.any() else found.prices
    settled = kernels.lloyd_steps.settled(gain, wcss, problem.tol)
    return _Rounding(WholeRows(found.centers, prices, labels), missed, settled, wcss, means)


def _fill_empty(problem: Problem, copies: Copies, partition: WholeRows) -> None:
    """A cluster that held only parts of weighted rows takes the nearest row that can be spared."""
    labels, rows = partition.labels, copies.rows
    for c in np.flatnonzero(np.bincount(labels, minlength=problem.k) == 0):
        costs = np.nansum((problem.points.values - partition.centers[c]) ** 2, axis=1)
        alone = np.bincount(labels)[labels[rows]] == 1
        order = np.lexsort((labels[rows], copies.masses[rows], copies.spread(costs), alone))
        labels[rows[order[0]]] = c
