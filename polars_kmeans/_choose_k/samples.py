"""The rows on which costly scores are computed, and many small fits of them at once."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import InMemory
from polars_kmeans._data.sampling import (
    ROUNDING,
    Points,
    distinct_by_group,
    positions_of,
    systematic,
)
from polars_kmeans._methods import batch
from polars_kmeans._methods.assign import nearest
from polars_kmeans._methods.budget import light
from polars_kmeans._methods.solution import Settings
from polars_kmeans._methods.solver import METHODS, Solver
from polars_kmeans._prepare.steps import Circle, Globe
from polars_kmeans._prepare.training import RARE
from polars_kmeans._prepared import PreparedData

_FEWEST_ROWS = 100  # that a few distinct rows count as, if they have so many copies
_FEW_POINTS = 10  # so few distinct rows repeat by nature, and not because a table was copied


class Sample(NamedTuple):
    """Distinct rows with their weights."""

    values: Array
    weights: Array
    sampled: bool  # or else it is the whole table
    weighted: bool  # by the user; otherwise a weight is a number of copies

    @property
    def size(self) -> int:
        return len(self.weights) if self.weighted else int(self.weights.sum())

    @property
    def block(self) -> Block:
        return Block.of(self.values, self.weights)

    def labels(self, each_centers: list[Array]) -> Array:
        """For each set of centres, every row's nearest."""
        block = self.block
        return np.array([nearest(block, c).ravel()[: block.n_rows] for c in each_centers])

    def rows(self) -> Array:
        """For each row of the table that this stands for, its distinct row."""
        points = np.arange(len(self.weights))
        return points if self.weighted else points.repeat(self.weights.astype(np.intp))


def sample_of(data: PreparedData, size: int) -> Sample:
    """All rows if there are at most `size`, and otherwise that many, evenly spaced by weight."""
    coreset, weighted = data.solver.sample(), data.options.weights is not None
    values, weights, _ = coreset.points
    whole = Sample(values, weights, sampled=False, weighted=weighted)
    if coreset.complete and whole.size <= size:
        return whole
    rows, copies = np.unique(systematic(weights, size), return_counts=True)
    return Sample(values[rows], copies.astype(float), sampled=True, weighted=weighted)


@dataclass(frozen=True)
class EvenSample:
    """Rows of equal weight, in which counts are evidence. The recommendation looks at these."""

    values: Array  # centred
    mean: Array
    solver: Solver
    embedded: bool  # and so without columns that have levels

    @classmethod
    def of(cls, data: PreparedData, most: int, embedded: bool) -> Self:
        values, weights, _ = data.solver.sample().points
        count = min(_effective_rows(weights, data.options.weights is not None), most)
        rows = _without_strays(values[systematic(weights, count)], data.options.settings.trim)
        for cosine, sine in _circles(data):
            rows[:, cosine], rows[:, sine] = _unrolled(rows[:, cosine], rows[:, sine]), 0
        settings = Settings(METHODS["auto"], spherical=data.options.settings.spherical)
        block, mean = Block.of(rows, np.ones(len(rows))), rows.mean(axis=0, dtype=float)
        solver = Solver(InMemory([block]), len(rows), len(mean), settings)
        precision = rows.dtype if embedded else float  # a table's squares may overflow Float32
        return cls(rows - mean.astype(precision), mean, solver, embedded)

    @cached_property
    def squared_lengths(self) -> Array:
        return np.asarray(np.vecdot(self.values, self.values))

    @cached_property
    def variances(self) -> Array:
        """Along the principal components, from the greatest down."""
        return np.asarray(_components(self.values).var(axis=0).clip(np.finfo(float).tiny))

    def fit(self, k: int) -> tuple[Array, Array]:
        """The labels and the centred means of k clusters, or of one for each distinct row."""
        solution = self.solver.fit(min(k, len(self.solver.sample())), keep_labels=True)
        means = solution.tally.totals[:, :-2] / solution.sizes[:, None]
        labels = solution.tally.labels[0].ravel()[: len(self.values)]
        return labels, (means - self.mean).astype(self.values.dtype)

    def jitter_along(self, labels: Array, centers: Array) -> Array:
        """Noise to add to each row's product with the line from its own centre to each other.

        It spreads the levels of a discrete column evenly, as every cut between two of them would
        otherwise be a valley. A category spreads as far as its levels lie apart along the line.
        """
        columns, jitter = self._jitter
        products: Array = jitter @ centers[:, columns].T
        products -= products[np.arange(len(labels)), labels][:, None]
        extents = []
        for category in self._categories:
            levels = centers[:, category] * np.ptp(self.values[:, category], axis=0)
            levels = np.pad(levels, [(0, 0), (0, 1)])  # one level may have no column, as in a flag
            extents.append([np.ptp(levels - own, axis=1) for own in levels])
        draws = np.random.default_rng(0).uniform(-0.5, 0.5, (len(extents), len(labels), 1))
        draws[-2:] = draws[-1:]  # the widest two spread as one, so that it takes three to agree
        for draw, extent in zip(draws, np.sort(extents, axis=0), strict=True):
            products += draw * extent[labels]
        return products

    def parts(self, n_rows: int, width: int) -> tuple[Array, list[Array]]:
        """The jittered numbers, or `width` components of them, and the categories, of some rows."""
        some = systematic(np.ones(len(self.values)), min(n_rows, len(self.values)))
        values, (columns, jitter) = self.values[some], self._jitter
        values[:, columns] += jitter[some]
        numbers = np.delete(values, [*chain(*self._categories)], axis=1)
        if numbers.shape[1] > width:
            numbers = _components(numbers)[:, :width]
        elif self.solver.settings.spherical and not self._categories:
            numbers += self.mean  # directions are taken from the origin
        return numbers, [values[:, category] for category in self._categories]

    @cached_property
    def _categories(self) -> list[list[int]]:
        """Runs of two-valued columns of which a row has at most one: flags, and dummies too."""
        if self.embedded:
            return []
        high, low = self.values == self.values.max(axis=0), self.values == self.values.min(axis=0)
        runs: list[list[int]] = []
        taken = np.ones(len(high), bool)
        for j in np.flatnonzero((high != low).all(axis=0)).tolist():
            if (taken & high[:, j]).any():
                runs.append([])
                taken[:] = False
            runs[-1].append(j)
            taken |= high[:, j]
        return runs

    @cached_property
    def _jitter(self) -> tuple[list[int], Array]:
        """The other columns that have ties, and noise that spreads each tie to the next value."""
        rng, noise, indicators = np.random.default_rng(1), {}, {*chain(*self._categories)}
        for j, column in enumerate(() if self.embedded else self.values.T):
            levels, level_of, counts = np.unique(column, return_inverse=True, return_counts=True)
            if j in indicators or len(levels) in (1, len(column)):
                continue
            low, high = _room(levels) * (counts > 1)
            if counts.max() >= RARE * len(column):  # more of a flag than a measurement
                low = high = np.full(len(levels), np.ptp(levels) / 2)
            noise[j] = rng.uniform(-low[level_of], high[level_of])
        jitter = np.array([*noise.values()], self.values.dtype)
        return [*noise], jitter.reshape(-1, len(self.values)).T


