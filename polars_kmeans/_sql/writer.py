"""The columns of a table, and users' values, as expressions of one dialect."""

import re
from collections.abc import Iterable
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import polars as pl
from sqlglot import Generator, exp, parse_one

from polars_kmeans._data.blocks import Array
from polars_kmeans._features.feature import Feature
from polars_kmeans._sql.dialects import DIALECTS
from polars_kmeans._sql.formulas import Sql, call, case, indicator, real, total
from polars_kmeans.errors import ClusterError, check_choice

ROW = "t"  # the table's alias; SQLite would read an unknown name without it as a string
_EXACT_DIGITS = 15  # a shorter decimal becomes the nearest double in every database
_TINY = 1e-130  # far below any column's range, and differences of larger values can be squared


class Writer:
    def __init__(self, dialect: str, names: Iterable[str] = ()) -> None:
        """The `names` are the columns that the statement will read or add."""
        check_choice("dialect", dialect, DIALECTS)
        self.name, self.dialect = dialect, DIALECTS[dialect]
        self.prefix = "_km_"  # of working columns
        seen: dict[str, str] = {}
        for name in names:
            while name.lower().startswith(self.prefix):
                self.prefix += "_"
            if self.dialect.ignores_case and seen.setdefault(name.lower(), name) != name:
                raise ClusterError(
                    f"{self.dialect.title} takes {seen[name.lower()]!r} and {name!r} for the same "
                    "name. Rename one of them."
                )

    def check_width(self, width: int) -> None:
        """Refuse more columns than a query may have."""
        if width > self.dialect.most_columns:
            raise ClusterError(
                f"The model needs at least {width:,} working columns, and SQL for "
                f"{self.dialect.title} may have {self.dialect.most_columns:,}. Use fewer features, "
                "levels or clusters, or use `predict`."
            )

    def identifier(self, name: str) -> exp.Identifier:
        """A name, quoted, and known to be read back as that very name."""
        quoted = exp.to_identifier(self._quotable(name), quoted=True)
        if not name or (self.name == "bigquery" and re.search(r"[`\\\n\r]", name)):
            raise ClusterError(f"{self.dialect.title} does not allow the name {name!r}. Rename it.")
        return quoted

    def column(self, name: str, element: int | None = None) -> Sql:
        """A column of the table, or one element of it."""
        column = exp.column(self.identifier(name), ROW)
        if element is None:
            return column
        return self._fill(self.dialect.element.format(index=element, position=element + 1), column)

    def comparable(self, name: str, dtype: pl.DataType, element: int | None = None) -> Sql:
        """A column in the form in which it compares with a `bound` as it does in Polars."""
        feature, column = Feature.of(name, dtype), self.column(name, element)
        if dtype.is_temporal() or feature.kind == "category":
            return self.values(feature)[0]
        is_loose = dtype.is_float() or element is not None  # which JSON may hold untyped
        return self._fill(self.dialect.number, column) if is_loose else column

    def values(self, feature: Feature, offset: Sql | None = None) -> list[Sql]:
        """A category as text, and any other feature as doubles, with null for NaN.

        The `offset` is added exactly. Subtracted, it could overflow an unsigned column.
        """
        column = self.column(feature.name)
        if feature.kind == "category":  # an enumerated type would refuse a level that it lacks
            return [exp.cast(column, "TEXT")]
        if feature.kind == "boolean":
            return [indicator(column, "DOUBLE")]
        if feature.kind == "array":
            elements = (self.column(feature.name, i) for i in range(feature.size))
            return [self._fill(self.dialect.number, element) for element in elements]
        if is_time := feature.kind != "number":
            column = self._fill(self._seconds(feature), column)
        column = total([column, offset]) if offset else column
        return [exp.cast(column, "DOUBLE") if is_time else self._fill(self.dialect.number, column)]

    def flushed(self, value: Sql) -> Sql:
        """A double that can be squared, where an underflow would be an error."""
        if not self.dialect.refuses_underflow:
            return value
        return case([(call("ABS", value) < real(_TINY), real(0))], otherwise=value)

    def literal(self, value: Any) -> Sql:
        """A label or a level."""
        if isinstance(value, date | time) and self.name == "sqlite":
            return exp.Literal.string(value)
        return exp.convert(self._quotable(value) if isinstance(value, str) else value)

    def bound(self, value: Any) -> Sql:
        """A threshold or a key. Times are seconds."""
        if isinstance(value, date | time | timedelta):
            times = pl.Series([value])
            value = Feature.of("", times.dtype).encode(times, pl.Float64).item()
        is_long = isinstance(value, float) and len(repr(value)) > _EXACT_DIGITS
        return real(value) if is_long else self.literal(value)

    def _seconds(self, feature: Feature) -> str:
        if (kind := "zoned" if feature.zone else feature.kind) not in self.dialect.seconds:
            raise ClusterError(
                f"Column {feature.name!r} holds {kind}s, for which {self.dialect.title} has no "
                "type. Make it a number of seconds, both in the frame and in the table."
            )
        return self.dialect.seconds[kind]

    def _fill(self, snippet: str, column: Sql) -> Sql:
        return parse_one(snippet, dialect=self.name).transform(
            lambda node: column.copy() if isinstance(node, exp.Column) else node, copy=False
        )

    def _quotable(self, text: str) -> str:
        if found := re.search(f"{self.dialect.unquotable}|{Generator.SENTINEL_LINE_BREAK}", text):
            raise ClusterError(
                f"{text!r} holds {found[0]!r}, which {self.dialect.title} would not read as plain "
                "text. Rename the column or replace the value."
            )
        return text


def without_tiny(values: Array) -> Array:
    """A model's numbers, flushed as a table's are."""
    return np.where(np.abs(values) < _TINY, 0, values)


def inexpressible(name: str) -> ClusterError:
    """The error for a computed feature."""
    return ClusterError(
        f"{name!r} is a Polars expression, which cannot be written as SQL. "
        "Make it a column, both in the frame and in the table."
    )
