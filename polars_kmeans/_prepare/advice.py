"""Warnings about features that will cluster, but probably not as was meant."""

import re

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._prepare.encode import Encoding
from polars_kmeans._prepare.select import Selection
from polars_kmeans._prepare.summary import Summary
from polars_kmeans.errors import warn

_IDENTIFIER = re.compile(r"(?i:(.*[_ .])?id|index|row[_ ]?(nr|no|num|number))|.*[a-z]I[Dd]")
_FEWEST_ROWS = 10


def about_row_numbers(selection: Selection, summary: Summary, first: int = 0) -> None:
    """Warn if the default selection took in a column that only counts the rows.

    The summary may be that of some columns alone, from the `first`.
    """
    n, moments = summary.n_rows, summary.moments
    if not selection.by_default or len(selection.schema) < 2 or n < _FEWEST_ROWS:
        return
    extent = moments.high.max(axis=0) - moments.low.min(axis=0)
    counts_rows = (extent <= n - 1) & (extent >= 0.98 * (n - 1)) & (moments.low.min(axis=0) >= 0)
    columns = [*selection.schema.items()][first:]
    for j in np.flatnonzero(extent >= n / 2).tolist():
        name, dtype = columns[j]
        if dtype.is_integer() and (
            _IDENTIFIER.fullmatch(name) or (counts_rows[j] and _evenly_spread(summary, j))
        ):
            warn(
                f"Column {name!r} looks like a row number or an identifier, yet it is used as a "
                "feature because it is numeric. Name the columns to use, or drop it."
            )


def _evenly_spread(summary: Summary, j: int) -> bool:
    values, n = summary.glimpse[:, j], summary.n_rows
    values = values[~np.isnan(values)]
    is_uniform = abs(values.std() / (n / 12**0.5) - 1) < 0.1
    return bool(is_uniform and len(np.unique(values)) == len(values))


def about_spreads(encoding: Encoding, summary: Summary) -> None:
    """Warn if unscaled columns differ so much that one of them decides the clusters."""
    moments = summary.moments
    weights = np.maximum(moments.plain[0], 1e-300)
    spreads = np.sqrt(np.average(moments.rough_std**2, axis=0, weights=weights))
    compared = np.flatnonzero(
        [not (f.is_indicator or f.kind == "array") for f in encoding.owners] & (spreads > 0)
    )
    if len(compared) < 2 or spreads[compared].max() <= 2 * spreads[compared].min():
        return
    low, high = moments.low.min(axis=0)[compared], moments.high.max(axis=0)[compared]
    if _from_minmax(low, high) or _from_robust(summary.glimpse[:, compared], spreads[compared]):
        return
    wide, narrow = compared[spreads[compared].argmax()], compared[spreads[compared].argmin()]
    warn(
        f"Column {encoding.owners[wide].name!r} spreads {spreads[wide] / spreads[narrow]:,.1f} "
        f"times as widely as {encoding.owners[narrow].name!r}, so it counts for more in the "
        "clusters. Pass scale='zscore' to weigh columns alike, or scale='none' if you mean this."
    )


def _from_minmax(low: Array, high: Array) -> bool:
    """Rows may have been dropped since, so the ends need not be reached exactly."""
    return bool(((low >= 0) & (high <= 1) & (high - low > 0.8)).all())


def _from_robust(rows: Array, spreads: Array) -> bool:
    lower, median, upper = np.quantile(rows, [0.25, 0.5, 0.75], axis=0)
    unit = (np.abs(upper - lower - 1) < 0.3) | (np.abs(spreads - 1) < 0.1)
    return bool((unit & (np.abs(median) < 0.25)).all())


def about_range(encoding: Encoding, fitted: Array, batch: Array, n_rows: int) -> None:
    """Warn if a whole batch lies far outside the fitted range. Each array is (low, high)."""
    extent = fitted[1] - fitted[0]
    plain = (extent > 0) & [not feature.is_indicator for feature in encoding.owners]
    outside = (batch[0] > fitted[1] + 2 * extent) | (batch[1] < fitted[0] - 2 * extent)
    outside &= plain & np.isfinite(batch[0])
    # A few rows that are far out in one column may just be anomalies.
    if outside.any() and (n_rows >= _FEWEST_ROWS or outside.sum() == plain.sum() > 1):
        j = int(outside.argmax())
        warn(
            f"Every value of {encoding.owners[j].name!r} lies far outside the fitted range, "
            f"{fitted[0, j]:.4g} to {fitted[1, j]:.4g}. If the model was fitted after `scale()`, "
            "fit it with `scale=` instead, so that it scales new data itself."
        )
