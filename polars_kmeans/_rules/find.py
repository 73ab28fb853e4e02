"""From a labelled frame to its rules: rank the columns, learn a tree, and round its cuts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from itertools import count
from math import floor
from typing import Any, NamedTuple, Self, TypeAlias, cast

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.frames import Column, literal, unclaimed
from polars_kmeans._data.sampling import members
from polars_kmeans._features.feature import Feature
from polars_kmeans._features.select import Columns, Selection, select
from polars_kmeans._model.model import KMeansModel, check_model
from polars_kmeans._prepare.steps import MissingCodes
from polars_kmeans._rules.decision_tree import Tree, TreeSearch, prune
from polars_kmeans._rules.rules import Condition, Operator, Rules, Subject, leaf_of, merged
from polars_kmeans._view.labelled import Coded, Labelled
from polars_kmeans.errors import ClusterError, check_count, warn


class LabelledRows(NamedTuple):
    """The rows that have a label and a weight above 0."""

    subjects: list[Subject]
    values: pl.DataFrame  # a column for each subject
    clusters: Coded
    weights: Array


def read_rows(
    frame: pl.LazyFrame,
    columns: Columns,
    label: str,
    model: KMeansModel | None,
    weights: str | None,
) -> LabelledRows:
    """A model supplies the columns and the labels that are not given."""
    if model is not None:
        check_model(model)
        model._recipe.inputs(frame)
        columns = columns or (*_sources(model, frame.collect_schema()),)
        if label == "cluster":
            label = unclaimed(label, model.features)
            frame = frame.with_columns(model.expr().alias(label))
    source = Labelled(frame, label, weights=weights)
    selection = select(frame, columns, exclude=source.taken)
    subjects = [*_subjects(frame, selection, _placeholders(model) if model else {})]
    (group,) = source.collect({str(j): subject.expr() for j, subject in enumerate(subjects)})
    group = group.labelled()
    _check_finite(subjects, group.columns)
    amounts = group.labels.weights
    amounts = np.ones(len(group.labels.codes), np.int64) if amounts is None else amounts
    return LabelledRows(subjects, pl.DataFrame(group.columns), group.labels, amounts)


def _sources(model: KMeansModel, schema: pl.Schema) -> Iterator[Column]:
    """The columns that a model reads. People know `income`, and not its logarithm."""
    for name, column in zip(model.features, model._recipe.columns, strict=True):
        if roots := literal(column).meta.root_names():
            yield from roots
        else:  # a selector names none
            yield name if name in schema else column


def _placeholders(model: KMeansModel) -> dict[str, tuple[Any, ...]]:
    """For each column that the model reads as it is, the values that stand for a missing one."""
    recipe = model._recipe
    if (blank := recipe.find(MissingCodes)) is None:
        return {}
    return {
        feature.name: (*feature.decode(listed[listed != 0, None])[0],)
        for feature, listed in zip(recipe.encoding.owners, blank.values[0], strict=True)
        if listed.any() and feature.name not in recipe.computed
    }


def _subjects(
    frame: pl.LazyFrame, selection: Selection, placeholders: dict[str, tuple[Any, ...]]
) -> Iterator[Subject]:
    for name, column in selection.columns.items():
        dtype = selection.schema[name]
        feature = Feature.of(name, dtype)
        if isinstance(dtype, pl.List):
            longest = frame.select(literal(column).list.len().max()).collect().item()
            feature = replace(feature, size=longest or 1)
        if isinstance(dtype, pl.Array | pl.List):
            for element, part in enumerate(feature.names):
                yield Subject(part, column, cast(pl.DataType, dtype.inner), element)
        else:
            listed = placeholders.get(name, ()) if isinstance(column, str) else ()
            yield Subject(name, column, dtype, placeholders=listed)


def _check_finite(subjects: list[Subject], values: list[pl.Series]) -> None:
    for subject, column in zip(subjects, values, strict=True):
        if column.dtype.is_float() and column.is_infinite().any():
            raise ClusterError(
                f"Column {subject.name!r} holds an infinity. Filter those rows out, or replace "
                "the value with null."
            )


WEIGHT_BITS = 24  # weights become whole numbers, whose sums do not depend on their order
RESERVED = 0.25  # a share of the sample's size on top, for the clusters in equal parts


@dataclass(frozen=True)
class RuleSample:
    """Distinct rows in the order of their hashes. A row's weight includes that of its copies."""

    rows: Array
    hashes: Array
    labels: Array
    weights: Array

    @classmethod
    def whole(cls, values: pl.DataFrame, labels: Array, weights: Array) -> Self:
        keys = values.with_columns(label=labels).hash_rows().to_numpy()
        order = keys.argsort()
        keys, weights = keys[order], weights[order]
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        whole = np.ceil(np.ldexp(weights, WEIGHT_BITS - np.frexp(weights.max())[1]))
        totals = np.add.reduceat(whole.astype(np.int64), starts).astype(float)
        return cls(order[starts], keys[starts], labels[order[starts]], totals)

    def thinned(self, size: int) -> "RuleSample":
        """A priority sample (Duffield, Lund and Thorup) of each cluster, with unbiased weights."""
        if len(self.rows) <= size:
            return self
        totals = np.bincount(self.labels, self.weights)
        quotas = np.ceil(size * (totals / totals.sum() + RESERVED / len(totals))).astype(int)
        priorities = self.weights / (self.hashes + 1.0) * 2.0**64
        by_label = (priorities[rows] for rows in members(self.labels, np.bincount(self.labels)))
        bars = np.array([*map(_first_left_out, by_label, quotas)])[self.labels]
        kept = np.flatnonzero(priorities > bars)
        weights = np.maximum(self.weights[kept], np.round(bars[kept]))
        return RuleSample(self.rows[kept], self.hashes[kept], self.labels[kept], weights)

    def renumbered(self) -> "RuleSample":
        """The same rows, as those of a table that holds just them."""
        return RuleSample(np.arange(len(self.rows)), self.hashes, self.labels, self.weights)


