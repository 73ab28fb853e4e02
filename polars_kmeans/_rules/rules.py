"""What a rule is: conditions on columns, as data that becomes text, a Polars expression or SQL."""

from __future__ import annotations

import json
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from functools import reduce
from html import escape
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

import polars as pl

from polars_kmeans._data.frames import Column, literal
from polars_kmeans._view.variables import percent
from polars_kmeans.errors import listed, result

if TYPE_CHECKING:
    from polars_kmeans._charts.layout import Chart
    from polars_kmeans._sql.dialects import Writer
    from polars_kmeans._sql.formulas import Sql

Operator: TypeAlias = Literal[">", ">=", "<", "<=", "in", "not in"]
Tests: TypeAlias = dict[Operator, Any]  # each with its bound, or its set of levels

_MOST_LISTED = 6  # levels within a printed rule; a longer list is given once, beneath the rules
# The comparisons work on Polars' expressions and on sqlglot's alike.
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_TIGHTER: dict[Operator, Callable[[Any, Any], Any]] = {
    ">": max,
    ">=": max,
    "<": min,
    "<=": min,
    "in": operator.and_,
    "not in": operator.or_,
}


@dataclass(frozen=True, eq=False)
class Subject:
    """A column, or one element of an Array column."""

    name: str
    column: Column
    dtype: pl.DataType
    element: int | None = None
    missing_codes: tuple[Any, ...] = ()  # values that a model takes for missing
    stand_in: Any = None  # what a null counts as, where nulls are too few to be worth a mention
    levels: frozenset[Any] = frozenset()  # all those of a category, unless they are many
    answers: Mapping[str, int] = field(default_factory=dict)  # of a rating, numbered from 1

    @property
    def treatment(self) -> str:
        """What a reader of the rules must know about the column's missing values."""
        codes = [*map(_written, self.missing_codes)]
        if self.stand_in is not None:
            return f"{' or '.join([*codes, 'a null'])} counts as {self.written(self.stand_in)}"
        return f"{' or '.join(codes)} counts as null" if codes else ""

    def written(self, value: Any) -> str:
        """A value as a rule shows it. A rating's number becomes its answer again."""
        words = (answer for answer, number in self.answers.items() if number == value)
        return _written(next(words, value))

    def expr(self) -> pl.Expr:
        """The values as a rule sees them: NaN is null, and times end at microseconds."""
        values = literal(self.column)
        for code in self.missing_codes:
            values = pl.when(values != code).then(values)
        if self.element is not None:
            values = values.cast(pl.List(self.dtype)).list.get(self.element, null_on_oob=True)
        if self.dtype.is_float():
            values = values.cast(pl.Float64).fill_nan(None)
        elif self.dtype in (pl.Categorical, pl.Enum):
            values = values.cast(pl.String)
        elif self.dtype in (pl.Datetime, pl.Duration):
            values = values.dt.cast_time_unit("us")
        if self.answers:
            values = values.replace_strict(self.answers, default=None)
        return values if self.stand_in is None else values.fill_null(pl.lit(self.stand_in))

    def sql(self, writer: Writer) -> Sql:
        """The values of `expr`, in SQL."""
        from polars_kmeans._sql.dialects import inexpressible
        from polars_kmeans._sql.formulas import call, case

        if not isinstance(self.column, str):
            raise inexpressible(self.name)
        values = writer.comparable(self.column, self.dtype, self.element)
        for code in self.missing_codes:
            values = call("NULLIF", values, writer.bound(code))
        if self.answers:
            pairs = [(writer.literal(word), writer.literal(n)) for word, n in self.answers.items()]
            values = case(pairs, of=values)
        if self.stand_in is not None:
            values = call("COALESCE", values, writer.bound(self.stand_in))
        return values


