"""What one pass learns about a table's columns."""

from functools import partial
from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Rows
from polars_kmeans._data.statistics import Moments
from polars_kmeans._prepare.plan import Plan


class Summary(NamedTuple):
    moments: Moments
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


def summarized(rows: Rows, plan: Plan) -> Summary:
    """Make that pass, with exact sums if some column needs its mean."""
    return rows.fold(partial(_summarize, plan.exact), _merge)


def _summarize(exact: bool, block: Block) -> Summary:
    return Summary(
        Moments.of(block, exact=exact),
        block.extremes[0] < np.inf,
        block.n_usable(),
        block.n_rows,
        len(block.incomplete),
        int(block.usable()[block.incomplete].sum()) if len(block.incomplete) else 0,
        n_blocks=1,
    )


def _merge(parts: list[Summary]) -> Summary:
    if len(parts) == 1:
        return parts[0]
    moments, seen, *counts = zip(*parts, strict=True)
    return Summary(
        Moments.merge(list(moments)),
        np.any(seen, axis=0),
        *map(sum, counts),  # type: ignore[arg-type]
    )
