"""The training rows as the steps of a recipe learn from them, and what their columns look like.

docs/preparation.md gives in words what `scale="auto"` makes of a column's shape.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Mapped, Rows
from polars_kmeans._data.sampling import raw_sample
from polars_kmeans._data.statistics import Moments, Sorted
from polars_kmeans._kernels.ties import TIE
from polars_kmeans._prepare.plan import Plan

Change = Callable[[Block], None]

DEVIATION = 2.0  # of a scaled column: enough to outweigh an unrelated 0/1 indicator
RARE = 0.9  # of the rows have one value in a rare column

_LOPSIDED = 2  # in a long tail, the top tenth starts so many times farther out than the bottom one
_FEWEST_ROWS = 20  # with fewer, a tail cannot be told from a cluster
_RATING_STEPS = 10  # no usual rating has more
_BELL = 3  # the kurtosis of one normal hump; several humps give less
_ALIKE = 2  # the ranges of columns on one scale are within this factor
_NEAR_ONE = 0.05  # the spreads after `scale()`, whose formulas differ a little from those here


class Summary(NamedTuple):
    """What one pass learns about a table's columns."""

    moments: Moments
    seen: Array  # which columns have a value in any row
    n_usable: Array  # by span: rows that can be labelled, even if their weight is 0
    n_rows: int
    has_missing: bool  # whether some usable row lacks a cell

    @property
    def extremes(self) -> Array:
        """Each column's least and greatest value in any span."""
        return np.array([self.moments.low.min(axis=0), self.moments.high.max(axis=0)])

    @property
    def ranges(self) -> tuple[Array, Array]:
        """The least and greatest value by span and column. Both are 0 without a value."""
        low, extent = self.moments.low_and_extent()
        return low, np.where(extent > 0, self.moments.high, low)


class Shapes(NamedTuple):
    """The shape of each column in the sample. Arrays are indexed by table and column."""

    low: Array
    high: Array
    q10: Array
    q25: Array
    median: Array
    q75: Array
    q90: Array
    mean: Array
    std: Array
    kurtosis: Array
    lightest: Array  # the share of one row
    at_median: Array  # the share of the rows
    step: Array  # the least difference between two values
    is_flag: Array  # two neighbouring whole numbers, such as 0 and 1, or 1 and 2

    @property
    def is_rare(self) -> Array:
        """The columns that have one value in nearly all rows, and so are more like a flag."""
        return np.asarray(self.at_median >= RARE - TIE)

    @property
    def even_spread(self) -> Array:
        """What to divide by for `DEVIATION`. A column with humps is flat, and counts for more."""
        return np.asarray(self.std * np.sqrt(np.minimum(self.kurtosis, _BELL) / _BELL) / DEVIATION)

    @property
    def has_long_tail(self) -> Array:
        """The columns whose upper values thin out far beyond the rest. A rating has no tail."""
        extent = self.high - self.low
        tie = TIE * extent  # whole numbers tie exactly, and must do so in every unit
        lopsided = self.q90 - self.median + tie >= _LOPSIDED * (self.median - self.q10)
        thinning = self.q90 - self.q75 + tie >= self.q75 - self.median  # unlike a second hump
        is_count = self.low == 0
        is_rating = (extent <= _RATING_STEPS * self.step + tie) & ~is_count
        enough_rows = self.lightest * _FEWEST_ROWS <= 1 + TIE
        skewed = self.mean > self.median + tie
        return np.asarray(lopsided & thinning & skewed & enough_rows & ~is_rating)