def _first_left_out(priorities: Array, quota: int) -> float:
    return np.partition(priorities, -quota - 1)[-quota - 1] if len(priorities) > quota else 0.0


MARGIN = Fraction(1, 10)  # of the gap is kept clear at its ends, where new rows are likeliest
WIDE = 0.05  # of a column's span; in a narrower gap the lower value itself may be the threshold
_CLOCK = ["1d", "6h", "1h", "15m", "5m", "1m", "10s", "1s", "100ms", "1ms", "1us"]
_CALENDAR = ["10y", "1y", "1q", "1mo", *_CLOCK]


def round_number(ends: pl.Series, span: float) -> Any:
    """A number of the same type that is at least the first of two, and below the second."""
    low, high = (Fraction(str(end)) for end in ends)
    margin = MARGIN * (high - low)
    threshold = _roundest(low + margin * (high - low > WIDE * span), high - margin)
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


# Columns of any type as ranks for the tree, and the tree's cuts as conditions on them.
#
# A column with nulls is ranked twice, with the nulls first and last, so a cut can send them either
# way. A category is ranked once for each cluster, by that cluster's share of each level: the best
# set of levels to tell one cluster from the rest is then a single cut (Breiman et al., 1984).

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


SEARCH_ROWS = 8_000  # settle the shape of the tree
TUNING_ROWS = 48_000  # settle its thresholds; with the sample's reserve, ranks fit in 16 bits
TUNING_VALUES = 2_000_000  # a wide table gets fewer rows
ROUNDING_COST = 0.02  # a cut may add this share to its errors, for a rounder threshold


class Leaf(NamedTuple):
    path: tuple[Condition, ...]  # from the root
    label: int


