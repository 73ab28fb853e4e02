"""Columns of any type as ranks for the tree, and the tree's cuts as conditions on them.

A column with nulls is ranked twice, with the nulls first and last, so a cut can send them either
way. A category is ranked once for each cluster, by that cluster's share of each level: the best
set of levels to tell one cluster from the rest is then a single cut (Breiman et al., 1984).
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._evaluate.rules.conditions import Condition, Operator, Subject
from polars_kmeans._evaluate.rules.thresholds import round_number, round_time

MOST_LEVELS = 64  # rarer levels go together, or a rule could list a column of names
MOST_ORDERINGS = 16  # of one category, for the largest clusters

Sides: TypeAlias = tuple[Condition, Condition]


@dataclass(frozen=True)
class ByValue:
    """Values have the ranks from 1, and nulls the rank before or after them."""

    subject: Subject
    ranks: Array
    values: pl.Series  # distinct and sorted
    nulls: str | None  # "low", "high", or None if there are none

    def cut(self, first: int, last: int) -> tuple[int, Sides]:
        """The simplest of the cuts from after rank `first` to after rank `last`."""
        low: dict[Operator, Any]
        high: dict[Operator, Any]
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
        return rank, (
            Condition(self.subject, low, self.nulls == "low"),
            Condition(self.subject, high, self.nulls == "high"),
        )


@dataclass(frozen=True)
class ByShare:
    subject: Subject
    ranks: Array
    levels: list[Any]
    level_ranks: Array  # of the levels, then of all rarer ones, then of null
    has_rare: bool
    has_nulls: bool

    def cut(self, first: int, last: int) -> tuple[int, Sides]:
        """Of the cuts from after rank `first` to after `last`, the one that names fewest levels."""
        rank = min(range(first, last + 1), key=lambda rank: len(self._named(rank)[1]))
        is_high, named = self._named(rank)
        null_is_named = (self.level_ranks[-1] > rank) == is_high
        rest: dict[Operator, Any] = {"not in": named} if named else {}
        if named and self.subject.dtype == pl.Boolean:
            rest = {"in": {False, True} - named}
        inside = Condition(self.subject, {"in": named}, self.has_nulls and null_is_named)
        outside = Condition(self.subject, rest, self.has_nulls and not null_is_named)
        return rank, ((outside, inside) if is_high else (inside, outside))

    def _named(self, rank: int) -> tuple[bool, set[Any]]:
        """The side whose levels are listed, and those levels. Unseen ones take the other side."""
        *high, rare_is_high, _ = (self.level_ranks > rank).tolist()
        side = not rare_is_high if self.has_rare else 2 * sum(high) < len(high)
        return side, {level for level, on in zip(self.levels, high, strict=True) if on == side}


Ordering: TypeAlias = ByValue | ByShare


def orderings(
    subject: Subject, values: pl.Series, has_nulls: bool, labels: Array, weights: Array
) -> list[Ordering]:
    """The ways to rank a sample of a column. The whole column may have nulls that it lacks."""
    if values.dtype in (pl.String, pl.Boolean, pl.Null):
        values = values.cast(pl.String) if values.dtype == pl.Null else values
        return [*_by_share(subject, values, has_nulls, labels, weights)]
    distinct, ranks = values.drop_nulls().unique().sort(), values.rank("dense")
    places = {"high": len(distinct) + 1, "low": 0} if has_nulls else {None: 0}
    return [
        ByValue(subject, ranks.fill_null(rank).to_numpy(), distinct, nulls)
        for nulls, rank in places.items()
    ]


def _by_share(
    subject: Subject, values: pl.Series, has_nulls: bool, labels: Array, weights: Array
) -> list[ByShare]:
    distinct, codes = values.drop_nulls().unique().sort(), values.rank("dense").fill_null(0)
    sizes = np.bincount(codes, weights, len(distinct) + 1)[1:]
    common = np.sort(np.argsort(-sizes, kind="stable")[:MOST_LEVELS])
    places = np.array([len(common) + 1] + [len(common)] * len(distinct))
    places[common + 1] = range(len(common))
    rows = places[codes.to_numpy()]
    totals = np.zeros((labels.max() + 1, len(common) + 2))
    np.add.at(totals, (labels, rows), weights)
    largest = np.argsort(-totals.sum(axis=1), kind="stable")[:MOST_ORDERINGS]
    shares = totals[largest] / np.maximum(totals.sum(axis=0), 1)
    rankings = np.unique([np.unique(line, return_inverse=True)[1] for line in shares], axis=0)
    levels, has_rare = distinct[common].to_list(), len(distinct) > len(common)
    return [ByShare(subject, each[rows], levels, each, has_rare, has_nulls) for each in rankings]
