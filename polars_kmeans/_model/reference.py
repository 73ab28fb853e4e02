"""What a model remembers of its training data: a histogram of each column, and no row."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Mapped, Passes, Rows, SharedPass
from polars_kmeans._data.sampling import by_hash
from polars_kmeans._data.statistics import Sorted
from polars_kmeans._features.encode import Encoding, Numbers
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.prepare import Cleaned
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.steps import MissingCodes

_ELEMENTS = 8  # that stand for a whole Array, so that an embedding costs no more than a table
_DIGITS = 6
_ROUNDING = 1e-6  # a value that went through Float32 is still the same value
_OF_EXTENT = 1e-3  # but far from zero, that much could be the whole range
UNDER, WITHIN, NEGATIVE, UP_TO_ZERO, PRESENT, FIRST_MARK = range(6)  # the cuts, in order


def watched(encoding: Encoding) -> Array:
    """The encoded columns that are counted: one for each feature, and a few for an Array."""
    each = zip(encoding.features, encoding.slices, strict=True)
    steps = (range(own.start, own.start + f.size, _step(f)) for f, own in each)
    return np.array([column for step in steps for column in step])


def _step(feature: Feature) -> int:
    return -(-feature.size // _ELEMENTS)


class Histogram(NamedTuple):
    n_rows: int
    up_to: Array  # by watched column and cut. A category's unseen levels count as `UNDER`.
    levels: Array  # the rows at each level of each category

    @property
    def present(self) -> Array:
        return self.up_to[:, PRESENT]

    @property
    def zeros(self) -> Array:
        return np.asarray(self.up_to[:, UP_TO_ZERO] - self.up_to[:, NEGATIVE])

    @property
    def outside(self) -> Array:
        return np.asarray(self.up_to[:, UNDER] + self.present - self.up_to[:, WITHIN])


def add_histograms(parts: list[Histogram]) -> Histogram:
    """Merge the counts of parts of a table."""
    n_rows, up_to, levels = zip(*parts, strict=True)
    return Histogram(sum(n_rows), np.sum(up_to, axis=0), np.sum(levels, axis=0))


@dataclass(frozen=True, eq=False)
class Bins:
    """Where to count. Arrays are indexed by watched column."""

    encoding: Encoding
    blank: MissingCodes | None  # placeholders count as missing
    low: Array
    high: Array
    marks: Array  # near the deciles of the values other than 0

    @cached_property
    def columns(self) -> Array:
        return watched(self.encoding)

    @cached_property
    def owners(self) -> list[Feature]:
        return [self.encoding.owners[j] for j in self.columns]

    @cached_property
    def kinds(self) -> Array:
        return np.array([feature.kind for feature in self.owners])

    @cached_property
    def _steps(self) -> list[int]:
        return [*map(_step, self.encoding.features)]

    @cached_property
    def cuts(self) -> Array:
        kind, extent = np.dtype(self.encoding.precision), (self.high - self.low)[:, None]
        values = np.column_stack([-self.low, self.high, self.marks])
        slack = np.minimum(
            _ROUNDING * np.abs(values), _OF_EXTENT * np.where(extent, extent, np.inf)
        )
        above = (values + slack + np.finfo(kind).tiny).astype(kind)
        fixed = np.tile([-np.finfo(kind).tiny, 0, np.inf], (len(values), 1))
        cuts = [np.nextafter(-above[:, 0], -np.inf), above[:, 1], fixed, above[:, 2:]]
        return np.column_stack(cuts).astype(kind)

    def of_rows(self, rows: Numbers) -> Histogram:
        """The counts of new rows. Plain columns are counted where they lie."""
        lanes = kernels.vector.LANES
        if self.blank or len(rows.matrices) != self.encoding.width or "category" in self.kinds:
            block = self.encoding.block(rows, None)
            if self.blank:
                self.blank.apply(block)
            return self.of_block(block)
        n_rows, up_to = rows.n_rows - rows.n_rows % lanes, []
        for column, cuts in zip(rows.matrices, self.cuts, strict=True):
            tiles = np.ascontiguousarray(column[:n_rows], cuts.dtype).reshape(-1, 1, lanes)
            up_to.append(_count(tiles, n_rows, np.zeros(1, int), cuts[None]))
        rest = self.of_values(self.values(rows, slice(n_rows, None)))
        return Histogram(rows.n_rows, np.concatenate(up_to) + rest.up_to, rest.levels)

    def of_block(self, block: Block) -> Histogram:
        """The counts of a cleaned block."""
        count = partial(_count, block.tiles, block.n_rows)
        up_to, levels = count(self.columns, self.cuts), [np.zeros(0, int)]
        for i in np.flatnonzero(self.kinds == "category"):
            own, present = self.columns[i] + np.arange(self.owners[i].width), up_to[i, PRESENT]
            levels.append(present - count(own, np.zeros((len(own), 1), self.cuts.dtype))[:, 0])
            up_to[i, UNDER], up_to[i, WITHIN] = present - levels[-1].sum(), present
        return Histogram(block.n_rows, up_to, np.concatenate(levels))

    def values(self, rows: Numbers, some: Array | slice = slice(None)) -> Array:
        """A few rows' values in the watched columns. A category gives its level's number."""
        steps = zip(rows.matrices, self._steps, strict=False)  # one matrix may hold all features
        parts = [matrix[some, ::step] for matrix, step in steps]
        values = np.concatenate(parts, axis=1, dtype=self.encoding.precision)
        if self.blank:
            listed = self.blank.padded[0, self.columns].astype(values.dtype)
            values[(values[:, :, None] == listed).any(axis=2)] = np.nan
        return values

    def of_values(self, values: Array, columns: Array | slice = slice(None)) -> Histogram:
        """The counts of such values, but for the levels, as if they stood in these columns."""
        up_to = np.add.reduce(values.T[:, None] <= self.cuts[columns, :, None], axis=2)
        return Histogram(len(values), up_to, up_to[:0, 0])

    def up_to_marks(self, counts: Histogram, columns: Array | slice = slice(None)) -> Array:
        """Of the values other than 0, the share that is at most each mark."""
        zeros = counts.zeros[:, None]
        others = counts.up_to[:, FIRST_MARK:] - zeros * (self.marks[columns] >= 0)
        return np.asarray(others / np.maximum(counts.present[:, None] - zeros, 1))

    def text(self, j: int, value: float) -> str:
        """A value of a watched column, as the data would show it."""
        if self.kinds[j] in ("number", "array"):
            large = (origin := self.owners[j].origin) or abs(value) >= 10 ** (_DIGITS - 1)
            return f"{round(value) + origin:,}" if large else f"{value:,.{_DIGITS}g}"
        return str(self.owners[j].decode(np.array([[value]]))[0][0])

    def span(self, j: int) -> str:
        return f"{self.text(j, self.low[j])} to {self.text(j, self.high[j])}"


def _count(tiles: Array, n_rows: int, columns: Array, cuts: Array) -> Array:
    counts = np.zeros(cuts.shape, np.int64)
    kernels.sums.count_up_to(tiles, n_rows, columns, cuts, counts)
    return counts


DECILES = np.arange(1, 10) / 10
_SAMPLE = 512  # rows, which place each mark within a few percent of its decile
_FAR = 2  # times the fitted range
_SLACK = 0.15  # of a share: three deviations in a hundred rows, and less than any fault
_FILLED = 0.25  # of a column at least, where rows with gaps were used and nobody counted them


@dataclass(frozen=True, eq=False)
class Reference:
    census: Bins
    counts: Histogram

    @property
    def is_exact(self) -> bool:
        """Otherwise it knows the range, and the most zeros and nulls that there can have been."""
        return bool(self.census.marks.size)

    def resembles(self, values: Array) -> bool:
        """A quick look, which clears most sound batches."""
        return kernels.sums.shares_within(values.T.copy(), self.census.cuts, *self._usual)

    def gaps(self, counts: Histogram, columns: Array | slice = slice(None)) -> Array:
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
        census = Bins(
            recipe.encoding, recipe.find(MissingCodes), low, high, np.empty((len(low), 0))
        )
        return cls(census, Histogram(n_rows + n_missing, up_to, np.zeros(0, int)))


def range_of(encoding: Encoding, extremes: Array) -> tuple[Array, Array]:
    """The watched columns' least and greatest values. A category's are its levels' numbers."""
    columns = watched(encoding)
    n_levels = np.array([len(encoding.owners[j].levels) for j in columns])
    low, high = extremes[:, columns]
    return np.where(n_levels, 0, low), np.where(n_levels, n_levels, high)


