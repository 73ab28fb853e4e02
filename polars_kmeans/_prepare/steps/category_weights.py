"""A weight for each category and flag, by how closely it relates to the other columns.

Groups show in several columns at once, so a category that relates to nothing is unlikely to mark
one. At full weight it would split the table all the same, as its levels lie cleanly apart.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.statistics import steady
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare import guesses
from polars_kmeans._prepare.metrics import DIRECTIONAL
from polars_kmeans._prepare.steps.step import Step, Treatment, saved
from polars_kmeans._prepare.training import TrainingData

if TYPE_CHECKING:
    from polars_kmeans._sql.row import Cells, SqlRow

_FULL = 1.5  # deviations of a measurement; two even levels then have about as much variance as it
_LEAST = 1 / 3  # the weight of an unrelated category
_COPY = 0.99  # of the variance explained, as a city explains its state
_RAREST = 0.05  # a rarer level counts as one with this share, or it would get its own cluster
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
        weighted = _to_weigh(data)
        if not 0 < weighted.any(axis=0).sum() <= _MOST_INDICATORS:
            return []
        widths = [feature.width for feature in data.plan.encoding.features]
        factor, weight = np.zeros((2, *weighted.shape))
        for tables, values, weights in _by_length(data.sample):
            columns = _Columns.of(values, weights, data, tables)
            weight[tables] = _weights(columns, data, weighted[tables]).repeat(widths, axis=1)
            full = _FULL * _deviation(columns, data, tables)
            factor[tables] = full[:, None] * weight[tables] * _level_factors(columns)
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


def _to_weigh(data: TrainingData) -> Array:
    """By table and column: the categories and flags whose scaling is ours to choose."""
    plan, features = data.plan, data.plan.encoding.features
    if plan.metric in DIRECTIONAL or not plan.wraps or len(features) == 1:
        return np.zeros((data.n_tables, plan.encoding.width), bool)
    automatic = plan.by_column([plan.asked_for(feature) == "auto" for feature in features])
    return np.asarray(automatic & (plan.indicators | _flags(data)))


def _flags(data: TrainingData) -> Array:
    """By table and column: the Booleans, and the numbers that are as good as one."""
    encoding = data.plan.encoding
    booleans = data.plan.by_column([feature.kind == "boolean" for feature in encoding.features])
    return np.asarray(booleans | (data.automatic & data.raw.shapes.is_flag))


def _by_length(sample: Block) -> Iterator[tuple[Array, Array, Array]]:
    """Tables with equally many tiles: their numbers, a copy of their columns, and the weights."""
    lengths = np.diff(sample.spans).ravel()
    for length in np.unique(lengths[lengths > 0]):
        tables = np.flatnonzero(lengths == length)
        tiles = sample.spans[tables, :1] + np.arange(length)
        values = sample.tiles[tiles].swapaxes(1, 2).astype(float, order="C")
        values = values.reshape(*values.shape[:2], -1)
        yield tables, values, sample.weights[tiles].reshape(len(tables), -1)


class _Columns(NamedTuple):
    """A sample's columns, without any `importance`. Arrays are indexed by table and column."""

    deviations: Array  # of each row from the mean, times the root of its share; 0 if missing
    variance: Array
    share: Array  # of an indicator or a flag: how often it is set
    is_flag: Array
    n_rows: Array  # counting the lightest as one

    @classmethod
    def of(cls, values: Array, weights: Array, data: TrainingData, tables: Array) -> Self:
        shares = weights / weights.sum(axis=1, keepdims=True).clip(1e-300)
        missing = np.isnan(values)
        values[missing] = 0
        present = 1 - (missing @ shares[..., None]) if missing.any() else np.ones(1)
        mean = values @ shares[..., None] / present.clip(1e-9)
        values -= mean
        values[missing] = 0
        values *= np.sqrt(shares)[:, None]
        if data.plan.importance:
            values, mean = values / data.plan.factors[:, None], mean / data.plan.factors[:, None]
        variance = np.einsum("tcr,tcr->tc", values, values) / present.clip(1e-9)[..., 0]
        raw = data.raw.shapes
        share = np.where(data.plan.indicators, mean[..., 0], (raw.mean - raw.low)[tables])
        variance[data.plan.indicators & (variance < 1e-12)] = 0  # a constant, but for rounding
        n_rows = 1 / shares.min(axis=1, where=shares > 0, initial=1)
        return cls(values, variance, share, _flags(data)[tables], n_rows)


