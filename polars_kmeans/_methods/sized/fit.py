"""A whole fit under size limits."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Rows, concatenate
from polars_kmeans._methods.assignment import add_tallies
from polars_kmeans._methods.groups import fit_at_most, tally_of
from polars_kmeans._methods.settings import Settings
from polars_kmeans._methods.sized.finish import Clustering, finish
from polars_kmeans._methods.sized.limits import Bounds, Limits
from polars_kmeans._methods.sized.points import cheapest, merge_copies, tiled
from polars_kmeans._methods.sized.problem import Problem
from polars_kmeans._methods.sized.search import sample_sizes, search
from polars_kmeans._methods.solution import Solution, Tally
from polars_kmeans._methods.solver import Solver
from polars_kmeans._methods.trimmed import trimming_limit

_STEADY_BITS = 32  # of a centre; the rest depend on the row order, and would steer the search
_MOST_TRIMS = 10  # by then the same rows are trimmed each time, but for a few at the edge


def fit_sized(solver: Solver, k: int, given: Array | None, limits: Limits) -> Solution:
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
    def of(cls, blocks: list[Block], k: int, limits: Limits, settings: Settings) -> Self:
        weights = [block.readmit().weights.ravel() for block in blocks]
        rows = [*map(np.flatnonzero, weights)]
        ends, (_, width, _) = np.cumsum([*map(len, rows)]), blocks[0].tiles.shape
        values = np.empty((ends[-1], width), blocks[0].tiles.dtype)
        shares = [*zip(blocks, rows, np.split(values, ends[:-1]), strict=True)]
        pulls = np.concatenate(pool.run(lambda share: _copy_rows(*share), shares))
        masses, bounds = limits.measure(np.concatenate([*map(np.take, weights, rows)]), k)
        return cls(values, pulls, masses, bounds, ends, settings)

    def cluster(self, start: Array, explore: bool) -> tuple[Clustering, float]:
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

    def _divide(self, pulls: Array, start: Array, explore: bool) -> Clustering:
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


def _tally(found: Clustering, limit: float, block: Block, counted: Array) -> Tally:
    centers, labels = found.centers[None], np.zeros(block.weights.shape, np.int32)
    if len(counted) < block.n_rows:  # rows without weight go where `predict` would put them
        labels = block.cheapest(centers, found.prices[None])
    labels[block.readmit().weights > 0] = counted
    if limit < np.inf:
        block = replace(block)
        block.set_aside(block.measure(centers, labels)[0] > limit)
    return tally_of(block, centers, labels, np.ones(1, bool))
