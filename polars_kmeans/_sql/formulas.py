"""Arithmetic that every database reads alike, for any number of operands.

sqlglot's operators copy their operands, so these build the large expressions.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import TypeAlias

from sqlglot import exp

Sql: TypeAlias = exp.Expr

_AT_ONCE = 50  # operands; SQLite allows a function 127, and an expression a depth of 1,000


def real(value: float) -> Sql:
    """A double. Without an exponent it would be read as a decimal first, and rounded twice."""
    text = repr(abs(float(value))).removesuffix(".0")
    literal = exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
    return exp.Neg(this=literal) if value < 0 else literal


def case(
    branches: Iterable[tuple[Sql, Sql]], of: Sql | None = None, otherwise: Sql | None = None
) -> Sql:
    """The result of the first branch that holds, or that equals `of`."""
    ifs = [exp.If(this=when, true=then) for when, then in branches]
    return exp.Case(this=of, ifs=ifs, default=otherwise)


def call(function: str, *arguments: Sql) -> Sql:
    """A function that has this name in every database."""
    return exp.Anonymous(this=function, expressions=[*arguments])


def minus(value: Sql, other: Sql) -> Sql:
    return exp.Sub(this=value, expression=_enclosed(other))


def times(value: Sql, other: Sql) -> Sql:
    return exp.Mul(this=_enclosed(value), expression=_enclosed(other))


def over(value: Sql, other: Sql) -> Sql:
    return exp.Div(this=_enclosed(value), expression=_enclosed(other), typed=True)


def squared(value: Sql) -> Sql:
    """POWER is several times slower."""
    return times(value, value)


def or_zero(value: Sql) -> Sql:
    return call("COALESCE", value, real(0))


def unless_zero(value: Sql) -> Sql:
    return call("NULLIF", value, real(0))


def is_known(value: Sql) -> Sql:
    return value.is_(exp.null()).not_()


def cast(value: Sql, type_: str) -> Sql:
    """sqlglot's own would parse the type each time."""
    return exp.Cast(this=value, to=exp.DataType(this=exp.DType[type_]))


def indicator(condition: Sql) -> Sql:
    """1 or 0, and null if the condition is."""
    return cast(condition, "INT")


def total(values: Iterable[Sql]) -> Sql:
    def added(some: list[Sql]) -> Sql:
        return reduce(lambda sum_, value: exp.Add(this=sum_, expression=_enclosed(value)), some)

    return _folded(added, [*values] or [real(0)])


def among(function: str, values: Iterable[Sql]) -> Sql:
    """The value that a function such as LEAST picks."""
    return _folded(lambda some: call(function, *some), [*values])


def first(values: Iterable[Sql]) -> Sql:
    """The first that is not null."""
    return among("COALESCE", values)


def _folded(join: Callable[[list[Sql]], Sql], values: list[Sql]) -> Sql:
    while len(values) > 1:
        runs = (values[start : start + _AT_ONCE] for start in range(0, len(values), _AT_ONCE))
        values = [join(run) if len(run) > 1 else run[0] for run in runs]
    return values[0]


def _enclosed(value: Sql) -> Sql:
    """A Paren would be printed on three lines."""
    return exp.Tuple(expressions=[value]) if isinstance(value, exp.Binary) else value