def _room(levels: Array) -> Array:
    """Below and above each level: half the way to the next, unless that is a far greater step."""
    steps = np.pad(np.diff(levels), 1, "edge")
    sides = np.array([steps[:-1], steps[1:]])
    return np.asarray(np.minimum(sides / 2, sides.min(axis=0)))


def _effective_rows(weights: Array, weighted: bool) -> int:
    """As many rows as the table has worth of evidence, which copies of it do not add to."""
    if weighted:
        kish = weights.sum() ** 2 / (weights @ weights)
        return round(max(kish, min(len(weights), _FEWEST_ROWS)))
    once = weights.min() if len(weights) > _FEW_POINTS else 1
    return round(max(len(weights), min(weights.sum() / once, _FEWEST_ROWS)))


def _without_strays(rows: Array, share: float) -> Array:
    """Leave out the share of the rows whose fifth neighbour is farthest, as trimming would."""
    if not (n_strays := int(share * len(rows))):
        return rows
    others = rows[:: len(rows) // 2000 + 1]
    distances = Block.of(rows, np.ones(len(rows))).to_all(others[None])
    nth = min(5, len(others) - 1)
    reach = np.partition(distances, nth)[:, nth]
    return np.delete(rows, reach.argsort(kind="stable")[-n_strays:], axis=0)


def _circles(data: PreparedData) -> list[tuple[int, int]]:
    """The columns of the cosine and the sine of each feature that wraps."""
    wraps = (step for step in data.recipe.steps if isinstance(step, Circle | Globe))
    appended = enumerate(wraps, data.recipe.encoding.width)
    return [(step.column, sine) for sine, step in appended if isinstance(step, Circle)]


def _unrolled(cosines: Array, sines: Array) -> Array:
    """A circle cut open where it is thinnest. Seen from the side, any ring has a dip."""
    angles, cuts = np.arctan2(sines, cosines), (np.arange(48) + 0.5**0.5) * (2 * np.pi / 48)
    crowding = np.exp(15 * np.cos(angles - cuts[:, None])).sum(axis=1)  # on a clock, within an hour
    line = (angles - cuts[crowding.argmin()]) % (2 * np.pi)
    spread = np.hypot(cosines.std(), sines.std())
    return np.asarray(line * spread / (line.std() or 1))


def _components(values: Array) -> Array:
    """The rows' scores on the principal components, from the greatest down."""
    centered = values - values.mean(axis=0, dtype=float)
    if len(values) < values.shape[1]:
        centered = np.linalg.qr(centered.T).R.T  # the same rows, in fewer columns
    scores: Array = centered @ np.linalg.eigh(centered.T @ centered).eigenvectors[:, ::-1]
    scores *= np.copysign(1, (scores * scores * scores).sum(axis=0))  # else left to chance
    return scores


class Tables(NamedTuple):
    block: Block  # a span for each table
    counts: Array  # of its distinct rows

    @classmethod
    def of(cls, values: Array, weights: Array, spherical: bool) -> Self:
        """From values by table, row and column. All tables have the same weights."""
        count, size, width = values.shape
        weights = np.tile(weights, count)
        whole = Block.of(values.reshape(-1, width), weights)
        if spherical:
            kernels.tiles.normalize(whole.tiles, False)
            whole.fill({})
        points = Points(whole.values(), weights, positions_of(whole)[: len(weights)])
        points, counts = distinct_by_group(points, np.full(count, size), ROUNDING)
        return cls(Block.of(points.values, points.weights, counts), counts)

    def fit(self, ks: Array, settings: Settings) -> tuple[Array, list[list[Array]]]:
        """The WCSS and the centres, by table and k. No table gets more clusters than rows."""
        each = np.minimum(ks, self.counts[:, None])
        spans, budget = self.block.spans.repeat(len(ks), axis=0), light(each.ravel(), settings)
        fits = batch.fit(self.block, each.ravel(), settings, spans=spans, budget=budget)
        padded = iter(fits.centers)
        centers = [[next(padded)[:k] for k in own] for own in each.tolist()]
        return np.where(each < self.counts[:, None], fits.wcss.reshape(each.shape), 0.0), centers
