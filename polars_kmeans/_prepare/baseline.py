"""What a model remembers of its training data: a few counts for each column, and no row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Passes, Rider, Rows, Through
from polars_kmeans._features.encode import Encoding
from polars_kmeans._prepare.census import (
    FIRST_MARK,
    NEGATIVE,
    PRESENT,
    UNDER,
    Census,
    Counts,
    add_counts,
    watched,
)
from polars_kmeans._prepare.cleaned import Cleaned
from polars_kmeans._prepare.excerpt import by_hash
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.sorted import Sorted
from polars_kmeans._prepare.steps import Blank

DECILES = np.arange(1, 10) / 10
_SAMPLE = 512  # rows, which place each mark within a few percent of its decile
_FAR = 2  # times the fitted range
_SLACK = 0.15  # of a share: three deviations in a hundred rows, and less than any fault
_FILLED = 0.25  # of a column at least, where rows with gaps were used and nobody counted them


@dataclass(frozen=True, eq=False)
class Baseline:
    census: Census
    counts: Counts

    @property
    def is_exact(self) -> bool:
        """Otherwise it knows the range, and the most zeros and nulls that there can have been."""
        return bool(self.census.marks.size)

    def resembles(self, values: Array) -> bool:
        """A quick look, which clears most sound batches."""
        return kernels.census.shares_within(values.T.copy(), self.census.cuts, *self._usual)

    def gaps(self, counts: Counts, columns: Array | slice = slice(None)) -> Array:
        """How far these columns' values other than 0 have moved, as in Kolmogorov and Smirnov."""
        gaps = np.abs(self.census.up_to_marks(counts, columns) - self.up_to_marks[columns])
        return np.asarray(gaps.max(axis=1, initial=0))

    @cached_property
    def up_to_marks(self) -> Array:
        return self.census.up_to_marks(self.counts)

    @cached_property
    def far(self) -> Array:
        """Limits beyond which values are far out however few the training rows were."""
        low, high, kinds = self.census.low, self.census.high, self.census.kinds
        judged = (high > low) & (kinds != "category") & (kinds != "boolean")
        margin = np.where(judged, _FAR * (high - low), np.inf)
        return np.array([low - margin, high + margin])

    @cached_property
    def _usual(self) -> tuple[Array, Array]:
        counts, categories = self.counts, self.census.kinds == "category"
        shares = counts.up_to / counts.n_rows
        slack = np.outer(
            _SLACK * (counts.present - counts.zeros) / counts.n_rows, np.ones(shares.shape[1])
        )
        slack[categories], slack[categories, UNDER], slack[categories, PRESENT] = 1, _SLACK, _SLACK
        return shares - slack, shares + slack

    @classmethod
    def from_recipe(cls, recipe: Recipe, n_rows: int, n_missing: int, n_outliers: int) -> Self:
        """As much as a model without a baseline of its own can tell."""
        low, high = range_of(recipe.encoding, recipe.extremes[0])
        present = n_rows if recipe.missing == "keep" else int(np.ceil(n_rows * _FILLED))
        up_to = np.full((len(low), FIRST_MARK), present)
        up_to[:, UNDER] = min(n_outliers, present)
        up_to[(low <= 0) & (high >= 0), NEGATIVE] = 0
        census = Census(recipe.encoding, recipe.find(Blank), low, high, np.empty((len(low), 0)))
        return cls(census, Counts(n_rows + n_missing, up_to, np.zeros(0, int)))


def range_of(encoding: Encoding, extremes: Array) -> tuple[Array, Array]:
    """The watched columns' least and greatest values. A category's are its levels' numbers."""
    columns = watched(encoding)
    n_levels = np.array([len(encoding.owners[j].levels) for j in columns])
    low, high = extremes[:, columns]
    return np.where(n_levels, 0, low), np.where(n_levels, n_levels, high)


def learn_baseline(cleaned: Cleaned, streaming: bool = False) -> tuple[Rows, Rider[Baseline]]:
    """The rows to go on with. If each pass makes them anew, they are counted on the way."""
    anew = streaming or isinstance(cleaned.rows, Through)
    rider = Rider(cleaned.rows, _learn(cleaned, anew))
    if anew:
        return rider, rider
    rider.result()
    return cleaned.rows, rider


def _learn(cleaned: Cleaned, anew: bool) -> Passes[Baseline]:
    """The excerpt only places the marks, as it leaves out copies. The counts are exact."""
    encoding, summary = cleaned.plan.encoding, cleaned.summary
    if "excerpt" in vars(cleaned) or (summary.n_rows <= _SAMPLE and not anew):
        excerpt = cleaned.excerpt  # the scaling needed it, or it is the table itself
    else:
        excerpt = yield from by_hash(summary, _SAMPLE)
    extremes = np.where(np.isfinite(summary.extremes), summary.extremes, 0)
    marks = _deciles(excerpt, watched(encoding))
    census = Census(encoding, cleaned.cleaning.blank, *range_of(encoding, extremes), marks)
    return Baseline(census, (yield census.of_block, add_counts))


def _deciles(block: Block, columns: Array) -> Array:
    """Of these columns' values other than 0, or 0 if one has none."""
    tiles = block.tiles[:, columns]
    tiles[tiles == 0] = np.nan
    ((_, ordered),) = Sorted.of(replace(block, tiles=tiles), np.arange(len(columns)))
    return np.concatenate(ordered.quantiles(*DECILES)).T.copy()
