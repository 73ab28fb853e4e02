"""The warning about a batch that is plainly not in the model's units."""

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._prepare.encode import Encoding
from polars_kmeans.errors import warn

_FEWEST_ROWS = 10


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
