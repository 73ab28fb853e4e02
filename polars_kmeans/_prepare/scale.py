"""Scaling is a shift and a spread for each column, and for some metrics a normalisation."""

from functools import partial
from typing import Literal

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.passes import Rows
from polars_kmeans._prepare.encode import LARGEST, Encoding
from polars_kmeans._prepare.moments import Moments
from polars_kmeans._prepare.quartiles import quartiles
from polars_kmeans._prepare.steps import Normalize, Rescale, Step
from polars_kmeans._prepare.summary import Summary
from polars_kmeans.errors import ClusterError

Method = Literal["zscore", "minmax", "robust"]
Scale = Method | Literal["none"] | None
Metric = Literal["euclidean", "cosine", "correlation"]

FEWEST_FEATURES = {"euclidean": 1, "cosine": 2, "correlation": 3}
_LARGE_OFFSET = 256  # ranges; taking it off is exact, and leaves the digits for the centres
SAFE = {"float32": 1e16, "float64": 1e150}  # squares neither overflow nor, inverted, vanish


def learn_steps(
    rows: Rows, summary: Summary, encoding: Encoding, scale: Scale, metric: Metric
) -> tuple[Step, ...]:
    """The steps from encoded columns to the fitted space."""
    check_metric(metric, encoding.width)
    moments = summary.moments
    varies = moments.high > moments.low
    low = np.where(np.isfinite(moments.low), moments.low, 0.0)
    extent = np.where(varies, moments.high - low, 0.0)
    _check_extent(extent, 1 / LARGEST, encoding)
    normalize = () if metric == "euclidean" else (Normalize(metric == "correlation"),)
    if scale is None or scale == "none":
        if not normalize:
            widest = extent == extent.max(axis=1, keepdims=True)
            _check_extent(extent * widest, 1 / SAFE[encoding.precision], encoding)
        offset = (np.abs(low) > _LARGE_OFFSET * extent) & (not normalize)
        return Rescale(np.where(offset, low, 0.0), np.ones_like(low)), *normalize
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
    shift = np.where(scaled, np.where(varies, shift, low), 0.0)
    return Rescale(shift, np.where(scaled & varies & (spread > 0), spread, 1.0)), *normalize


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
