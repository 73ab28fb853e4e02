"""Scaling is a shift and a spread for each column, and for some metrics a normalisation."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Rows
from polars_kmeans._prepare.encode import LARGEST, Encoding
from polars_kmeans._prepare.moments import Moments
from polars_kmeans._prepare.quartiles import quartiles
from polars_kmeans._prepare.summary import Summary
from polars_kmeans.errors import ClusterError

Method = Literal["zscore", "minmax", "robust"]
Scale = Method | Literal["none"] | None
Metric = Literal["euclidean", "cosine", "correlation"]

FEWEST_FEATURES = {"euclidean": 1, "cosine": 2, "correlation": 3}
_SAFE = {"float32": 1e16, "float64": 1e150}  # squares neither overflow nor, inverted, vanish


@dataclass(frozen=True, eq=False)
class Scaling:
    """Arrays are indexed by span and column."""

    shift: Array
    spread: Array
    metric: Metric = "euclidean"

    @classmethod
    def learn(
        cls, rows: Rows, summary: Summary, encoding: Encoding, scale: Scale, metric: Metric
    ) -> Self:
        check_metric(metric, encoding.width)
        moments = summary.moments
        varies = moments.high > moments.low
        low = np.where(np.isfinite(moments.low), moments.low, 0.0)
        extent = np.where(varies, moments.high - low, 0.0)
        _check_extent(extent, 1 / LARGEST, encoding)
        if scale is None or scale == "none":
            if metric != "euclidean":
                return cls(np.zeros_like(low), np.ones_like(low), metric)
            widest = extent.max(axis=1, keepdims=True)
            _check_extent(
                np.where(extent == widest, extent, 0), 1 / _SAFE[encoding.precision], encoding
            )
            # Taking off a large offset is exact, and leaves the digits for the centres.
            return cls(np.where(np.abs(low) > 256 * extent, low, 0.0), np.ones_like(low))
        scaled = np.array([not feature.is_indicator for feature in encoding.owners])
        if scale == "minmax":
            shift, spread = low, extent
        elif scale == "zscore":
            shift, spread = moments.mean_and_std()
        else:
            lower, shift, upper = quartiles(rows, summary)
            spread = upper - lower
            if (varies & scaled & (spread <= 0)).any():
                exact = rows.fold(partial(Moments.of, exact=True), Moments.merge)
                spread = np.where(spread > 0, spread, exact.mean_and_std()[1])
        return cls(
            np.where(scaled, np.where(varies, shift, low), 0.0),
            np.where(scaled & varies & (spread > 0), spread, 1.0),
            metric,
        )

    def apply(self, block: Block) -> Block:
        """Scale a block in place, unless an earlier pass has."""
        if not block.scaled:
            if self.shift.any() or (self.spread != 1).any():
                kernels.tiles.rescale(block.tiles, block.spans, self.shift, self.spread)
            if self.metric != "euclidean":
                kernels.tiles.normalize(block.tiles, self.metric == "correlation")
                block.fill({})
            block.scaled = True
        return block

    def undo(self, matrix: Array) -> Array:
        """Scaled rows in the data's units."""
        restored: Array = matrix * self.spread + self.shift
        return restored

    def check_range(self, extremes: Array, encoding: Encoding) -> None:
        """Refuse values whose squared distances would overflow."""
        peak = np.maximum(extremes[1] - self.shift, self.shift - extremes[0]) / self.spread
        if self.metric == "euclidean" and peak.max() > _SAFE[encoding.precision]:
            name = encoding.owners[int(peak.max(axis=0).argmax())].name
            raise ClusterError(
                f"Column {name!r} reaches {peak.max():g} in the fitted space, too large to square "
                f"in {encoding.precision}. Fit with `scale=`, or on Float64 columns."
            )


def check_metric(metric: Metric, width: int) -> None:
    """Refuse a metric under which the rows could point in two directions at most."""
    if width < FEWEST_FEATURES[metric]:
        raise ClusterError(
            f"`metric` is {metric!r}, which needs at least {FEWEST_FEATURES[metric]} features: "
            f"with {width}, only two directions exist. Add columns, or use 'euclidean'."
        )


def _check_extent(extent: Array, least: float, encoding: Encoding) -> None:
    for span, j in np.argwhere((extent > 0) & (extent < least)):
        raise ClusterError(
            f"Column {encoding.owners[j].name!r} varies by only {extent[span, j]:g}, too little "
            f"to square in {encoding.precision}. Multiply it by a constant first."
        )
