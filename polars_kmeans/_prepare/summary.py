"""What one pass learns about a table's columns."""

from functools import partial
from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Rows
from polars_kmeans._data.statistics import Moments
from polars_kmeans._prepare.plan import Plan

_GLIMPSE_ROWS = 512


class Summary(NamedTuple):
    moments: Moments
    glimpse: Array  # some evenly spaced rows, by which to know a row number
    seen: Array  # which columns have a value in any row
    n_usable: Array  # by span: rows that can be labelled, even if their weight is 0
    n_rows: int
    n_holes: int  # rows with a missing cell
    n_gaps: int  # those of them that are used all the same
    n_blocks: int

    @property
    def extremes(self) -> Array:
        """Each column's least and greatest value in any span."""
        return np.array([self.moments.low.min(axis=0), self.moments.high.max(axis=0)])

    def of_columns(self, kept: Array) -> "Summary":
        """The summary of some of the columns, if no row has a missing cell."""
        return self._replace(
            moments=Moments(*(each[..., kept] if each.size else each for each in self.moments)),
            glimpse=self.glimpse[:, kept],
            seen=self.seen[kept],
        )


def summarized(rows: Rows, plan: Plan) -> Summary:
    """Make that pass, with exact sums if some column needs its mean."""
    return rows.fold(partial(_summarize, plan.exact), _merge)


def _summarize(exact: bool, block: Block) -> Summary:
    moments = Moments.of(block, exact=exact)
    may_count = (2 * (moments.high - moments.low + 1) >= block.n_usable().min()).any()
    rows = np.arange(0, block.n_rows * may_count, block.n_rows // _GLIMPSE_ROWS + 1)
    return Summary(
        moments,
        _thinned(block.take(rows[block.weights.ravel()[rows] > 0])),
        block.extremes[0] < np.inf,
        block.n_usable(),
        block.n_rows,
        len(block.holes),
        int(block.usable()[block.holes].sum()) if len(block.holes) else 0,
        n_blocks=1,
    )


def _merge(parts: list[Summary]) -> Summary:
    if len(parts) == 1:
        return parts[0]
    moments, glimpses, seen, *counts = zip(*parts, strict=True)
    return Summary(
        Moments.merge(list(moments)),
        _thinned(np.concatenate(glimpses)),
        np.any(seen, axis=0),
        *map(sum, counts),  # type: ignore[arg-type]
    )


def _thinned(rows: Array) -> Array:
    return rows[:: len(rows) // (2 * _GLIMPSE_ROWS) + 1]
