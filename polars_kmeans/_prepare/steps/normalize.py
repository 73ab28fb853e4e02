"""Rows of length 1, for the metrics under which only a row's direction counts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Block
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.plan import DIRECTIONAL
from polars_kmeans._prepare.steps.step import Step, Treatment, saved
from polars_kmeans._prepare.training import TrainingData

if TYPE_CHECKING:
    from polars_kmeans._sql.statement import Cells, SqlRow


@dataclass(frozen=True, eq=False)
class Normalize(Step):
    """Give each row length 1, and first mean 0 if `centered`. A row of zeros becomes missing.

    A row with a share of its cells gets the root of that share for its length.
    """

    key = "normalize"
    mixes_columns = True
    centered: bool = saved(None, bool)

    @classmethod
    def learn(cls, data: TrainingData) -> list[Self]:
        metric = data.plan.metric
        return [cls(metric == "correlation")] if metric in DIRECTIONAL else []

    def apply(self, block: Block) -> None:
        kernels.tiles.normalize(block.tiles, self.centered)
        firsts = block.tiles[:, 0].ravel()[: block.n_rows]  # NaN in a row without a direction
        block.incomplete = np.union1d(block.incomplete, np.flatnonzero(np.isnan(firsts)))
        block.tiles[block.n_rows // block.lanes :, :, block.n_rows % block.lanes :] = 0

    def describe(self, feature: Feature, column: int) -> Treatment:
        if self.centered:
            return Treatment("only the row's shape counts", "A row's level and size play no part.")
        return Treatment("only the row's direction counts", "A row's size plays no part.")

    def sql(self, cells: Cells, row: SqlRow) -> Cells:
        from polars_kmeans._sql import formulas as f

        count = f.unless_zero(f.total(f.indicator(f.is_known(cell)) for cell in cells))
        if self.centered:  # measured from its first value, a constant row is exactly 0
            start, count = row.stage("first", [f.first(cells), count])
            excess = f.total(f.or_zero(f.minus(cell, start)) for cell in cells)
            (mean,) = row.stage("mean", [f.over(excess, count)])
            cells = [f.minus(f.minus(cell, start), mean) for cell in cells]
        share = f.over(count, row.given(row.present.sum(axis=1, dtype=float)))
        squares = f.unless_zero(f.total(f.or_zero(f.squared(cell)) for cell in cells))
        (length,) = row.stage("length", [f.call("SQRT", f.over(squares, share))])
        return row.stage("unit", (f.over(cell, length) for cell in cells))
