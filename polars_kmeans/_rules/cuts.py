"""Columns of any type as ranks for the tree, and the tree's cuts as simple conditions on them.

A column with nulls is ranked twice, with the nulls first and last, so a cut can send them either
way. A category is ranked once for each cluster, by that cluster's share of each level: the best
set of levels to tell one cluster from the rest is then a single cut (Breiman et al., 1984).
"""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import count
from math import floor
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._rules.decision_tree import Tree
from polars_kmeans._rules.rules import Condition, Subject, Tests

MOST_LEVELS = 64  # rarer levels go together, or a rule could list a column of names
_MOST_RANKINGS = 16  # of one category, for the largest clusters
_ROUNDING_COST = 0.02  # a cut may add this share to its errors, for a rounder threshold
_LEVEL_COST = 0.01  # of the tree's errors: what a level must spare, to be worth naming
_MARGIN = Fraction(1, 10)  # of an empty range is kept clear at its ends, where new rows are likely
_WIDE = 0.05  # of a column's span; in a narrower range the lower value may be the threshold
_CLOCK = ["1d", "6h", "1h", "15m", "5m", "1m", "10s", "1s", "100ms", "1ms", "1us"]
_CALENDAR = ["10y", "1y", "1q", "1mo", *_CLOCK]

Sides: TypeAlias = tuple[Condition, Condition]  # of a cut: low, then high


@dataclass(frozen=True)
class ByValue:
    """Values have the ranks from 1, and nulls the rank before or after them."""

    subject: Subject
    ranks: Array
    values: pl.Series  # distinct and sorted
    nulls: Literal["low", "high"] | None

    def simplify(self, tree: Tree, node: int, rows: Array, gains: Array) -> Sides:
        """Move a node's cut to a round threshold nearby, given its `Tree.stakes`."""
        first, last = self._leeway(tree.nodes["rank"][node], rows, gains)
        low: Tests
        high: Tests
        if self.nulls == "low" and first == 0:
            rank, low, high = 0, {"in": set()}, {}
        elif self.nulls == "high" and last == len(self.values):
            rank, low, high = last, {}, {"in": set()}
        elif self.values.dtype.is_temporal():
            start = round_time(self.values[[first - 1, last]])
            rank, low, high = int((self.values < start).sum()), {"<": start}, {">=": start}
        else:
            span = float(self.values[-1] - self.values[0])
            limit = round_number(self.values[[first - 1, last]], span)
            rank, low, high = int((self.values <= limit).sum()), {"<=": limit}, {">": limit}
        tree.nodes["rank"][node] = rank
        return (
            Condition(self.subject, low, or_null=self.nulls == "low"),
            Condition(self.subject, high, or_null=self.nulls == "high"),
        )

    def _leeway(self, own: int, rows: Array, gains: Array) -> tuple[int, int]:
        """The first and last rank of the run of cuts that do about as well as a node's own."""
        least, greatest = int(self.ranks.min()), int(self.ranks.max())
        gained = np.bincount(self.ranks[rows], gains, greatest + 1).cumsum()
        errors = gains[gains > 0].sum() - gained
        worse = np.flatnonzero(errors > errors[own] * (1 + _ROUNDING_COST))
        first = worse[worse < own].max(initial=least - 1) + 1
        last = worse[worse > own].min(initial=greatest) - 1
        return int(first), int(last)


@dataclass(frozen=True)
class ByShare:
    """The levels of a category, ranked by one cluster's share of each."""

    subject: Subject
    ranks: Array
    levels: list[Any]
    codes: Array  # each row's place in `levels`; after those come all rarer ones, and then null
    has_nulls: bool

    def simplify(self, tree: Tree, node: int, rows: Array, gains: Array) -> Sides:
        """Make a node's cut name as few levels as it can, given its `Tree.stakes`.

        The rare levels, and any that matter little here, take the side that is not named.
        """
        rare, null = len(self.levels), len(self.levels) + 1
        gained_low = np.bincount(self.codes[rows], gains, null + 1)
        price = _LEVEL_COST * tree.loss()
        want_low, want_high = gained_low > price, -gained_low > price
        if want_low[rare] or want_high[rare]:
            names_high = bool(want_low[rare])
        else:
            names_high = bool(want_high[:rare].sum() <= want_low[:rare].sum())
        is_named = want_high if names_high else want_low
        tree.send_high(node, (is_named == names_high)[self.codes])
        named = {self.levels[code] for code in np.flatnonzero(is_named[:rare])}
        rest: Tests = {"not in": named} if named else {}
        inside = Condition(self.subject, {"in": named}, self.has_nulls and bool(is_named[null]))
        outside = Condition(self.subject, rest, self.has_nulls and not is_named[null])
        return (outside, inside) if names_high else (inside, outside)


