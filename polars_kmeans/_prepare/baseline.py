"""What a model remembers of its training data: a few counts for each column, and no row."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Passes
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
from polars_kmeans._prepare.encode import Encoding
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.steps import Blank

_SLOTS = 512  # distinct rows that place the marks. The counts are exact wherever those fall.
DECILES = np.arange(1, 10) / 10
_FAR = 2  # times the fitted range
_SLACK = 0.15  # of a share: three deviations in a hundred rows, and less than any fault
_FILLED = 0.25  # of a column at least, where rows with gaps were used and nobody counted them
_NO_KEY = np.iinfo(np.uint64).max


@dataclass(frozen=True, eq=False)
class Baseline:
    census: Census
    counts: Counts

    @property
    def is_exact(self) -> bool:
        """Otherwise it knows the range, and the most zeros and nulls that there can have been."""
        return bool(self.census.marks.size)

    def resembles(self, counts: Counts) -> bool:
        """A quick look, which clears most sound batches."""
        least, most = self._usual
        shares = counts.up_to / counts.n_rows
        return not ((shares < least) | (shares > most)).any()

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
    def learn(
        cls, encoding: Encoding, blank: Blank | None, extremes: Array, n_rows: int
    ) -> Passes[Self]:
        """Two passes over cleaned blocks, with the same result in any row order."""
        columns = watched(encoding)
        if n_rows <= _SLOTS:
            rows = yield partial(_all_rows, columns), np.concatenate
        else:
            keys, rows = yield partial(_least_keys, columns), _merge_keys
            rows = rows[keys != _NO_KEY]
        census = Census(encoding, blank, *range_of(encoding, extremes), deciles(rows))
        return cls(census, (yield census.of_block, add_counts))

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


def deciles(rows: Array) -> Array:
    """Of each column's values other than 0 and NaN, or 0 if it has none."""
    ordered = np.sort(np.where(rows.T == 0, np.nan, rows.T))
    places = np.count_nonzero(ordered == ordered, axis=1)[:, None] * DECILES
    found = np.take_along_axis(ordered, places.astype(int), axis=1)
    return np.where(found == found, found, 0).astype(float)


def _all_rows(columns: Array, block: Block) -> Array:
    return block.values()[:, columns]


def _least_keys(columns: Array, block: Block) -> tuple[Array, Array]:
    cells, keys, rows = block.tiles, np.full(_SLOTS, _NO_KEY), np.zeros(_SLOTS, np.intp)
    if not block.n_rows:
        return keys, np.zeros((_SLOTS, len(columns)), cells.dtype)
    patterns = cells.view(f"u{cells.itemsize}")
    hashes = np.empty(block.lanes, np.uint64)
    kernels.census.least_keys(patterns, block.n_rows, columns, hashes, keys, rows)
    return keys, cells[rows[:, None] // block.lanes, columns, rows[:, None] % block.lanes]


def _merge_keys(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    if len(parts) == 1:
        return parts[0]
    keys, rows = map(np.array, zip(*parts, strict=True))
    return keys.min(axis=0), rows[keys.argmin(axis=0), np.arange(_SLOTS)]
