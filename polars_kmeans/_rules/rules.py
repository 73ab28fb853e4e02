"""What a rule is: conditions on columns, as data that becomes text, a Polars expression or SQL."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from html import escape
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

import polars as pl

from polars_kmeans._data.frames import Column, literal

if TYPE_CHECKING:
    from polars_kmeans._charts.layout import Chart


Operator: TypeAlias = Literal[">", ">=", "<", "<=", "in", "not in"]

# The comparisons work on Polars' expressions and on sqlglot's alike.
COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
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
    placeholders: tuple[Any, ...] = ()  # values that a model takes for missing

    @property
    def note(self) -> str:
        """What a reader of the rules must know about those."""
        listed = " or ".join(map(_written, self.placeholders))
        return f"In {self.name}, {listed} counts as null." if listed else ""

    def expr(self) -> pl.Expr:
        """The values as a rule sees them: NaN is null, and times end at microseconds."""
        values = literal(self.column)
        for placeholder in self.placeholders:
            values = pl.when(values != placeholder).then(values)
        if self.element is not None:
            values = values.cast(pl.List(self.dtype)).list.get(self.element, null_on_oob=True)
        if self.dtype.is_float():
            return values.cast(pl.Float64).fill_nan(None)
        if self.dtype in (pl.Categorical, pl.Enum):
            return values.cast(pl.String)
        return values.dt.cast_time_unit("us") if hasattr(self.dtype, "time_unit") else values


@dataclass(frozen=True)
class Condition:
    """A value must pass all the `tests`. A null passes only if `or_null`."""

    subject: Subject
    tests: dict[Operator, Any]
    or_null: bool

    def __and__(self, other: "Condition") -> "Condition":
        tests: dict[Operator, Any] = {}
        for sign, tighter in _TIGHTER.items():
            if bounds := [each.tests[sign] for each in (self, other) if sign in each.tests]:
                tests[sign] = tighter(bounds[0], bounds[-1])
        if "in" in tests:
            tests = {"in": tests["in"] - tests.get("not in", set())}
        return Condition(self.subject, tests, self.or_null and other.or_null)

    @property
    def only_null(self) -> bool:
        return self.tests == {"in": set()}

    def holds(self, values: pl.Expr) -> pl.Expr:
        if self.only_null:
            return values.is_null()
        passes = [_passes(values, sign, bound) for sign, bound in self.tests.items()]
        return pl.all_horizontal(passes or values.is_not_null()).fill_null(self.or_null)

    def __str__(self) -> str:
        name = self.subject.name
        if self.only_null or not self.tests:
            return f"{name} is null" if self.only_null else f"{name} is not null"
        *lower, last = self.tests.items()
        start = "".join(f"{_written(bound)} {sign.replace('>', '<')} " for sign, bound in lower)
        text = f"{start}{name} {_phrase(*last)}"
        return f"({text} or null)" if self.or_null else text


def merged(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """One condition for each subject."""
    found: dict[Subject, Condition] = {}
    for each in conditions:
        found[each.subject] = found.get(each.subject, each) & each
    return tuple(found.values())


def _passes(values: pl.Expr, sign: Operator, bound: Any) -> pl.Expr:
    if sign in COMPARISONS:
        compared: pl.Expr = COMPARISONS[sign](values, pl.lit(bound))
        return compared
    return values.is_in(sorted(bound)) == (sign == "in")


def _phrase(sign: Operator, bound: Any) -> str:
    if sign in COMPARISONS:
        return f"{sign} {_written(bound)}"
    levels = [json.dumps(level, ensure_ascii=False) for level in sorted(bound)]
    if len(levels) == 1:
        return f"{'=' if sign == 'in' else '!='} {levels[0]}"
    return f"{sign} ({', '.join(levels)})"


def _written(bound: Any) -> str:
    if isinstance(bound, datetime):
        bound = bound.date() if bound.time() == time() else bound.replace(tzinfo=None)
    return str(bound).removesuffix(".0")


Path = tuple[Condition, ...]


@dataclass(frozen=True, eq=False, repr=False)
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
        return self._leaves.sort("cluster", "rows", descending=[False, True], maintain_order=True)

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
        from polars_kmeans._rules.case import rules_sql

        return rules_sql([*map(merged, self._paths)], self._leaves["cluster"], table, dialect, name)

    def plot(self) -> Chart:
        """The tree of questions that leads to the rules."""
        from polars_kmeans._charts.rule_tree import tree_chart

        paths = [[*map(str, path)] for path in self._paths]
        figures = pl.Series([*map(_figures, self._leaves["rows"], self._leaves["purity"])])
        leaves = self._leaves.with_columns(figures=figures)
        return tree_chart(paths, leaves, label=self._label, note=self._summary())

    def _summary(self) -> str:
        count = len(self._paths)
        subject = "1 rule gives" if count == 1 else f"{count:,} rules give"
        notes = {each.subject.note for path in self._paths for each in path} - {""}
        kept = f"{subject} {_percent(self.agreement)} of the rows their label."
        return " ".join([kept, *sorted(notes)])

    def __repr__(self) -> str:
        lines = (
            f"{cluster}: {rule}  ({_figures(rows, purity)})"
            for cluster, rule, rows, purity in self.table.iter_rows()
        )
        return "\n".join([self._summary(), *lines])

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(repr(self))}</pre>'


def leaf_of(paths: Sequence[Path], values: Callable[[Subject], pl.Expr] = Subject.expr) -> pl.Expr:
    """The position of the path that each row follows."""
    if len(paths) == 1:
        return pl.repeat(0, pl.len())
    chain: Any = pl
    for leaf, path in enumerate(paths):
        chain = chain.when(each.holds(values(each.subject)) for each in merged(path)).then(leaf)
    return cast(pl.Expr, chain)


def _figures(rows: float, purity: float) -> str:
    return f"{rows:,.10g} row{'s' * (rows != 1)}, {_percent(purity)} pure"


def _percent(share: float) -> str:
    """Only a whole is called 100%."""
    return "100%" if share == 1 else f"{min(share, 0.999):.1%}"