def learn(rows: LabelledRows, n_leaves: int) -> list[Leaf]:
    """The leaves from left to right."""
    subjects, values, clusters, weights = rows
    size = np.clip(TUNING_VALUES // len(subjects), SEARCH_ROWS, TUNING_ROWS)
    sample = RuleSample.whole(values, clusters.codes, weights).thinned(size)
    ranked = [
        ordering
        for subject, column in zip(subjects, values, strict=True)
        for ordering in orderings(
            subject, column[sample.rows], column.has_nulls(), sample.labels, sample.weights
        )
    ]
    ranks = np.array([ordering.ranks for ordering in ranked], np.uint16)
    few = sample.renumbered().thinned(SEARCH_ROWS)
    shape = TreeSearch(ranks.take(few.rows, axis=1), few.labels, few.weights, n_leaves).run()
    tuning = TreeSearch(ranks, sample.labels, sample.weights, n_leaves)
    tree = tuning.settled(shape)
    cuts = _round(tree, ranked, tuning.anchored(tree))
    prune(tree, n_leaves, sample.weights)
    return _leaves(tree, cuts)


def _round(tree: Tree, ranked: list[Ordering], weights: Array) -> dict[tuple[int, int], Sides]:
    """Move each cut to a round threshold nearby. Gives the conditions by column and rank."""
    cuts = {}
    for node, rows in tree.walk():
        if not tree.is_leaf(node):
            cut = tree.nodes[node]
            cut["rank"], sides = ranked[cut["column"]].cut(*_leeway(tree, node, rows, weights))
            cuts[cut["column"], cut["rank"]] = sides
    return cuts


def _leeway(tree: Tree, node: int, reaching: Array, weights: Array) -> tuple[int, int]:
    """The first and last rank of the run of cuts that do about as well as a node's own."""
    ranks, own = tree.ranks[tree.nodes["column"][node]], tree.nodes["rank"][node]
    rows, gains = tree.stakes(node, reaching, weights)
    errors = gains[gains > 0].sum() - np.bincount(ranks[rows], gains, ranks.max() + 1).cumsum()
    worse = np.flatnonzero(errors > errors[own] * (1 + ROUNDING_COST))
    first = worse[worse < own].max(initial=int(ranks.min()) - 1) + 1
    return int(first), int(worse[worse > own].min(initial=ranks.max()) - 1)


def _leaves(tree: Tree, cuts: dict[tuple[int, int], Sides]) -> list[Leaf]:
    leaves, waiting = [], [(0, tuple[Condition, ...]())]
    while waiting:
        node, path = waiting.pop()
        column, rank, low, high, label = tree.nodes[node].tolist()
        if tree.is_leaf(node):
            leaves.append(Leaf(path, label))
        else:
            below, above = cuts[column, rank]
            waiting += [(high, (*path, above)), (low, (*path, below))]
    return leaves


LEAVES_PER_CLUSTER = 2  # few enough to read, and most of what a larger tree would gain
MOST_LEAVES = 1_000


def find_rules(
    frame: pl.LazyFrame,
    columns: Columns = (),
    label: str = "cluster",
    model: KMeansModel | None = None,
    max_leaves: int | None = None,
    weights: str | None = None,
) -> Rules:
    """The verb `rules`."""
    if max_leaves is not None:
        check_count("max_leaves", max_leaves)
    rows = read_rows(frame, columns, label, model, weights)
    leaves = learn(rows, _n_leaves(max_leaves, len(rows.clusters.levels)))
    _warn_of_omissions(rows.clusters.levels, leaves)
    paths, labels = [leaf.path for leaf in leaves], np.array([leaf.label for leaf in leaves])
    reached, kept = _counted(rows, leaves)
    table = {
        "cluster": rows.clusters.decode(labels),
        "rule": [" and ".join(map(str, merged(path))) or "always" for path in paths],
        "rows": reached.astype(rows.weights.dtype),
        "purity": kept / reached,
    }
    return Rules(float(kept.sum() / reached.sum()), paths, pl.DataFrame(table), label)


def _n_leaves(max_leaves: int | None, k: int) -> int:
    if max_leaves is None:
        return min(LEAVES_PER_CLUSTER * k, MOST_LEAVES)
    if not k <= max_leaves <= MOST_LEAVES:
        raise ClusterError(
            f"`max_leaves` is {max_leaves:,}, and each of the {k:,} clusters needs a rule. "
            f"Use a number from {k:,} to {MOST_LEAVES:,}."
        )
    return int(max_leaves)


def _warn_of_omissions(clusters: pl.Series, leaves: list[Leaf]) -> None:
    if omitted := sorted({*range(len(clusters))} - {leaf.label for leaf in leaves}):
        warn(
            f"There is no rule for {clusters[omitted].to_list()}: in these columns, the rows of "
            "other clusters have the same values. Name the columns that were clustered on."
        )


def _counted(rows: LabelledRows, leaves: list[Leaf]) -> tuple[Array, Array]:
    """The weight that reaches each leaf, and the part of it that has the leaf's label."""
    paths, labels = zip(*leaves, strict=True)
    leaf = leaf_of(paths, lambda subject: pl.nth(rows.subjects.index(subject)))
    at = rows.values.lazy().select(leaf).collect().to_series().to_numpy()
    agrees = np.array(labels)[at] == rows.clusters.codes
    # Fractions are added from the smallest, so that the order of the rows cannot show.
    order = rows.weights.argsort() if rows.weights.dtype == float else slice(None)
    at, weights = at[order], rows.weights[order]
    return np.bincount(at, weights), np.bincount(at, weights * agrees[order])
