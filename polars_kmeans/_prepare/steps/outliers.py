"""Values far from the rest of their column, whose rows shape neither the scaling nor the centres.

The bulk of a column grows from its middle, and takes in each value within `_REACH` times its own
range. The sample shows which columns may have values beyond that, and one pass then lists them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.statistics import Sorted
from polars_kmeans._features.encode import LARGEST
from polars_kmeans._features.feature import Feature
from polars_kmeans._kernels.ties import TIE
from polars_kmeans._prepare.plan import DIRECTIONAL
from polars_kmeans._prepare.steps.step import Step, Treatment, saved
from polars_kmeans._prepare.training import TrainingData
from polars_kmeans.errors import plural

if TYPE_CHECKING:
    from polars_kmeans._sql.statement import Cells, SqlRow

_REACH = 3  # with 1, small real clusters and the tails of money would be outliers
_SHARE, _SMALL_TABLE_SHARE, _FEW = 0.01, 0.05, 2  # outliers are 1% of the rows, or 2 in up to 5%
_CLUSTER_ROWS, _CLUSTER_VALUES = 10, 3  # so many close together are a cluster, however far


@dataclass(frozen=True, eq=False)
class Fences(Step):
    """A row with a value far from the fitted range is an outlier. Nothing is far from no range."""

    key = "outliers"
    low: Array = saved("d")
    high: Array = saved("d")
    counts: Array = saved("d", int, least=0)  # of the distinct far values among the training rows
    clips: bool = saved(None, bool)  # whether a far value counts as the nearer end of the range

    @classmethod
    def learn(cls, data: TrainingData) -> list[Self]:
        plan, (low, high) = data.plan, data.summary.ranges
        if not plan.finds_outliers or plan.metric in DIRECTIONAL or not plan.amounts.any():
            return []
        watched = np.tile(plan.amounts, (data.n_tables, 1))
        for _, j in plan.named_places:  # across the date line, the two ends are neighbours
            west, east = low[:, j], high[:, j]
            watched[(east > west + 180) & (west >= -180) & (east <= 360), j] = False
        counts = np.zeros(low.shape, int)
        if suspects := _suspects(data, watched):
            listed = data.rows.fold(partial(_list_tails, suspects), _merge_tails)
            for suspect, (values, weights) in zip(suspects, listed, strict=True):
                cell = suspect.table, suspect.column
                lightest = data.summary.moments.lightest[cell]
                low[cell], high[cell] = _bulk_with_clusters(values, weights, lightest)
                counts[cell] = np.count_nonzero((values < low[cell]) | (values > high[cell]))
        return [cls(low * watched, high * watched, counts, clips=False)]

    def within(self, low: Array, high: Array) -> Self:
        """The step for a recipe, with the range that is left without the outliers' rows."""
        watched = self.high > self.low
        return replace(self, low=low * watched, high=high * watched, clips=True)

    @cached_property
    def _fences(self) -> tuple[Array, Array]:
        return fences(self.low, self.high)

    def apply(self, block: Block) -> None:
        least, greatest = self._fences
        low, high = block.extremes if block.extremes.size else (-np.inf, np.inf)
        columns = np.flatnonzero(((low < least) | (high > greatest)).any(axis=0))
        if not len(columns):
            return
        far = np.zeros(block.weights.shape, bool)
        for j in columns:
            for end, beyond in (
                (self.low, block.tiles[:, j] < block.by_row(least[:, j])),
                (self.high, block.tiles[:, j] > block.by_row(greatest[:, j])),
            ):
                far |= beyond
                if self.clips:
                    np.copyto(block.tiles[:, j], block.by_row(end[:, j]), where=beyond)
        block.mark_outliers(far)

    def describe(self, feature: Feature, column: int) -> Treatment | None:
        if not (count := int(self.counts[0, column])):
            return None
        return Treatment(f"{plural(count, 'outlier')} set aside")

    def sql(self, cells: Cells, row: SqlRow) -> Cells:
        from polars_kmeans._sql.formulas import case

        cells = [*cells]
        least, greatest = np.clip(self._fences, -LARGEST, LARGEST)
        for j in np.flatnonzero((self.high > self.low).any(axis=0) & self.clips):
            below = cells[j] < row.given(least[:, j]), row.given(self.low[:, j])
            above = cells[j] > row.given(greatest[:, j]), row.given(self.high[:, j])
            cells[j] = case([below, above], otherwise=cells[j])
        return cells


