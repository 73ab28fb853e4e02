"""What a model remembers of its training data: a histogram of each column, and no row."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Mapped, Passes, Rows, SharedPass
from polars_kmeans._data.sampling import by_hash
from polars_kmeans._data.statistics import Sorted
from polars_kmeans._features.encode import Encoding, Numbers
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.recipe import Cleaned, Recipe
from polars_kmeans._prepare.steps import MissingCodes

# A histogram counts the values up to each of these limits, and then up to each decile.
BELOW_RANGE, UP_TO_HIGH, NEGATIVE, UP_TO_ZERO, PRESENT, FIRST_DECILE = range(6)
DECILES = np.arange(1, 10) / 10

_ELEMENTS = 8  # that stand for a whole Array, so that an embedding costs no more than a table
_SAMPLE = 512  # rows, which place each edge within a few percent of its decile
_DIGITS = 6
_ROUNDING = 1e-6  # a value that went through Float32 is still the same value
_OF_EXTENT = 1e-3  # but far from zero, that much could be the whole range
_FAR = 2  # times the fitted range
_FILLED = 0.25  # of a column at least, where rows with missing cells were used but not counted


class Histogram(NamedTuple):
    """Cumulative counts, by column and limit. A category's unseen levels are `BELOW_RANGE`."""

    n_rows: int
    up_to: Array
    levels: Array  # the rows at each level of each category

    @property
    def present(self) -> Array:
        return self.up_to[:, PRESENT]

    @property
    def missing(self) -> Array:
        return np.asarray(self.n_rows - self.present)

    @property
    def zeros(self) -> Array:
        return np.asarray(self.up_to[:, UP_TO_ZERO] - self.up_to[:, NEGATIVE])

    @property
    def nonzero(self) -> Array:
        return np.asarray(self.present - self.zeros)

    @property
    def outside(self) -> Array:
        return np.asarray(self.up_to[:, BELOW_RANGE] + self.present - self.up_to[:, UP_TO_HIGH])


def add_histograms(parts: list[Histogram]) -> Histogram:
    """Merge the histograms of parts of a table."""
    n_rows, up_to, levels = zip(*parts, strict=True)
    return Histogram(sum(n_rows), np.sum(up_to, axis=0), np.sum(levels, axis=0))


def counted_columns(encoding: Encoding) -> Array:
    """The encoded columns that get a histogram: one for each feature, and a few for an Array."""
    columns: list[int] = []
    for feature, own in zip(encoding.features, encoding.slices, strict=True):
        columns += range(own.start, own.start + feature.size, _stride(feature))
    return np.array(columns)


def _stride(feature: Feature) -> int:
    return ceil(feature.size / _ELEMENTS)


@dataclass(frozen=True, eq=False)
class Bins:
    """The bins of each counted column, by which the arrays are indexed."""

    encoding: Encoding
    codes: MissingCodes | None  # they count as missing
    low: Array
    high: Array
    edges: Array  # near the deciles of the values other than 0

    @cached_property
    def columns(self) -> Array:
        return counted_columns(self.encoding)

    @cached_property
    def features(self) -> list[Feature]:
        return [self.encoding.owners[j] for j in self.columns]

    @cached_property
    def kinds(self) -> Array:
        return np.array([feature.kind for feature in self.features])

    @cached_property
    def is_category(self) -> Array:
        return np.asarray(self.kinds == "category")

    @cached_property
    def is_measured(self) -> Array:
        """Whether a column holds amounts or times, and not levels or flags."""
        return np.array([not feature.is_indicator for feature in self.features])

    @cached_property
    def limits(self) -> Array:
        """The values that a histogram counts up to, widened a little for rounding."""
        dtype, extent = np.dtype(self.encoding.precision), (self.high - self.low)[:, None]
        tiny, most_slack = np.finfo(dtype).tiny, _OF_EXTENT * np.where(extent, extent, np.inf)
        values = np.column_stack([-self.low, self.high, self.edges])
        above = (values + np.minimum(_ROUNDING * np.abs(values), most_slack) + tiny).astype(dtype)
        below_range = np.nextafter(-above[:, 0], -np.inf)
        fixed = np.tile([-tiny, 0, np.inf], (len(values), 1))
        return np.column_stack([below_range, above[:, 1], fixed, above[:, 2:]]).astype(dtype)

    @cached_property
    def far(self) -> Array:
        """The limits beyond which values are far out, however few the training rows were."""
        judged = self.is_measured & (self.high > self.low)
        margin = np.where(judged, _FAR * (self.high - self.low), np.inf)
        return np.array([self.low - margin, self.high + margin])

    def count_rows(self, rows: Numbers) -> Histogram:
        """The histogram of new rows."""
        block = self.encoding.block(rows, None)
        if self.codes:
            self.codes.apply(block)
        return self.count_block(block)

    def count_block(self, block: Block) -> Histogram:
        """The histogram of a raw block whose missing codes are already NaN."""
        count = partial(_count_up_to, block)
        up_to, levels = count(self.columns, self.limits), [np.zeros(0, int)]
        for i in np.flatnonzero(self.is_category):
            indicators = self.columns[i] + np.arange(self.features[i].width)
            zeros = count(indicators, np.zeros((len(indicators), 1), self.limits.dtype))[:, 0]
            present = up_to[i, PRESENT]
            levels.append(present - zeros)
            up_to[i, BELOW_RANGE], up_to[i, UP_TO_HIGH] = present - levels[-1].sum(), present
        return Histogram(block.n_rows, up_to, np.concatenate(levels))

    def values(self, rows: Numbers) -> Array:
        """A few rows as a matrix of the counted columns. A category gives its level's number."""
        pairs = zip(self.encoding.features, rows.matrices, strict=False)  # one may hold them all
        parts = [matrix[:, :: _stride(feature)] for feature, matrix in pairs]
        values = np.concatenate(parts, axis=1, dtype=self.encoding.precision)
        if self.codes:
            codes = self.codes.padded[0, self.columns].astype(values.dtype)
            values[(values[:, :, None] == codes).any(axis=2)] = np.nan
        return values

    def count_values(self, values: Array, columns: Array | slice = slice(None)) -> Histogram:
        """The histogram of a matrix, without levels, as if its values stood in these columns."""
        up_to = (values.T[:, None] <= self.limits[columns, :, None]).sum(axis=2)
        return Histogram(len(values), up_to, np.zeros(0, int))

    def distribution(self, histogram: Histogram, columns: Array | slice = slice(None)) -> Array:
        """Of the values other than 0, the share that is at most each edge."""
        zeros = histogram.zeros[:, None] * (self.edges[columns] >= 0)
        up_to = histogram.up_to[:, FIRST_DECILE:] - zeros
        return np.asarray(up_to / np.maximum(histogram.nonzero[:, None], 1))

    def text(self, j: int, value: float) -> str:
        """A value of a counted column, as the data would show it."""
        feature = self.features[j]
        if feature.kind not in ("number", "array"):
            return str(feature.decode(np.array([[value]]))[0][0])
        if feature.origin or abs(value) >= 10 ** (_DIGITS - 1):
            return f"{round(value) + feature.origin:,}"
        return f"{value:,.{_DIGITS}g}"

    def range_text(self, j: int) -> str:
        return f"{self.text(j, self.low[j])} to {self.text(j, self.high[j])}"


