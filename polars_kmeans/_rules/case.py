"""Rules as one CASE expression of SQL."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_kmeans._rules.rules import COMPARISONS, Condition, Operator
from polars_kmeans._sql import exp
from polars_kmeans._sql.dialects import Writer, inexpressible
from polars_kmeans._sql.formulas import Sql, call, case
from polars_kmeans._sql.statement import Statement


def rules_sql(
    rules: Sequence[Sequence[Condition]],
    labels: pl.Series,
    table: str | Sequence[str],
    dialect: str,
    name: str,
) -> str:
    """A statement that gives each row the label of the rule that it meets."""
    read = (each.subject.column for rule in rules for each in rule)
    columns = [column for column in read if isinstance(column, str)]
    writer = Writer(dialect, columns, name)
    branches = [
        (_all([_condition(writer, each) for each in rule]), writer.literal(label))
        for rule, label in zip(rules, labels, strict=True)
    ]
    return Statement(writer).select(table, case(branches))


def _all(tests: list[Sql]) -> Sql:
    return exp.and_(*tests, wrap=False) if tests else exp.true()


def _condition(writer: Writer, condition: Condition) -> Sql:
    subject = condition.subject
    if not isinstance(subject.column, str):
        raise inexpressible(subject.name)
    values = writer.comparable(subject.column, subject.dtype, subject.element)
    for code in subject.missing_codes:
        values = call("NULLIF", values, writer.bound(code))
    if subject.answers:
        numbers = [(writer.literal(word), writer.literal(n)) for word, n in subject.answers.items()]
        values = case(numbers, of=values)
    if subject.stand_in is not None:
        values = call("COALESCE", values, writer.bound(subject.stand_in))
    is_null = values.is_(exp.null())
    if condition.only_null or not condition.tests:
        return is_null if condition.only_null else is_null.not_()
    passes = _all([_passes(writer, values, *test) for test in condition.tests.items()])
    return exp.paren(exp.or_(passes, is_null)) if condition.or_null else passes


def _passes(writer: Writer, values: Sql, sign: Operator, bound: Any) -> Sql:
    if sign in COMPARISONS:
        compared: Sql = COMPARISONS[sign](values, writer.bound(bound))
        return compared
    among = values.isin(*map(writer.literal, sorted(bound)))
    return among if sign == "in" else among.not_()
