"""What one pass learns about a table's columns."""

from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._prepare.moments import Moments

_GLIMPSE_VALUES = 2**15


class Summary(NamedTuple):
    moments: Moments
    glimpse: Array  # some evenly spaced rows, for warnings alone
    seen: Array  # which columns have a value in any row
    n_rows: int
    n_usable: Array  # by span: rows without a missing value, even if their weight is 0
    n_blocks: int

    @property
    def extremes(self) -> Array:
        """Each column's least and greatest value in any span."""
        return np.array([self.moments.low.min(axis=0), self.moments.high.max(axis=0)])


def summarize(scale: str | None, block: Block) -> Summary:
    """The step of that pass, with what this scaling will need."""
    weights = block.weights.ravel()[: block.n_rows]
    rows = np.arange(0, block.n_rows, block.n_rows // 512 + 1)
    glimpse = _thinned(block.take(rows[weights[rows] > 0]))
    moments = Moments.of(block, plain=scale is None, exact=scale == "zscore")
    return Summary(moments, glimpse, block.extremes[0] < np.inf, block.n_rows, block.n_usable(), 1)


def merge_summaries(parts: list[Summary]) -> Summary:
    """Its merge."""
    if len(parts) == 1:
        return parts[0]
    moments, glimpses, seen, n_rows, n_usable, n_blocks = zip(*parts, strict=True)
    return Summary(
        Moments.merge(list(moments)),
        _thinned(np.concatenate(glimpses)),
        np.any(seen, axis=0),
        sum(n_rows),
        np.sum(n_usable, axis=0),
        sum(n_blocks),
    )


def _thinned(rows: Array) -> Array:
    return rows[:: len(rows) // max(_GLIMPSE_VALUES // rows.shape[1], 512) + 1]