@dataclass(frozen=True)
class Condition:
    """A value must pass all the `tests`. A null passes only if `or_null`."""

    subject: Subject
    tests: Tests
    or_null: bool

    def __and__(self, other: Condition) -> Condition:
        tests: Tests = {}
        for sign, tighter in _TIGHTER.items():
            if bounds := [each.tests[sign] for each in (self, other) if sign in each.tests]:
                tests[sign] = reduce(tighter, bounds)
        if "in" in tests:
            tests = {"in": tests["in"] - tests.get("not in", set())}
        return Condition(self.subject, tests, self.or_null and other.or_null)

    def positive(self) -> Condition:
        """Name the levels that pass, unless those that do not are fewer."""
        excluded, levels = self.tests.get("not in", set()), self.subject.levels
        if excluded and levels and len(levels - excluded) <= len(excluded):
            return replace(self, tests={"in": {*levels} - excluded})
        return self

    @property
    def only_null(self) -> bool:
        return self.tests == {"in": set()}

    def expr(self, values: pl.Expr) -> pl.Expr:
        """Whether the subject's values meet the condition."""
        if self.only_null:
            return values.is_null()
        passes = [
            _COMPARISONS[sign](values, pl.lit(bound))
            if sign in _COMPARISONS
            else values.is_in(sorted(bound)) == (sign == "in")
            for sign, bound in self.tests.items()
        ]
        return pl.all_horizontal(passes or values.is_not_null()).fill_null(self.or_null)

    def sql(self, writer: Writer) -> Sql:
        """The test of `expr`, in SQL."""
        from polars_kmeans._sql import exp

        values = self.subject.sql(writer)
        is_null = values.is_(exp.null())
        if self.only_null or not self.tests:
            return is_null if self.only_null else is_null.not_()
        tests = []
        for sign, bound in self.tests.items():
            if sign in _COMPARISONS:
                tests.append(_COMPARISONS[sign](values, writer.bound(bound)))
            else:
                among = values.isin(*map(writer.literal, sorted(bound)))
                tests.append(among if sign == "in" else among.not_())
        passes = exp.and_(*tests, wrap=False)
        return exp.paren(exp.or_(passes, is_null)) if self.or_null else passes

    @property
    def named(self) -> frozenset[Any]:
        """The levels that the condition lists."""
        return frozenset(self.tests.get("in") or self.tests.get("not in") or ())

    def text(self, lists: Mapping[frozenset[Any], str] | None = None) -> str:
        """The condition in words. Levels that are one of the `lists` go by its name."""
        name = self.subject.name
        if self.only_null or not self.tests:
            return f"{name} is null" if self.only_null else f"{name} is not null"
        *lower, (sign, bound) = self.tests.items()
        if self.subject.answers:
            text = self._range_of_answers()
        elif sign in _COMPARISONS:
            start = "".join(f"{_written(low)} {above.replace('>', '<')} " for above, low in lower)
            text = f"{start}{name} {sign} {_written(bound)}"
        elif len(bound) == 1:
            text = f"{name} {'=' if sign == 'in' else '!='} {_written_levels(bound)}"
        elif lists and self.named in lists:
            text = f"{name} {sign} {lists[self.named]}"
        else:
            text = f"{name} {sign} ({_written_levels(bound)})"
        return f"({text} or null)" if self.or_null else text

    def _range_of_answers(self) -> str:
        name, top = self.subject.name, max(self.subject.answers.values())
        first, last = self.tests.get(">", 0) + 1, self.tests.get("<=", top)
        low, high = self.subject.written(first), self.subject.written(last)
        if first == last:
            return f"{name} = {low}"
        if first == 1:
            return f"{name} <= {high}"
        return f"{name} >= {low}" if last == top else f"{low} <= {name} <= {high}"


Path = tuple[Condition, ...]  # from the root of a tree to a leaf


def _merged(path: Path) -> Path:
    """One condition for each subject."""
    found: dict[Subject, Condition] = {}
    for each in path:
        earlier = found.get(each.subject)
        found[each.subject] = earlier & each if earlier else each
    return tuple(each.positive() for each in found.values())


def rule_text(path: Path, lists: Mapping[frozenset[Any], str] | None = None) -> str:
    """The conditions on the way to a leaf, as one rule."""
    return " and ".join(each.text(lists) for each in _merged(path)) or "always"


def _written_levels(levels: Iterable[Any]) -> str:
    return ", ".join(map(_written, sorted(levels)))


def _written(bound: Any) -> str:
    if isinstance(bound, str | bool):
        return json.dumps(bound, ensure_ascii=False)
    if isinstance(bound, datetime):
        bound = bound.date() if bound.time() == time() else bound.replace(tzinfo=None)
    return str(bound).removesuffix(".0")


