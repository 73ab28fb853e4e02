"""A weight for each category and flag, by how closely it relates to the other columns.

Groups show in several columns at once, so a category that relates to nothing is unlikely to mark
one. At full weight it would split the table all the same, as its levels lie cleanly apart.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.statistics import steady
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.plan import DIRECTIONAL
from polars_kmeans._prepare.steps.step import Step, Treatment, saved
from polars_kmeans._prepare.training import DEVIATION, TrainingData

if TYPE_CHECKING:
    from polars_kmeans._sql.statement import Cells, SqlRow

_FULL = 1.5  # deviations of a measurement; two even levels then have about as much variance as it
_LEAST, _MOST = 1 / 3, 4 / 3  # the weights of an unrelated category and of a closely related one
_COPY = 0.99  # of the variance explained, as a city explains its state
_MOST_INDICATORS = 1000  # the work grows with their square
_MEANING = "A category counts for more the more closely it relates to the other columns."


@dataclass(frozen=True, eq=False)
class CategoryWeights(Step):
    """x * factor. A column whose factor is 0 stays as it is."""

    key = "category_weights"
    factor: Array = saved("d", least=0)
    weight: Array = saved("d", least=0)  # of the column's feature; 1 is as much as a measurement

    @classmethod
    def learn(cls, data: TrainingData) -> list[Self]:
        plan, features = data.plan, data.plan.encoding.features
        if plan.metric in DIRECTIONAL or not plan.wraps or len(features) == 1:
            return []
        flags = plan.by_column([feature.kind == "boolean" for feature in features])
        flags = np.tile(flags, (data.n_tables, 1))
        if data.automatic.any():
            flags |= data.automatic & data.raw.shapes.is_flag
        automatic = plan.by_column([plan.asked_for(feature) == "auto" for feature in features])
        weighted = automatic & (plan.indicators | flags)
        if not 0 < weighted.any(axis=0).sum() <= _MOST_INDICATORS:
            return []
        weight, variance = np.zeros((2, *weighted.shape))
        lengths = np.diff(data.sample.spans).ravel()
        for length in np.unique(lengths[lengths > 0]):  # equally long groups are done at once
            tables = np.flatnonzero(lengths == length)
            columns = _Columns(data, tables, flags[tables])
            weight[tables], variance[tables] = columns.weights(weighted), columns.variance
        # A flag stands for both of its levels.
        factor = _FULL * _deviation(data, variance) * weight * np.where(flags, np.sqrt(2), 1)
        return [cls(steady(factor * weighted), steady(weight * weighted))]

    @property
    def _divisors(self) -> Array:
        return 1 / np.where(self.factor > 0, self.factor, 1)

    def apply(self, block: Block) -> None:
        kernels.tiles.rescale(block.tiles, block.spans, np.zeros_like(self.factor), self._divisors)

    def undo(self, points: Array) -> Array:
        return np.asarray(points * self._divisors[:, None])

    def describe(self, feature: Feature, column: int) -> Treatment | None:
        weight = self.weight[0, column]
        return Treatment(f"weight {weight:.2f}", _MEANING) if weight else None

    def sql(self, cells: Cells, row: SqlRow) -> Cells:
        return [*map(row.rescaled, cells, np.zeros_like(self.factor).T, self._divisors.T)]


def _deviation(data: TrainingData, variance: Array) -> Array:
    """For each table, the deviation that its measurements have after scaling."""
    measured = data.measurements
    mean = variance.sum(axis=1, where=measured) / np.maximum(measured.sum(axis=1), 1)
    unscaled = measured.any(axis=1) & data.shares_a_scale
    usual = 1.0 if data.plan.has_own_methods else DEVIATION
    return np.where(unscaled, np.sqrt(mean), usual)[:, None]


class _Columns:
    """The sample of some equally long tables, without any `importance`, by table and column."""

    def __init__(self, data: TrainingData, tables: Array, is_flag: Array) -> None:
        self.plan, self.is_flag = data.plan, is_flag
        sample, raw = data.sample, data.raw.shapes
        tiles = sample.spans[tables, :1] + np.arange(np.ptp(sample.spans[tables[0]]))
        values = sample.tiles[tiles].swapaxes(1, 2).astype(float, order="C")
        values = values.reshape(*is_flag.shape, -1)
        values /= data.plan.factors[:, None]
        weights = sample.weights[tiles].reshape(len(tables), -1, 1)
        lightest = weights.min(axis=1, where=weights > 0, initial=np.inf, keepdims=True)
        self.n_rows = weights.sum(axis=1, keepdims=True) / lightest
        if sample.full_weights is not None:  # flags relate only by how often their patterns recur
            weights = (weights > 0) * sample.full_weights[tiles].reshape(weights.shape)
        shares = weights / weights.sum(axis=1, keepdims=True).clip(1e-300)

        missing = np.isnan(values)
        values[missing] = 0
        present = (1 - missing @ shares).clip(1e-9)
        mean = values @ shares / present
        values -= mean
        values[missing] = 0
        values *= np.sqrt(shares).swapaxes(1, 2)
        self.deviations = values
        self.variance = np.einsum("tcr,tcr->tc", values, values) / present[..., 0]
        self.variance[self.plan.indicators & (self.variance < 1e-12)] = 0  # only rounding
        self.how_often = np.where(self.plan.indicators, mean[..., 0], (raw.mean - raw.low)[tables])

    def weights(self, weighted: Array) -> Array:
        """The fourth root of each feature's summed relations, shared with any copies of it."""
        widths = self.plan.encoding.widths
        chosen = weighted[:, widths.cumsum() - widths].sum(axis=0) > 0
        relation, by_chance = self._relations(widths, chosen)
        copies = relation >= _COPY
        total = np.maximum(relation - by_chance, 0).sum(axis=2, where=~copies)
        weights = np.zeros((len(total), len(widths)))
        weights[:, chosen] = np.clip(total**0.25, _LEAST, _MOST) / np.sqrt(1 + copies.sum(axis=2))
        return weights.repeat(widths, axis=1)

    def _relations(self, widths: Array, chosen: Array) -> tuple[Array, Array]:
        """Cramér's V² of each chosen feature with each other one, and what chance would give.

        With a number this is η², and with an Array the mean η² of its elements. All are sums of
        squared covariances, once a level is divided by the root of its share, as in
        correspondence analysis, and any other column by its deviation.
        """
        features, own = self.plan.encoding.features, chosen.repeat(widths)
        is_level = np.repeat([feature.kind == "category" for feature in features], widths)
        units = np.where(is_level, self.how_often, self.variance * widths.repeat(widths))
        units[self.variance == 0] = np.inf
        covariance = self.deviations[:, own] @ self.deviations.swapaxes(1, 2)
        squares = covariance**2 / units[:, own, None] / units[:, None]
        # Flags that are never set together are the levels of one category, and say nothing new.
        together = covariance + self.how_often[:, own, None] * self.how_often[:, None]
        both_flags = self.is_flag[:, own, None] & self.is_flag[:, None]
        squares[both_flags & (np.abs(together) < 1e-9) & (squares < _COPY)] = 0

        starts, own_starts = widths.cumsum() - widths, widths[chosen].cumsum() - widths[chosen]
        sums = np.add.reduceat(np.add.reduceat(squares, starts, axis=2), own_starts, axis=1)
        sums[:, np.arange(chosen.sum()), np.flatnonzero(chosen)] = 0  # each with itself
        n_levels = np.add.reduceat(is_level & (self.variance > 0), starts, axis=1, dtype=int)
        freedom = np.maximum(n_levels - 1, 1)
        pairs = freedom[:, chosen, None], freedom[:, None]
        return sums / np.minimum(*pairs), np.maximum(*pairs) / np.maximum(self.n_rows - 1, 1)
