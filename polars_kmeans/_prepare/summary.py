"""What one pass learns about a table's columns."""

from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.statistics import Moments
from polars_kmeans._prepare import outliers

_GLIMPSE_ROWS = 512


class Summary(NamedTuple):
    moments: Moments
    tails: outliers.Tails
    glimpse: Array  # some evenly spaced rows, by which to know a row number
    seen: Array  # which columns have a value in any row
    n_usable: Array  # by span: rows that can be labelled, even if their weight is 0
    weight: float
    n_rows: int
    n_holes: int  # rows with a missing cell
    n_gaps: int  # those of them that are used all the same
    n_blocks: int

    @property
    def extremes(self) -> Array:
        """Each column's least and greatest value in any span."""
        return np.array([self.moments.low.min(axis=0), self.moments.high.max(axis=0)])

    def stretches(self, j: int) -> outliers.Stretches:
        """A column of the only span."""
        unbroken = outliers.whole(self.moments.low[0, j], self.moments.high[0, j], self.weight)
        return self.tails.get((0, j), unbroken)

    def of_columns(self, kept: Array) -> "Summary":
        """The summary of some of the columns, if no row has a missing cell."""
        places = {j: place for place, j in enumerate(kept.tolist())}
        return self._replace(
            moments=Moments(*(each[..., kept] if each.size else each for each in self.moments)),
            tails={(s, places[j]): rows for (s, j), rows in self.tails.items() if j in places},
            glimpse=self.glimpse[:, kept],
            seen=self.seen[kept],
        )


def summarize(exact: bool, watched: Array, block: Block) -> Summary:
    """The step of that pass: with `exact` moments if asked, and the tails of `watched` columns."""
    moments = Moments.of(block, exact=exact)
    may_count = (2 * (moments.high - moments.low + 1) >= block.n_usable().min()).any()
    rows = np.arange(0, block.n_rows * may_count, block.n_rows // _GLIMPSE_ROWS + 1)
    return Summary(
        moments,
        outliers.tails(block, watched, moments.low, moments.high) if len(watched) else {},
        _thinned(block.take(rows[block.weights.ravel()[rows] > 0])),
        block.extremes[0] < np.inf,
        block.n_usable(),
        block.n_rows if block.even else float(block.weights.sum()),
        block.n_rows,
        len(block.holes),
        int(block.usable()[block.holes].sum()) if len(block.holes) else 0,
        n_blocks=1,
    )


def merge_summaries(parts: list[Summary]) -> Summary:
    """Its merge."""
    if len(parts) == 1:
        return parts[0]
    moments, tails, glimpses, seen, *counts = zip(*parts, strict=True)
    gapped = {j for each in tails for _, j in each}
    return Summary(
        Moments.merge(list(moments)),
        {(0, j): outliers.joined([part.stretches(j) for part in parts]) for j in gapped},
        _thinned(np.concatenate(glimpses)),
        np.any(seen, axis=0),
        *map(sum, counts),  # type: ignore[arg-type]
    )


def _thinned(rows: Array) -> Array:
    return rows[:: len(rows) // (2 * _GLIMPSE_ROWS) + 1]