@result
class Rules:
    """Short conditions that give most rows their cluster. No row meets two of them.

    Attributes
    ----------
    agreement
        The share of the labelled rows to which the rules give their own label.
    """

    agreement: float
    _paths: list[Path]  # to each leaf of the tree, from left to right
    _leaves: pl.DataFrame  # their `cluster`, `rule`, `rows` and `purity`
    _label: str

    @property
    def table(self) -> pl.DataFrame:
        """Each `cluster`'s `rule`s, the `rows` that meet them, and the share of those in it."""
        return _by_cluster(self._leaves)

    def expr(self) -> pl.Expr:
        """The label of the rule that a row meets, or null, as an expression named `cluster`.

        Examples
        --------
        >>> rules = pl.DataFrame({"x": [0, 2, 9, 11], "cluster": [0, 0, 1, 1]}).cluster.rules()
        >>> pl.DataFrame({"x": [7, 4, None]}).select(rules.expr())["cluster"].to_list()
        [1, 0, None]
        """
        return pl.lit(self._leaves["cluster"]).gather(leaf_of(self._paths)).alias("cluster")

    def to_sql(
        self, table: str | Sequence[str], dialect: str = "duckdb", *, name: str = "cluster"
    ) -> str:
        """One SELECT of a table's columns and the rules' label. See `KMeansModel.to_sql`."""
        from polars_kmeans._sql import exp
        from polars_kmeans._sql.dialects import Writer
        from polars_kmeans._sql.formulas import case
        from polars_kmeans._sql.statement import Statement

        columns = [each.subject.column for path in self._paths for each in path]
        writer = Writer(dialect, [column for column in columns if isinstance(column, str)], name)
        branches: list[tuple[Sql, Sql]] = []
        for path, label in zip(self._paths, self._leaves["cluster"], strict=True):
            tests = [each.sql(writer) for each in _merged(path)] or [exp.true()]
            branches.append((exp.and_(*tests, wrap=False), writer.literal(label)))
        return Statement(writer).select(table, case(branches))

    def plot(self) -> Chart:
        """The tree of questions that leads to the rules."""
        from polars_kmeans._charts.diagrams import tree_chart

        paths = [[each.positive().text() for each in path] for path in self._paths]
        figures = pl.Series([*map(_figures, self._leaves["rows"], self._leaves["purity"])])
        leaves = self._leaves.with_columns(figures=figures)
        return tree_chart(paths, leaves, label=self._label, note=self._summary())

    def _for_reading(self) -> tuple[pl.DataFrame, list[str]]:
        """The table with a name for each long list of levels, and notes to print beneath it."""
        named = (each.named for path in self._paths for each in _merged(path))
        long = dict.fromkeys(levels for levels in named if len(levels) > _MOST_LISTED)
        lists = {levels: f"list {number}" for number, levels in enumerate(long, 1)}
        texts = pl.Series([rule_text(path, lists) for path in self._paths])
        table = _by_cluster(self._leaves.with_columns(rule=texts))
        notes = [f"{name.title()}: {_written_levels(levels)}." for levels, name in lists.items()]
        return table, notes

    @property
    def _missing_notes(self) -> list[str]:
        """What the rules take for granted about missing values."""
        names: dict[str, set[str]] = defaultdict(set)
        for subject in (each.subject for path in self._paths for each in path):
            if subject.treatment:
                names[subject.treatment].add(subject.name)
        return sorted(
            f"In {listed(sorted(own), len(own))}, {treatment}." for treatment, own in names.items()
        )

    def _summary(self) -> str:
        count = len(self._paths)
        subject = "1 rule gives" if count == 1 else f"{count:,} rules give"
        kept = f"{subject} {percent(self.agreement)} of the rows their label."
        return " ".join([kept, *self._missing_notes])

    def __repr__(self) -> str:
        table, lists = self._for_reading()
        lines = (
            f"{cluster}: {rule}  ({_figures(rows, purity)})"
            for cluster, rule, rows, purity in table.iter_rows()
        )
        return "\n".join([self._summary(), *lines, *lists])

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(repr(self))}</pre>'


def leaf_of(paths: Sequence[Path], values: Callable[[Subject], pl.Expr] = Subject.expr) -> pl.Expr:
    """The position of the path that each row follows."""
    if len(paths) == 1:
        return pl.repeat(0, pl.len())
    chain: Any = pl
    for leaf, path in enumerate(paths):
        chain = chain.when(each.expr(values(each.subject)) for each in _merged(path)).then(leaf)
    return cast(pl.Expr, chain)


def _by_cluster(leaves: pl.DataFrame) -> pl.DataFrame:
    return leaves.sort("cluster", "rows", descending=[False, True], maintain_order=True)


def _figures(rows: float, purity: float) -> str:
    noun = "row" if rows == 1 else "rows"
    return f"{rows:,.10g} {noun}, {percent(purity)} pure"
