"""Tables of one shape, each fitted with many ks in one workload."""

from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.sampling import ROUNDING, Points, distinct_by_group, positions_of
from polars_kmeans._methods import batch
from polars_kmeans._methods.budget import light
from polars_kmeans._methods.solution import Settings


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