def _count_up_to(block: Block, columns: Array, limits: Array) -> Array:
    counts = np.zeros(limits.shape, np.int64)
    kernels.sums.count_up_to(block.tiles, block.n_rows, columns, limits, counts)
    return counts


class Reference(NamedTuple):
    """The histogram of the training rows, with which new batches are compared."""

    bins: Bins
    histogram: Histogram

    @property
    def is_exact(self) -> bool:
        """If not, it has the ranges, and the most zeros and nulls that there can have been."""
        return bool(self.bins.edges.size)

    @classmethod
    def from_recipe(cls, recipe: Recipe, n_rows: int, n_missing: int, n_outliers: int) -> Self:
        """As much as can be told of the training rows if they were not counted."""
        low, high = _ranges(recipe.encoding, recipe.extremes[0])
        present = n_rows if recipe.missing == "keep" else ceil(n_rows * _FILLED)
        up_to = np.full((len(low), FIRST_DECILE), present)
        up_to[:, BELOW_RANGE] = min(n_outliers, present)
        up_to[(low <= 0) & (high >= 0), NEGATIVE] = 0
        bins = Bins(recipe.encoding, recipe.find(MissingCodes), low, high, np.empty((len(low), 0)))
        return cls(bins, Histogram(n_rows + n_missing, up_to, np.zeros(0, int)))


def learn_reference(
    cleaned: Cleaned, streaming: bool = False
) -> tuple[Rows, SharedPass[Reference]]:
    """The rows to go on with, and their reference.

    Rows that each pass makes anew are counted during later passes. Others are counted now, before
    the recipe overwrites them.
    """
    made_anew = streaming or isinstance(cleaned.data.rows, Mapped)
    shared = SharedPass(cleaned.data.rows, _learn(cleaned, made_anew))
    if made_anew:
        return shared, shared
    shared.result()
    return cleaned.data.rows, shared


def _learn(cleaned: Cleaned, made_anew: bool) -> Passes[Reference]:
    """A sample places the edges. The counts are of all rows."""
    encoding, summary = cleaned.data.plan.encoding, cleaned.data.summary
    if cleaned.data.has_sample or (summary.n_rows <= _SAMPLE and not made_anew):
        sample = cleaned.data.sample  # the scaling has drawn it, or it is the table itself
    else:
        sample = yield from by_hash(summary.extremes[0], summary.extremes[1], _SAMPLE)
    low, high = _ranges(encoding, np.where(np.isfinite(summary.extremes), summary.extremes, 0))
    edges = _deciles(sample, counted_columns(encoding))
    bins = Bins(encoding, cleaned.codes, low, high, edges)
    histogram = yield bins.count_block, add_histograms
    return Reference(bins, histogram)


def _ranges(encoding: Encoding, extremes: Array) -> tuple[Array, Array]:
    """The counted columns' least and greatest values. A category's are its levels' numbers."""
    columns = counted_columns(encoding)
    n_levels = np.array([len(encoding.owners[j].levels) for j in columns])
    low, high = extremes[:, columns]
    return np.where(n_levels, 0, low), np.where(n_levels, n_levels, high)


def _deciles(block: Block, columns: Array) -> Array:
    """The deciles of each column's values other than 0, or 0 if it has none."""
    tiles = block.tiles[:, columns]
    tiles[tiles == 0] = np.nan
    ((_, ordered),) = Sorted.of(replace(block, tiles=tiles), np.arange(len(columns)))
    return np.concatenate(ordered.quantiles(*DECILES)).T.copy()