def fences(low: Array | float, high: Array | float) -> tuple[Array, Array]:
    """Beyond these, a value is far from a range. Nothing is far from a single value."""
    reach = np.where(high > low, _REACH * np.subtract(high, low), np.inf)
    return low - reach, high + reach


def bulk_of(values: Array, weights: Array, lightest: float) -> tuple[float, float]:
    """The range of all but the far values of a sorted column, in which a row weighs `lightest`."""
    total = weights.sum()
    low, high = _middle(Sorted(values, weights / total), np.array(lightest / total))
    return _grown(values, float(low), float(high))


def _middle(columns: Sorted, lightest: Array) -> tuple[Array, Array]:
    """The range that is left when each end loses as many rows as can be outliers."""
    spare = np.clip(_FEW * lightest, _SHARE, _SMALL_TABLE_SHARE)[..., None] * (1 + TIE)
    reached = columns.shares.cumsum(axis=-1)
    first, last = (reached > spare).argmax(axis=-1), (reached >= 1 - spare).argmax(axis=-1)
    ends = np.take_along_axis(columns.values, np.stack([first, last], -1), axis=-1)
    return ends[..., 0], ends[..., 1]


def _grown(values: Array, low: float, high: float) -> tuple[float, float]:
    while True:
        least, greatest = fences(low, high)
        near = values[values.searchsorted(least) : values.searchsorted(greatest, "right")]
        if near[0] == low and near[-1] == high:
            return low, high
        low, high = float(near[0]), float(near[-1])


def _bulk_with_clusters(values: Array, weights: Array, lightest: float) -> tuple[float, float]:
    """The bulk of distinct values, and any far group, no wider than it, of a cluster's size."""
    low, high = bulk_of(values, weights, lightest)
    while (is_far := (values < low) | (values > high)).any():
        far, reached = values[is_far], np.append(0, weights[is_far].cumsum())
        ends = far.searchsorted(far + (high - low), "right")
        n_values = ends - np.arange(len(far))
        # The lightest far value counts as one row, so that copies of a typo are no cluster.
        n_rows = (reached[ends] - reached[:-1]) / weights[is_far].min()
        starts = far[(n_rows >= _CLUSTER_ROWS) & (n_values >= _CLUSTER_VALUES)]
        if not len(starts):
            break
        low, high = _grown(values, min(low, starts[0]), max(high, starts[-1]))
    return low, high


class _Suspect(NamedTuple):
    """A column with values far from the bulk of its sample."""

    table: int
    column: int
    low: float
    high: float


def _suspects(data: TrainingData, watched: Array) -> list[_Suspect]:
    lows, highs = data.summary.moments.low, data.summary.moments.high
    found = []
    for tables, columns in data.sorted_sample:
        cells = tables[:, None], data.plan.scalars
        low, high = _middle(columns, np.where(columns.shares > 0, columns.shares, 1).min(axis=-1))
        least, greatest = fences(low, high)
        has_far = (lows[cells] < least) | (highs[cells] > greatest)
        for i, c in np.argwhere(watched[cells] & has_far):
            table, column = int(tables[i]), int(data.plan.scalars[c])
            bulk = _grown(columns.values[i, c], low[i, c], high[i, c])
            near = fences(*bulk)
            if lows[table, column] < near[0] or highs[table, column] > near[1]:
                found.append(_Suspect(table, column, *bulk))
    return found


_Tails = list[tuple[Array, Array]]  # for each suspect, distinct values in order and their weights


def _list_tails(suspects: list[_Suspect], block: Block) -> _Tails:
    """The values outside each suspect's range. Its two ends share the weight of all the others."""
    found = []
    for table, column, low, high in suspects:
        first, last = block.spans[table]
        values, weights = block.tiles[first:last, column].ravel(), block.weights[first:last].ravel()
        inside = (values >= low) & (values <= high)
        rows = np.flatnonzero(~inside)
        rows = rows[(weights[rows] > 0) & ~np.isnan(values[rows])]
        half = weights.sum(where=inside) / 2
        ends = np.array([low, high]), np.array([half, half])
        found.append(_distinct([(values[rows], weights[rows]), ends]))
    return found


def _merge_tails(parts: list[_Tails]) -> _Tails:
    return [_distinct([*same]) for same in zip(*parts, strict=True)]


def _distinct(parts: _Tails) -> tuple[Array, Array]:
    values, weights = map(np.concatenate, zip(*parts, strict=True))
    distinct, each = np.unique(values, return_inverse=True)
    return distinct, np.bincount(each, weights)