@dataclass(frozen=True)
class TrainingData:
    """Rows, their summary and a sample of them, after the steps that have been learned so far."""

    plan: Plan
    rows: Rows
    summary: Summary  # of the rows before those steps
    before: tuple["TrainingData", Change] | None = None

    @classmethod
    def of(cls, plan: Plan, rows: Rows) -> Self:
        """Summarise the rows in one pass, with exact sums if some column needs its mean."""
        exact = "zscore" in plan.methods or "log" in plan.methods
        return cls(plan, rows, rows.fold(partial(_summarize, exact), _merge_summaries))

    def after(self, change: Change) -> Self:
        """The data as the next step will see it. Nothing is computed until that step asks."""
        rows = Mapped(self.rows, partial(_on_a_copy, change))
        return type(self)(self.plan, rows, self.summary, (self, change))

    def changed(self, change: Change) -> Self:
        """The rows and their sample after a change in place. The summary is still the old one."""
        sample = _on_a_copy(change, self.sample) if self.has_sample else None
        data = type(self)(self.plan, self.rows.map(partial(_in_place, change)), self.summary)
        if sample:
            vars(data)["sample"] = sample  # which spares a pass
        return data

    @property
    def raw(self) -> "TrainingData":
        """The data before any step."""
        return self.before[0].raw if self.before else self

    @property
    def n_tables(self) -> int:
        return len(self.summary.n_usable)

    @property
    def has_sample(self) -> bool:
        """Whether the sample has been drawn, so that it costs no further pass."""
        return "sample" in vars(self)

    @cached_property
    def sample(self) -> Block:
        """A few thousand rows of each table, chosen by their values."""
        if self.before is None:
            moments = self.summary.moments
            return raw_sample(self.rows, moments.low, moments.high, self.summary.n_rows)
        earlier, change = self.before
        return _on_a_copy(change, earlier.sample)

    @cached_property
    def sorted_sample(self) -> list[tuple[Array, Sorted]]:
        """The sample's `plan.scalars`, for some tables at a time."""
        if not len(self.plan.scalars):
            return []
        return [*Sorted.of(self.sample, self.plan.scalars)]

    @cached_property
    def shapes(self) -> Shapes:
        """They are all 0 for a column that is no scalar."""
        found = np.zeros((len(Shapes._fields), self.n_tables, self.plan.encoding.width))
        for tables, columns in self.sorted_sample:
            found[:, tables[:, None], self.plan.scalars] = _shapes(columns)
        return Shapes._make([*found[:-1], found[-1] > 0])

    @cached_property
    def moments(self) -> Moments:
        """The exact means and deviations of all rows. They may take a pass."""
        if self.before is None and self.summary.moments.sums.size:
            return self.summary.moments
        return self.rows.fold(partial(Moments.of, exact=True), Moments.merge)

    @cached_property
    def places(self) -> list[tuple[int, int]]:
        """The pairs of columns that are a latitude and a longitude."""
        return self.before[0].places if self.before else self.plan.places(self.summary.extremes)

    @cached_property
    def methods(self) -> Array:
        """How each column is to be scaled. One that wraps is left to the step that wraps it."""
        methods = self.plan.methods.copy()
        methods[[*self.plan.periods, *(j for pair in self.places for j in pair)]] = "wrapped"
        return methods

    @cached_property
    def automatic(self) -> Array:
        """The columns that are an amount by themselves, and whose scaling is ours to choose."""
        return np.asarray((self.methods == "auto") & self.plan.amounts)

    @cached_property
    def measurements(self) -> Array:
        """By table and column: the automatic columns that vary, and are more than a flag."""
        shapes = self.raw.shapes
        return np.asarray(self.automatic & (shapes.high > shapes.low) & ~shapes.is_flag)

    @cached_property
    def has_like_ranges(self) -> Array:
        """The tables whose measurements have about one range. A rare column may fall short."""
        shapes, counted = self.raw.shapes, self.measurements
        extent = (shapes.high - shapes.low) * counted
        narrowest = np.where(counted & ~shapes.is_rare, extent, np.inf).min(axis=1)
        return np.asarray(extent.max(axis=1) <= _ALIKE * narrowest)

    @cached_property
    def shares_a_scale(self) -> Array:
        """The tables whose measurements are comparable as they are."""
        shapes, counted = self.raw.shapes, self.measurements
        # Pixels and ratings: most columns reach both ends of the scale.
        least = np.where(counted, shapes.low, np.inf).min(axis=1, keepdims=True)
        greatest = np.where(counted, shapes.high, -np.inf).max(axis=1, keepdims=True)
        n_spanning = (counted & (shapes.low == least) & (shapes.high == greatest)).sum(axis=1)
        bounded = (n_spanning > 1) & (2 * n_spanning > counted.sum(axis=1))
        # A map: nothing but measurements, and none of them is rare or has a long tail.
        alone = (counted | (shapes.high == shapes.low)).all(axis=1) & self.automatic.all()
        plane = alone & ~(counted & (shapes.has_long_tail | shapes.is_rare)).any(axis=1)
        # A column with a method of its own is not on the scale that the others share.
        shared = self.has_like_ranges & (bounded | plane) & (not self.plan.has_own_methods)
        for spread in (shapes.std, shapes.q75 - shapes.q25, shapes.even_spread):  # after `scale()`
            near_one = np.abs(spread - 1) <= _NEAR_ONE
            shared |= (near_one | ~counted).all(axis=1) & counted.any(axis=1)
        return np.asarray(shared)

    def total_variance(self, columns: Array) -> Array:
        """The sum of these columns' variances in each table's sample."""
        total = np.zeros(self.n_tables)
        for tables, some in Sorted.of(self.sample, columns):
            total[tables] = (some.moments()[1] ** 2).sum(axis=1)
        return total


def _summarize(exact: bool, block: Block) -> Summary:
    moments, seen = Moments.of(block, exact=exact), block.extremes[0] < np.inf
    has_missing = len(block.incomplete) > 0 and bool(block.usable()[block.incomplete].any())
    return Summary(moments, seen, block.n_usable(), block.n_rows, has_missing)


def _merge_summaries(parts: list[Summary]) -> Summary:
    if len(parts) == 1:
        return parts[0]
    moments, seen, n_usable, n_rows, has_missing = zip(*parts, strict=True)
    merged, usable = Moments.merge([*moments]), np.sum(n_usable, axis=0)
    return Summary(merged, np.any(seen, axis=0), usable, sum(n_rows), any(has_missing))


def _on_a_copy(change: Change, block: Block) -> Block:
    return _in_place(change, block.copy())


def _in_place(change: Change, block: Block) -> Block:
    change(block)
    return block


def _shapes(columns: Sorted) -> list[Array]:
    low, high = columns.values[..., 0], columns.values[..., -1]
    lightest = np.where(columns.shares > 0, columns.shares, 1).min(axis=-1)
    steps = np.diff(columns.values)
    step = steps.min(axis=-1, where=steps > 0, initial=np.inf)
    is_flag = (high - low == 1) & (step == 1) & (low % 1 == 0)
    quantiles = columns.quantiles(0.1, 0.25, 0.5, 0.75, 0.9)
    at_median = columns.shares.sum(axis=-1, where=columns.values == quantiles[2][..., None])
    return [low, high, *quantiles, *columns.moments(), lightest, at_median, step, is_flag]
