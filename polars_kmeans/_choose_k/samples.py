"""The rows on which costly scores are computed, and many small fits of them at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import progress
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
from polars_kmeans._space import PreparedData

_FEWEST_ROWS = 100  # that a few distinct rows count as, if they have so many copies
_FEW_POINTS = 10  # so few distinct rows repeat by nature, and not because a table was copied
_NEIGHBOUR, _MOST_NEIGHBOURS = 5, 2_000  # a stray's nth neighbour, among so many rows, is far
_CUTS = 48  # places at which a circle may be cut open
_NARROWNESS = 15  # of the von Mises kernel that counts the rows at a cut: on a clock, an hour
_VALUES_AT_ONCE = 2**20  # small tables are fitted together, in a block of a few megabytes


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
    def block(self) -> Block:
        """For distances. NumPy's products are no faster, and their threads spin against ours."""
        return Block.of(self.values, np.ones(len(self.values)))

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
        extents = [self._extents(category, centers) for category in self._categories]
        draws = np.random.default_rng(0).uniform(-0.5, 0.5, (len(extents), len(labels), 1))
        draws[-2:] = draws[-1:]  # the widest two spread as one, so that it takes three to agree
        for draw, extent in zip(draws, np.sort(extents, axis=0), strict=True):
            products += draw * extent[labels]
        return products

    def _extents(self, category: list[int], centers: Array) -> Array:
        """For the line between each two centres, the range of the levels' products with it."""
        products = centers[:, category] * np.ptp(self.values[:, category], axis=0)
        products = np.pad(products, [(0, 0), (0, 1)])  # one level may have no column, as in a flag
        return np.asarray(np.ptp(products - products[:, None], axis=2))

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
        two_valued = np.flatnonzero((high != low).all(axis=0))
        runs: list[list[int]] = []
        for j in two_valued.tolist():
            if runs and not high[np.ix_(high[:, j], runs[-1])].any():
                runs[-1].append(j)
            else:
                runs.append([j])
        return runs

    @cached_property
    def _jitter(self) -> tuple[list[int], Array]:
        """The other columns that have ties, and noise that spreads each tie to the next value."""
        rng, noise, indicators = np.random.default_rng(1), {}, {*chain(*self._categories)}
        for j, column in enumerate(() if self.embedded else self.values.T):
            levels, level_of, counts = np.unique(column, return_inverse=True, return_counts=True)
            if j in indicators or len(levels) in (1, len(column)):
                continue
            below, above = _room(levels, counts)[:, level_of]
            noise[j] = rng.uniform(-below, above)
        jitter = np.array([*noise.values()], self.values.dtype)
        return [*noise], jitter.reshape(-1, len(self.values)).T


def _room(levels: Array, counts: Array) -> Array:
    """Below and above each tie: half the way to the next level, unless that step is far greater."""
    if counts.max() >= RARE * counts.sum():  # more of a flag than a measurement
        return np.full((2, len(levels)), np.ptp(levels) / 2)
    steps = np.pad(np.diff(levels), 1, "edge")
    sides = np.array([steps[:-1], steps[1:]])
    return np.asarray(np.minimum(sides / 2, sides.min(axis=0)) * (counts > 1))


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
    others = rows[:: len(rows) // _MOST_NEIGHBOURS + 1]
    nth = min(_NEIGHBOUR, len(others) - 1)
    reach = np.partition(distances_between(rows, others), nth)[:, nth]
    return np.delete(rows, reach.argsort(kind="stable")[-n_strays:], axis=0)


def distances_between(rows: Array, others: Array) -> Array:
    """The squared distance from each of the rows to each of the others."""
    return Block.of(rows, np.ones(len(rows))).to_all(others[None])


def _circles(data: PreparedData) -> list[tuple[int, int]]:
    """The columns of the cosine and the sine of each feature that wraps."""
    wraps = (step for step in data.recipe.steps if isinstance(step, Circle | Globe))
    appended = enumerate(wraps, data.recipe.encoding.width)
    return [(step.column, sine) for sine, step in appended if isinstance(step, Circle)]


def _unrolled(cosines: Array, sines: Array) -> Array:
    """A circle cut open where it is thinnest. Seen from the side, any ring has a dip."""
    angles = np.arctan2(sines, cosines)
    cuts = (np.arange(_CUTS) + 0.5**0.5) * (2 * np.pi / _CUTS)  # none at a round value
    crowding = np.exp(_NARROWNESS * np.cos(angles - cuts[:, None])).sum(axis=1)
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


def in_batches(title: str, n_tables: int, n_values: int) -> Iterator[int]:
    """How many tables of `n_values` to fit at a time, while the progress bar counts them."""
    at_once = max(_VALUES_AT_ONCE // n_values, 2)
    for done in range(0, n_tables, at_once):
        progress.advance(title, done, n_tables)
        yield min(at_once, n_tables - done)


class Tables(NamedTuple):
    """Small tables of one shape, which are fitted together."""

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