def is_category(values: pl.Series) -> bool:
    """Whether a subject's values are levels, which have no order of their own."""
    return values.dtype in (pl.String, pl.Boolean)


def rankings(
    subject: Subject, values: pl.Series, has_nulls: bool, labels: Array, weights: Array
) -> list[ByValue] | list[ByShare]:
    """The ways to rank a sample of a column. The whole column may have nulls that it lacks."""
    if values.dtype == pl.Null:
        values = values.cast(pl.String)
    if is_category(values):
        return _by_share(subject, values, has_nulls, labels, weights)
    distinct, ranks = values.drop_nulls().unique().sort(), values.rank("dense")
    if not has_nulls:
        return [ByValue(subject, ranks.to_numpy(), distinct, None)]
    return [
        ByValue(subject, ranks.fill_null(len(distinct) + 1).to_numpy(), distinct, "high"),
        ByValue(subject, ranks.fill_null(0).to_numpy(), distinct, "low"),
    ]


def _by_share(
    subject: Subject, values: pl.Series, has_nulls: bool, labels: Array, weights: Array
) -> list[ByShare]:
    levels, codes = _common_levels(values, weights)
    totals = np.zeros((labels.max() + 1, len(levels) + 2))
    np.add.at(totals, (labels, codes), weights)
    largest = np.argsort(-totals.sum(axis=1), kind="stable")[:_MOST_RANKINGS]
    shares = totals[largest] / np.maximum(totals.sum(axis=0), 1)
    orders = np.unique([np.unique(line, return_inverse=True)[1] for line in shares], axis=0)
    return [ByShare(subject, order[codes], levels, codes, has_nulls) for order in orders]


def _common_levels(values: pl.Series, weights: Array) -> tuple[list[Any], Array]:
    """The `levels` and `codes` of a `ByShare`."""
    distinct, ranks = values.drop_nulls().unique().sort(), values.rank("dense").fill_null(0)
    sizes = np.bincount(ranks, weights, len(distinct) + 1)[1:]
    common = np.sort(np.argsort(-sizes, kind="stable")[:MOST_LEVELS])
    rare, null = len(common), len(common) + 1
    code_of_rank = np.array([null] + [rare] * len(distinct))
    code_of_rank[common + 1] = range(len(common))
    return distinct[common].to_list(), code_of_rank[ranks.to_numpy()]


def round_number(ends: pl.Series, span: float) -> Any:
    """A number of the same type that is at least the first of two, and below the second."""
    low, high = (Fraction(str(end)) for end in ends)
    margin = _MARGIN * (high - low)
    least = low + margin if high - low > _WIDE * span else low
    threshold = _roundest(least, high - margin)
    if isinstance(ends.dtype, pl.Decimal):
        return Decimal(f"{floor(threshold * 10**ends.dtype.scale)}e-{ends.dtype.scale}")
    if ends.dtype.is_integer():
        return floor(threshold)
    return float(threshold if float(threshold) < ends[1] else low)


def round_time(ends: pl.Series) -> Any:
    """The start of the longest period that begins after the first of two times, by the second."""
    on_calendar = ends.dtype in (pl.Date, pl.Datetime)
    clock = pl.Datetime("us", getattr(ends.dtype, "time_zone", None))
    unit = clock if on_calendar else pl.Duration("us")
    low, high = ends.cast(unit).to_physical()
    tries = pl.Series([(low + high + 1) // 2, high]).cast(clock)
    periods = _CALENDAR if on_calendar else _CLOCK
    starts = (start for period in periods for start in tries.dt.truncate(period).to_physical())
    ticks = pl.Series([next((start for start in starts if start > low), high)])
    return (ticks * 1000 if ends.dtype == pl.Time else ticks.cast(unit)).cast(ends.dtype).item()


def _roundest(low: Fraction, high: Fraction) -> Fraction:
    """The multiple of the largest of ..., 100, 50, 10, 5, 1, 0.5, ... that lies in a range."""
    powers = count(len(str(floor(max(-low, high)))), -1)
    steps = (digit * Fraction(10) ** power for power in powers for digit in (5, 1))
    multiples = (round((low + high) / 2 / step) * step for step in steps)
    return next(multiple for multiple in multiples if low <= multiple <= high)
