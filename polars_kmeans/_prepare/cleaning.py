"""Before anything is learned, placeholders become missing and wild rows are set aside."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._features.encode import Encoding
from polars_kmeans._features.select import Missing
from polars_kmeans._prepare import outliers
from polars_kmeans._prepare.plan import Plan
from polars_kmeans._prepare.steps import MissingCodes
from polars_kmeans._prepare.summary import Summary


@dataclass(frozen=True)
class Cleaning:
    """Arrays are indexed by table and column."""

    blank: MissingCodes | None
    low: Array  # of the values that are not wild
    high: Array
    fenced: Array  # whether the column may have wild values
    n_wild: Array  # distinct values

    @classmethod
    def learn(cls, summary: Summary, plan: Plan, blank: MissingCodes | None, anew: bool) -> Self:
        """Judge the far values. Unless it is to find placeholders `anew`, they are the `blank`."""
        low, high, lightest = (each.copy() for each in summary.moments[:3])
        fenced, blanks = plan.fenced & ~plan.across_date_line(low, high), plan.blanks
        n_wild, found = np.zeros(low.shape, np.int64), {}
        for (table, j), stretches in summary.tails.items():
            if blank:
                stretches = outliers.without(stretches, blank.values[0, j])
            verdict = outliers.judge(stretches, lightest[table, j], anew and blanks[j])
            found[table, j] = verdict.placeholders
            if fenced[table, j]:
                low[table, j], high[table, j], n_wild[table, j] = verdict[1:]
        placeholders = np.zeros((*low.shape, max(map(len, found.values()), default=0)))
        for place, values in found.items():
            placeholders[place][: len(values)] = values
        blank = MissingCodes(placeholders) if anew and placeholders.size else blank
        return cls(blank, low, high, fenced, n_wild)

    @property
    def suspects(self) -> Array:
        """The columns that have placeholders or wild values."""
        blanked = self.blank.values.any(axis=(0, 2)) if self.blank else False
        return np.asarray(self.n_wild.any(axis=0) | blanked)

    def apply(self, encoding: Encoding, missing: Missing | None, block: Block) -> Block:
        """Clean a raw block in place."""
        if self.blank:
            self.blank.apply(block)
            encoding.screen(block, missing)
        block.set_aside(beyond_fences(block, self.low, self.high, self.n_wild > 0))
        block.even = False  # its extremes must be found again
        return block


def beyond_fences(block: Block, low: Array, high: Array, fenced: Array) -> Array:
    """The rows of a raw block that, in any `fenced` column, lie far from their table's range."""
    least, greatest = outliers.fences(low, np.where(fenced, high, low))
    beyond = np.zeros(block.weights.shape, bool)
    for j in np.flatnonzero(fenced.any(axis=0)):
        values = block.tiles[:, j]
        beyond |= values < block.by_row(least[:, j])
        beyond |= values > block.by_row(greatest[:, j])
    return beyond
