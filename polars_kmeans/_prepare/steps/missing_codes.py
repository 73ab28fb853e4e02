"""Numbers that stand for a missing value, such as -999."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.entries import require
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.steps.outliers import bulk_of, fences
from polars_kmeans._prepare.steps.step import Step, Treatment, saved
from polars_kmeans._prepare.training import TrainingData

if TYPE_CHECKING:
    from polars_kmeans._sql.row import Cells, SqlRow

_NINES = re.compile(r"-?9{2,}(\.9+)?")
_COMMON, _REPEATS, _MANY_VALUES = 0.01, 5, 20


@dataclass(frozen=True, eq=False)
class MissingCodes(Step):
    """Each column's codes become missing."""

    key = "missing_codes"
    values: Array = saved("d.")
    counts: Array = saved("d", int, least=0)  # how many of a column's values are codes, not padding

    def __post_init__(self) -> None:
        require((self.counts <= self.values.shape[2]).all(), "`counts` exceeds the codes.")

    @classmethod
    def learn(cls, data: TrainingData) -> list[Self]:
        found = _guessed(data) if data.plan.may_have_codes.any() else {}
        if not found:
            return []
        counts = np.zeros((data.n_tables, data.plan.encoding.width), int)
        values = np.zeros((*counts.shape, max(map(len, found.values()))))
        for cell, codes in found.items():
            counts[cell] = len(codes)
            values[cell][: len(codes)] = codes
        return [cls(values, counts)]

    def of_column(self, column: int) -> Array:
        """The codes of an encoded column in the first table."""
        return self.values[0, column, : self.counts[0, column]]

    @property
    def padded(self) -> Array:
        """The codes by table, column and slot, with NaN in the slots that hold none."""
        used = np.arange(self.values.shape[2]) < self.counts[..., None]
        return np.where(used, self.values, np.nan)

    def apply(self, block: Block) -> None:
        codes, erased = self.padded.astype(block.tiles.dtype), np.zeros(block.weights.shape, bool)
        for j, slot in np.argwhere(~np.isnan(codes).all(axis=0)):
            cells = block.tiles[:, j] == block.by_row(codes[:, j, slot])
            np.copyto(block.tiles[:, j], np.nan, where=cells)
            erased |= cells
        erased.flat[block.holes] = True
        block.holes = np.flatnonzero(erased.ravel()[: block.n_rows])
        block.tiles[block.n_rows // block.lanes :, :, block.n_rows % block.lanes :] = 0

    def describe(self, feature: Feature, column: int) -> Treatment | None:
        if not len(codes := self.of_column(column)):
            return None
        shown = codes.tolist() if feature.size > 1 else feature.decode(codes[:, None])[0].to_list()
        listed = " and ".join(f"{v:.10g}" if isinstance(v, float) else str(v) for v in shown)
        return Treatment(f"{listed} taken as missing")

    def sql(self, cells: Cells, row: SqlRow) -> Cells:
        from polars_kmeans._sql.formulas import call

        cells, codes = [*cells], self.padded
        for j, slot in np.argwhere(~np.isnan(codes).all(axis=0)):
            used, exact = ~np.isnan(codes[:, j, slot]), self.values[:, j, slot]
            # A table of doubles has -999.9 where Float32 has -999.900024.
            single = exact.astype(row.precision)
            forms = np.unique([single.astype(float), single.astype(str).astype(float)], axis=0)
            for form in forms:
                cells[j] = call("NULLIF", cells[j], row.where(used, row.given(form)))
        changed = np.flatnonzero(self.counts.any(axis=0))
        for j, cell in zip(changed, row.stage("known", [cells[j] for j in changed]), strict=True):
            cells[j] = cell
        return cells


def _guessed(data: TrainingData) -> dict[tuple[int, int], list[float]]:
    """The codes of each table and column that has any."""
    low, high = data.summary.moments.low, data.summary.moments.high
    found = {}
    for tables, columns in data.sorted_sample:
        cells = tables[:, None], data.plan.scalars
        steps = np.diff(
            columns.values, prepend=low[cells][..., None], append=high[cells][..., None]
        )
        q10, q90 = columns.quantiles(0.1, 0.9)
        has_gap = steps.max(axis=-1) > np.minimum((high - low)[cells] / 3, 3 * (q90 - q10))
        for i, c in np.argwhere(
            has_gap & (high > low)[cells] & data.plan.may_have_codes[data.plan.scalars]
        ):
            if codes := _codes_in(columns.values[i, c], columns.shares[i, c]):
                found[int(tables[i]), int(data.plan.scalars[c])] = codes
    return found


def _codes_in(values: Array, shares: Array) -> list[float]:
    """Far values at the ends of a column that are all nines, or are common among many others."""
    lightest = shares[shares > 0].min()
    values, each = np.unique(values, return_inverse=True)
    shares, suspects = np.bincount(each, shares), np.zeros(len(values), bool)
    for i in {*range(len(values))[:3], *range(len(values))[-3:]}:
        value = float(values[i])
        common = len(values) > _MANY_VALUES and shares[i] >= max(_COMMON, _REPEATS * lightest)
        nines = _NINES.fullmatch(f"{value:.0f}" if value.is_integer() else f"{value:.7g}")
        repeated = shares[i] > lightest if nines else common and value.is_integer()
        suspects[i] = repeated and value != 0 and shares[i] < 0.5
    if (~suspects).sum() < 2:
        return []
    least, greatest = fences(*bulk_of(values[~suspects], shares[~suspects], lightest))
    return [*values[suspects & ((values < least) | (values > greatest))].tolist()]