def _weights(columns: _Columns, data: TrainingData, weighted: Array) -> Array:
    """By table and feature: the fourth root of its summed relations, shared with any copies."""
    starts = np.array([own.start for own in data.plan.encoding.slices])
    chosen = weighted[:, starts].any(axis=0)
    relation, by_chance = _relations(columns, data, chosen)
    copies = relation >= _COPY
    total = np.maximum(relation - by_chance, 0).sum(axis=2, where=~copies)
    weights = np.zeros((len(weighted), len(starts)))
    weights[:, chosen] = np.clip(total**0.25, _LEAST, 1) / np.sqrt(1 + copies.sum(axis=2))
    return weights


def _relations(columns: _Columns, data: TrainingData, chosen: Array) -> tuple[Array, Array]:
    """Cramér's V² of each chosen feature with each other one, and what chance alone would give.

    With a number this is η², and with an Array the mean η² of its elements. All are sums of
    squared covariances, once a level is divided by the root of its share, as in correspondence
    analysis, and any other column by its deviation.
    """
    encoding, by_column = data.plan.encoding, data.plan.by_column
    is_level = by_column([feature.kind == "category" for feature in encoding.features])
    sizes = by_column([feature.size for feature in encoding.features])
    units = np.where(is_level, columns.share, columns.variance * sizes)
    units = np.where(columns.variance > 0, units, np.inf)
    own = by_column(chosen.tolist())
    covariance = columns.deviations[:, own] @ columns.deviations.swapaxes(1, 2)
    squares = covariance**2 / units[:, own, None] / units[:, None]
    # Flags that are never set together are the levels of one category, and say nothing new.
    together = covariance + columns.share[:, own, None] * columns.share[:, None]
    both_flags = columns.is_flag[:, own, None] & columns.is_flag[:, None]
    squares[(np.abs(together) < 1e-9) & both_flags & (squares < _COPY)] = 0

    widths = np.array([feature.width for feature in encoding.features])
    starts, own_starts = widths.cumsum() - widths, widths[chosen].cumsum() - widths[chosen]
    sums = np.add.reduceat(np.add.reduceat(squares, starts, axis=2), own_starts, axis=1)
    sums[:, np.arange(chosen.sum()), np.flatnonzero(chosen)] = 0
    n_levels = np.add.reduceat((is_level & (columns.variance > 0)).astype(int), starts, axis=1)
    freedom = np.maximum(n_levels - 1, 1)
    pairs = freedom[:, chosen, None], freedom[:, None]
    by_chance = np.maximum(*pairs) / np.maximum(columns.n_rows - 1, 1)[:, None, None]
    return sums / np.minimum(*pairs), by_chance


def _level_factors(columns: _Columns) -> Array:
    """A rare level says more than a common one, and counts a little more.

    The exponent is half way from plain indicators to correspondence analysis. A flag stands for
    both of its levels.
    """
    of_one, of_zero = (
        (2 * np.maximum(share, _RAREST)) ** -0.25 for share in (columns.share, 1 - columns.share)
    )
    return np.where(columns.is_flag, np.hypot(of_one, of_zero), of_one)


def _deviation(columns: _Columns, data: TrainingData, tables: Array) -> Array:
    """For each table, the deviation that its measurements have after scaling."""
    usual = np.full(len(tables), 1.0 if data.plan.has_own_methods else guesses.DEVIATION)
    if not data.automatic.any():
        return usual
    measured = guesses.measurements(data)[tables]
    mean = columns.variance.sum(axis=1, where=measured) / np.maximum(measured.sum(axis=1), 1)
    return np.where(guesses.share_a_scale(data)[tables] & (mean > 0), np.sqrt(mean), usual)
