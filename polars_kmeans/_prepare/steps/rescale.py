"""A shift and a spread for each column, which put the columns on one scale."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.entries import require
from polars_kmeans._data.statistics import quartiles, steady
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.plan import DIRECTIONAL
from polars_kmeans._prepare.steps.step import POSITIVE, Step, Treatment, saved
from polars_kmeans._prepare.training import DEVIATION, TrainingData

if TYPE_CHECKING:
    from polars_kmeans._sql.statement import Cells, SqlRow

SAFE = {"float32": 1e16, "float64": 1e150}  # squares neither overflow nor, inverted, vanish

_LARGE_OFFSET = 256  # ranges; taking it off is exact, and leaves the digits for the centres


class Basis(IntEnum):
    """Why a column has its shift and spread. Saved files hold these numbers."""

    ELSEWHERE = 0  # its encoding, or another step, decides
    NONE = 1
    ZSCORE = 2
    MINMAX = 3
    ROBUST = 4
    STANDARDISED = 5
    SHARED = 6
    FLAG = 7
    WHOLE = 8
    RARE = 9


NAMED_METHODS = {
    "none": Basis.NONE,
    "zscore": Basis.ZSCORE,
    "log": Basis.ZSCORE,
    "minmax": Basis.MINMAX,
    "robust": Basis.ROBUST,
}
_ALIKE = "Scaled columns count alike, whatever their units."
_TREATMENTS = {
    Basis.NONE: Treatment("not scaled"),
    Basis.ZSCORE: Treatment("z-scored", _ALIKE),
    Basis.MINMAX: Treatment("scaled from 0 to 1", _ALIKE),
    Basis.ROBUST: Treatment("scaled by its median and quartiles", _ALIKE),
    Basis.STANDARDISED: Treatment("standardised", _ALIKE),
    Basis.SHARED: Treatment("not scaled: the columns share a scale"),
    Basis.FLAG: Treatment("an indicator"),
    Basis.WHOLE: Treatment("scaled as a whole"),
    Basis.RARE: Treatment(
        "scaled by its range: most rows have one value",
        "A column in which few rows differ counts no more than a yes or no.",
    ),
}


@dataclass(frozen=True, eq=False)
class Rescale(Step):
    """(x - shift) / spread. Every recipe has this step once."""

    key = "rescale"
    shift: Array = saved("d")
    spread: Array = saved("d", least=POSITIVE)
    basis: Array = saved("d", int, least=0)

    def __post_init__(self) -> None:
        require(self.basis.max() <= max(Basis), "`basis` holds an unknown number.")

    @classmethod
    def learn(cls, data: TrainingData) -> list[Self]:
        plan, (low, extent) = data.plan, data.summary.moments.low_and_extent()
        plan.encoding.check_extents(extent)
        step = cls(np.zeros(low.shape), np.ones(low.shape), np.full(low.shape, Basis.NONE.value))
        for method in sorted({*data.methods.tolist()} & NAMED_METHODS.keys() - {"none"}):
            step._set(data.methods == method, NAMED_METHODS[method], *_by_formula(data, method))
        if data.automatic.any():
            step._set_amounts(data)
        if len(plan.encoding.features) > 1:  # alone, an Array has nothing to be weighed against
            step._set_arrays(data)
        wrapped = data.methods == "wrapped"
        if plan.metric not in DIRECTIONAL:
            unscaled = (step.spread == 1) & (step.shift == 0)
            far_from_zero = np.abs(low) > _LARGE_OFFSET * extent
            np.copyto(step.shift, low, where=unscaled & far_from_zero & ~wrapped)
            widest = unscaled.all(axis=1)[:, None] & (extent == extent.max(axis=1)[:, None])
            plan.encoding.check_extents(extent * widest, 1 / SAFE[plan.encoding.precision])
        step.basis[:, wrapped | plan.indicators] = Basis.ELSEWHERE
        step.spread[:, ~wrapped] /= plan.factors[~wrapped]  # the others' go into a radius
        return [step]

    def _set(self, cells: Array, basis: Basis, shift: Array | float, spread: Array | float) -> None:
        np.copyto(self.basis, basis.value, where=cells)
        np.copyto(self.shift, shift, where=cells)
        np.copyto(self.spread, spread, where=cells)

    def _set_amounts(self, data: TrainingData) -> None:
        shapes, extent = data.shapes, data.summary.moments.low_and_extent()[1]
        measured, shared = data.measurements, data.shares_a_scale[:, None]
        spread = shapes.std if data.plan.has_own_methods else shapes.even_spread
        self._set(data.automatic & data.raw.shapes.is_flag, Basis.FLAG, 0, 1)
        self._set(measured & ~shared, Basis.STANDARDISED, shapes.mean, spread)
        if len(data.plan.encoding.features) > 1:
            self._set(measured & shared, Basis.SHARED, 0, 1)
        # A z-score would make a rare column's few other rows enormous. The sample may have none.
        unseen = data.automatic & (shapes.high == shapes.low) & (extent > 0)
        widest = np.where(unseen, extent, shapes.high - shapes.low) / (2 * _deviation(data))
        is_rare = (measured & data.raw.shapes.is_rare & (widest > spread)) | unseen
        self._set(is_rare & ~shared, Basis.RARE, shapes.mean, widest)

    def _set_arrays(self, data: TrainingData) -> None:
        encoding = data.plan.encoding
        for feature, own in zip(encoding.features, encoding.slices, strict=True):
            if feature.size > 1 and data.methods[own.start] == "auto":
                total = data.total_variance(np.arange(own.start, own.stop))
                spread = steady(np.sqrt(total / typical_variance(data, self.spread)))
                self.spread[:, own] = np.where(total > 0, spread, 1)[:, None]
                self.basis[:, own] = Basis.WHOLE

    def apply(self, block: Block) -> None:
        if self.shift.any() or (self.spread != 1).any():
            kernels.tiles.rescale(block.tiles, block.spans, self.shift, self.spread)

    def undo(self, points: Array) -> Array:
        return np.asarray(points * self.spread[:, None] + self.shift[:, None])

    def describe(self, feature: Feature, column: int) -> Treatment | None:
        return _TREATMENTS.get(Basis(self.basis[0, column]))

    def sql(self, cells: Cells, row: SqlRow) -> Cells:
        return [*map(row.rescaled, cells, self.shift.T, self.spread.T)]


def typical_variance(data: TrainingData, spread: Array) -> Array:
    """For each table, the mean variance of its measurements, once divided by this spread."""
    if not data.automatic.any():
        return np.full(data.n_tables, _deviation(data) ** 2)
    counted = data.measurements
    total, n = ((data.shapes.std / spread) ** 2).sum(axis=1, where=counted), counted.sum(axis=1)
    return np.where(n > 0, total / np.maximum(n, 1), _deviation(data) ** 2)


def _deviation(data: TrainingData) -> float:
    """Beside columns with a method of their own, automatic ones get a z-score's deviation."""
    is_ours = (data.plan.methods == "auto").any() and not data.plan.has_own_methods
    return DEVIATION if is_ours else 1.0


def _by_formula(data: TrainingData, method: str) -> tuple[Array, Array]:
    """The shift and spread of a named method. A constant column becomes 0."""
    low, extent = data.summary.moments.low_and_extent()
    if method == "minmax":
        shift, spread = low, extent
    elif method == "robust":
        lower, shift, upper = quartiles(data.raw.rows, data.summary.moments, data.summary.n_rows)
        spread = upper - lower
        if ((spread <= 0) & (extent > 0) & (data.methods == method)).any():
            spread = np.where(spread > 0, spread, data.raw.moments.mean_and_std()[1])
    else:
        shift, spread = (data if method == "log" else data.raw).moments.mean_and_std()
    return np.where(extent > 0, shift, low), np.where((extent > 0) & (spread > 0), spread, 1)
