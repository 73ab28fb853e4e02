"""A logarithm, which keeps a long tail from deciding everything."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.steps.step import Step, Treatment, saved
from polars_kmeans._prepare.training import TrainingData

if TYPE_CHECKING:
    from polars_kmeans._sql.statement import Cells, SqlRow

PLAIN_KNEE = 0.01  # of the least value, so that `scale="log"` gives positive values a logarithm
SAFE_KNEE = 0.1  # of the way from the least value to the mean, if some are not positive
_AUTOMATIC_KNEE = 1 / 3  # of the way to the median, so that most rows are on the logarithm
_SERIES = 10  # columns; fewer may have like ranges by chance
_MEANING = "A logarithm keeps a few large values from deciding everything."


@dataclass(frozen=True, eq=False)
class Log(Step):
    """asinh((x - origin) / knee): a line near the origin, and a logarithm beyond the knee.

    A column whose knee is 0 stays as it is.
    """

    key = "log"
    origin: Array = saved("d")
    knee: Array = saved("d", least=0)

    @classmethod
    def learn(cls, data: TrainingData) -> list[Self]:
        low, extent = data.summary.moments.low_and_extent()
        origin, knee = np.zeros((2, *low.shape))
        if (asked := data.methods == "log").any():
            above = data.moments.mean_and_std()[0] - low
            knee = np.where(low > 0, low * PLAIN_KNEE, above * SAFE_KNEE) * asked * (extent > 0)
        if data.automatic.any() and (chosen := _long_tailed(data)).any():
            shapes = data.shapes
            only_refunds_below_0 = (shapes.low < 0) & (shapes.q10 >= 0)
            start = np.where(only_refunds_below_0, 0, shapes.low)
            middle = np.where(shapes.median > start, shapes.median, shapes.mean)
            knee = np.where(chosen, _AUTOMATIC_KNEE * np.maximum(middle - start, 0), knee)
            origin = start * chosen * (knee > 0)
        return [cls(origin, knee)] if knee.any() else []

    def apply(self, block: Block) -> None:
        for j in np.flatnonzero(self.knee.any(axis=0)):
            origin, knee = block.by_row(self.origin[:, j]), block.by_row(self.knee[:, j])
            block.tiles[:, j] = logged(block.tiles[:, j], origin, knee)

    def undo(self, points: Array) -> Array:
        origin, knee = self.origin[:, None], self.knee[:, None]
        return np.where(knee > 0, np.sinh(points * (knee > 0)) * knee + origin, points)

    def describe(self, feature: Feature, column: int) -> Treatment | None:
        return Treatment("logarithm", _MEANING) if self.knee[0, column] else None

    def sql(self, cells: Cells, row: SqlRow) -> Cells:
        from polars_kmeans._sql.formulas import call

        cells = [*cells]
        for j in np.flatnonzero(self.knee.any(axis=0)):
            asinh = call("ASINH", row.rescaled(cells[j], self.origin[:, j], self.knee[:, j]))
            cells[j] = row.where(self.knee[:, j] > 0, asinh, otherwise=cells[j])
        return cells


def _long_tailed(data: TrainingData) -> Array:
    """The measurements with a long upper tail, unless they share a scale."""
    found = data.measurements & data.raw.shapes.has_long_tail
    if not found.any():
        return np.asarray(found)
    # Many columns with like ranges, such as one for each year, go by their majority.
    n_measurements = data.measurements.sum(axis=1)
    series = data.has_like_ranges & (n_measurements >= _SERIES)
    majority = 2 * found.sum(axis=1) > n_measurements
    found[series] = (data.measurements & majority[:, None])[series]
    return np.asarray(found & ~data.shares_a_scale[:, None])


def logged(values: Array, origin: Array, knee: Array) -> Array:
    """The formula of `Log`."""
    result: Array = values - origin
    result /= np.where(knee > 0, knee, 1)
    np.arcsinh(result, out=result)
    return result if knee.all() else np.where(knee > 0, result, values)
