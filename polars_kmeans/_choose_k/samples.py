"""The rows on which costly scores are computed, and many small fits of them at once."""

from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.sampling import ROUNDING, Points, distinct_by_group, positions_of
from polars_kmeans._methods import batch
from polars_kmeans._methods.budget import light
from polars_kmeans._methods.solution import Settings
from polars_kmeans._prepared import PreparedData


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
        return np.array([block.label(c)[0].ravel()[: block.n_rows] for c in each_centers])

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
    rows, copies = np.unique(evenly_spaced(weights, size), return_counts=True)
    return Sample(values[rows], copies.astype(float), sampled=True, weighted=weighted)


def evenly_spaced(weights: Array, count: int) -> Array:
    """A systematic sample. Rows are in an order fixed by their values, so it needs no seed."""
    running = np.cumsum(weights)
    # An irrational phase keeps the marks off the edges between rows.
    rows: Array = running.searchsorted((np.arange(count) + 0.5**0.5) * (running[-1] / count))
    return rows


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

    def fit(
        self, ks: Array, settings: Settings, more_trials: int = 0
    ) -> tuple[Array, list[list[Array]]]:
        """The WCSS and the centres, by table and k. No table gets more clusters than rows.

        The search is light, with `more_trials` of relocation for each cluster after the first.
        """
        each = np.minimum(ks, self.counts[:, None])
        spans = self.block.spans.repeat(len(ks), axis=0)
        budget = light(each.ravel(), settings)
        budget = budget._replace(trials=budget.trials + more_trials * (each.ravel() - 1))
        fits = batch.fit(self.block, each.ravel(), settings, spans=spans, budget=budget)
        padded = iter(fits.centers)
        centers = [[next(padded)[:k] for k in own] for own in each.tolist()]
        return np.where(each < self.counts[:, None], fits.wcss.reshape(each.shape), 0.0), centers