def learn_reference(
    cleaned: Cleaned, streaming: bool = False
) -> tuple[Rows, SharedPass[Reference]]:
    """The rows to go on with. If each pass makes them anew, they are counted on the way."""
    anew = streaming or isinstance(cleaned.data.rows, Mapped)
    rider = SharedPass(cleaned.data.rows, _learn(cleaned, anew))
    if anew:
        return rider, rider
    rider.result()
    return cleaned.data.rows, rider


def _learn(cleaned: Cleaned, anew: bool) -> Passes[Reference]:
    """The excerpt only places the marks, as it leaves out copies. The counts are exact."""
    encoding, summary = cleaned.data.plan.encoding, cleaned.data.summary
    if cleaned.data.has_sample or (summary.n_rows <= _SAMPLE and not anew):
        excerpt = cleaned.data.sample  # the scaling needed it, or it is the table itself
    else:
        excerpt = yield from by_hash(summary, _SAMPLE)
    extremes = np.where(np.isfinite(summary.extremes), summary.extremes, 0)
    marks = _deciles(excerpt, watched(encoding))
    census = Bins(encoding, cleaned.codes, *range_of(encoding, extremes), marks)
    return Reference(census, (yield census.of_block, add_histograms))


def _deciles(block: Block, columns: Array) -> Array:
    """Of these columns' values other than 0, or 0 if one has none."""
    tiles = block.tiles[:, columns]
    tiles[tiles == 0] = np.nan
    ((_, ordered),) = Sorted.of(replace(block, tiles=tiles), np.arange(len(columns)))
    return np.concatenate(ordered.quantiles(*DECILES)).T.copy()
