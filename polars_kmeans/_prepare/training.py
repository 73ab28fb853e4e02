"""The training rows as the steps of a recipe learn from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Mapped, Rows
from polars_kmeans._data.sampling import raw_sample
from polars_kmeans._data.statistics import Moments, Sorted
from polars_kmeans._prepare.plan import Plan
from polars_kmeans._prepare.summary import Summary

Change = Callable[[Block], None]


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


@dataclass(frozen=True)
class TrainingData:
    """Rows, their summary and a sample of them, after the steps that have been learned so far."""

    plan: Plan
    rows: Rows
    summary: Summary  # of the rows before those steps
    before: tuple["TrainingData", Change] | None = None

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

    def by_column(self, measure: Callable[[Sorted], list[Array]], n_measures: int) -> Array:
        """Measures of the sample's columns, by table and column. They are 0 but for the scalars."""
        found = np.zeros((n_measures, self.n_tables, self.plan.encoding.width))
        for tables, columns in self.sorted_sample:
            found[:, tables[:, None], self.plan.scalars] = measure(columns)
        return found

    @cached_property
    def shapes(self) -> Shapes:
        *numbers, is_flag = self.by_column(_shapes, len(Shapes._fields))
        return Shapes._make([*numbers, is_flag > 0])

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

    def total_variance(self, columns: Array) -> Array:
        """The sum of these columns' variances in each table's sample."""
        total = np.zeros(self.n_tables)
        for tables, some in Sorted.of(self.sample, columns):
            total[tables] = (some.moments()[1] ** 2).sum(axis=1)
        return total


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
