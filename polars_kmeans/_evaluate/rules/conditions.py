"""What a rule says about one column, as data that becomes text, a Polars expression or SQL."""

import json
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any, Literal, TypeAlias

import polars as pl

from polars_kmeans._data.columns import Column, literal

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
