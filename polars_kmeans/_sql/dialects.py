"""What differs between databases, beyond what sqlglot knows, and how each reads a column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, time, timedelta
from functools import lru_cache
from math import inf
from typing import Any, Literal

import polars as pl
from sqlglot import Generator, exp, parse_one

from polars_kmeans._data.frames import check_outputs
from polars_kmeans._features.feature import UNSEEN, Feature
from polars_kmeans._sql.formulas import Sql, call, case, cast, indicator, is_known, real, total
from polars_kmeans.errors import ClusterError, check_choice

TINY = 1e-130  # far below any column's range, and differences of larger values can be squared
_EXACT_DIGITS = 15  # a shorter decimal becomes the nearest double in every database

# How a query works out its stages, and keeps their columns out of its result.
Staging = Literal[
    "except",  # each is a query on the one before, and `SELECT * EXCEPT` drops them at the end
    "subquery",  # all run inside one subquery for each row
    "lateral view",  # each is a table of one row, joined to the row that it is computed from
    "json table",  # as a lateral view, for a database that has no other lateral join
]


@dataclass(frozen=True)
class Dialect:
    """Snippets are in the database's own SQL, and `x` stands for a column or an argument."""

    title: str
    staging: Staging
    element: str  # of an array, at an `index` from 0 or a `position` from 1; null past its end
    seconds: dict[str, str]  # since 1970 or midnight, for each kind of time that it has a type for
    local_seconds: str | None = None  # since 1970, by the clock of a time `zone`
    number: str = "NULLIF(CAST(x AS DOUBLE), 'NaN')"  # as a double, with null for NaN
    signed: str = "x"  # a whole number of any type, such that a sum with it may be negative
    text: str = "CAST(x AS TEXT)"  # to compare exactly; an enum would refuse other levels
    functions: dict[str, str] = field(default_factory=dict)  # that it lacks or spells otherwise
    least: str = "LEAST"
    tick: float = 1e-6  # seconds, the finest time
    refuses_underflow: bool = False
    has_double_literals: bool = True  # otherwise even 1e-18 is a fixed-point number
    alias: str = "t"  # of the table; SQLite would read an unknown name without it as a string
    unquotable: str = r"\x00"  # a pattern for text that no quoting protects
    bad_name: str = "^$"  # a pattern for the names that it does not allow
    ignores_case: bool = True  # even in quoted names
    has_upper_case_tables: bool = False  # unless their names were quoted
    most_columns: int = 10_000  # where it sets no limit, it plans wider queries very slowly
    most_bytes: float = inf


_TIMES = "date", "datetime", "zoned", "time", "duration"
_SQLITE_SECONDS = "STRFTIME('%s', x) + (STRFTIME('%f', x) - STRFTIME('%S', x))"
_SQLITE_MIDNIGHT = 946_684_800  # it puts a bare time on 1 January 2000

_MYSQL_SECONDS = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {}) / 1e6"
_CLICKHOUSE_SECONDS = "toUnixTimestamp64Micro(toDateTime64(x, 6)) / 1e6"

_SPARK = Dialect(
    "Spark",
    staging="lateral view",  # the optimiser would paste any other stage into each of its uses
    number="NANVL(CAST(x AS DOUBLE), NULL)",
    element="TRY_ELEMENT_AT(x, {position})",
    seconds={
        "date": "UNIX_DATE(x) * 86400e0",
        "datetime": "TIMESTAMPDIFF(MICROSECOND, CAST('1970-01-01' AS TIMESTAMP_NTZ), "
        "CAST(x AS TIMESTAMP_NTZ)) / 1e6",
        "zoned": "UNIX_MICROS(x) / 1e6",
        "duration": "CAST(CAST(x AS INTERVAL DAY TO SECOND) AS DECIMAL(38, 6))",
    },
    local_seconds="UNIX_MICROS(FROM_UTC_TIMESTAMP(x, {zone})) / 1e6",
    unquotable=r"\x00|\$\{",  # it substitutes variables before it parses
)

DIALECTS = {
    "duckdb": Dialect(
        "DuckDB",
        staging="except",
        element="x[{position}]",
        seconds=dict.fromkeys(_TIMES, "EPOCH(x)"),
        local_seconds="EPOCH(x AT TIME ZONE {zone})",
    ),
    "sqlite": Dialect(
        "SQLite",
        staging="subquery",
        number="CAST(NULLIF(x, '') AS REAL)",  # it stores NaN as null, but a CSV's gaps as text
        element="JSON_EXTRACT(x, '$[{index}]')",
        seconds={
            **dict.fromkeys(["date", "datetime", "zoned"], _SQLITE_SECONDS),
            "time": f"{_SQLITE_SECONDS} - {_SQLITE_MIDNIGHT}",
        },
        least="MIN",
        tick=1e-3,
        most_columns=2_000,
    ),
    "postgres": Dialect(
        "PostgreSQL",
        staging="subquery",
        element="x[{position}]",
        seconds=dict.fromkeys(_TIMES, "EXTRACT(EPOCH FROM x)"),
        local_seconds="EXTRACT(EPOCH FROM x AT TIME ZONE {zone})",
        refuses_underflow=True,
        ignores_case=False,
        most_columns=1_664,
    ),
    "mysql": Dialect(  # and MariaDB
        "MySQL",
        staging="json table",
        number="CAST(x AS DOUBLE)",  # it cannot store NaN
        signed="x + 0.0",
        text="CAST(CAST(x AS CHAR CHARACTER SET utf8mb4) AS BINARY)",
        element="JSON_VALUE(x, '$[{index}]')",
        seconds={
            **dict.fromkeys(["date", "datetime"], _MYSQL_SECONDS.format("x")),
            **dict.fromkeys(
                ["time", "duration"], _MYSQL_SECONDS.format("ADDTIME(TIMESTAMP('1970-01-01'), x)")
            ),
            "zoned": "UNIX_TIMESTAMP(x)",
        },
        functions={"ASINH": "(SIGN(x) * LN(ABS(x) + SQRT(POWER(x, 2) + 1)))"},
        most_columns=4_096,
    ),
    "clickhouse": Dialect(
        "ClickHouse",
        staging="except",
        number="if(isNaN(toFloat64(x)), NULL, toFloat64(x))",
        text="CAST(x AS Nullable(String))",
        element="arrayElementOrNull(x, {position})",
        seconds={
            "date": "toInt64(toDate32(x)) * 86400",
            "datetime": f"{_CLICKHOUSE_SECONDS} + timeZoneOffset(x)",
            "zoned": _CLICKHOUSE_SECONDS,
            "time": "toFloat64(x)",
            "duration": "toUnixTimestamp64Micro(toDateTime64(0, 6, 'UTC') + x) / 1e6",
        },
        local_seconds=_CLICKHOUSE_SECONDS + " + timeZoneOffset(toTimeZone(x, {zone}))",
        functions={"ASINH": "asinh(x)"},
        alias="_km_table",  # `t.size` would be the length of any text column called t
        ignores_case=False,
    ),
    "spark": _SPARK,
    "databricks": replace(_SPARK, title="Databricks"),
    "bigquery": Dialect(
        "BigQuery",
        staging="except",
        number="IF(IS_NAN(CAST(x AS FLOAT64)), NULL, CAST(x AS FLOAT64))",
        element="x[SAFE_OFFSET({index})]",
        seconds={
            **dict.fromkeys(_TIMES, "UNIX_MICROS(CAST(x AS TIMESTAMP)) / 1e6"),
            "time": "TIME_DIFF(x, TIME '00:00:00', MICROSECOND) / 1e6",
            "duration": "UNIX_MICROS(TIMESTAMP_SECONDS(0) + x) / 1e6",
        },
        local_seconds="UNIX_MICROS(CAST(DATETIME(x, {zone}) AS TIMESTAMP)) / 1e6",
        bad_name=r"^$|[`\\\n\r]",
        most_bytes=256_000,  # in a view
    ),
    "snowflake": Dialect(
        "Snowflake",
        staging="except",
        number="NULLIF(CAST(x AS DOUBLE), CAST('NaN' AS DOUBLE))",
        element="x[{index}]",
        seconds={
            "date": "DATE_PART(EPOCH_SECOND, CAST(x AS TIMESTAMP_NTZ))",
            **dict.fromkeys(["datetime", "zoned"], "DATE_PART(EPOCH_MICROSECOND, x) / 1e6"),
            "time": "DATEDIFF(MICROSECOND, CAST('00:00:00' AS TIME), x) / 1e6",
        },
        local_seconds="DATE_PART(EPOCH_MICROSECOND, "
        "CAST(CONVERT_TIMEZONE({zone}, x) AS TIMESTAMP_NTZ)) / 1e6",
        has_double_literals=False,
        ignores_case=False,
        has_upper_case_tables=True,
        most_bytes=1_000_000,
    ),
}


class Writer:
    """The columns of a table, and users' values, as expressions of one dialect."""

    def __init__(self, dialect: str, columns: Sequence[str], label: str) -> None:
        """The statement will read these `columns`, and add one called `label`."""
        check_outputs(label, [label], columns)
        check_choice("dialect", dialect, DIALECTS)
        self.name, self.dialect = dialect, DIALECTS[dialect]
        self.label = self.identifier(label)
        self.prefix = "_km_"  # of working columns
        seen: dict[str, str] = {}
        for name in [*columns, label]:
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
        if re.search(self.dialect.bad_name, name):
            raise ClusterError(f"{self.dialect.title} does not allow the name {name!r}. Rename it.")
        return quoted

    def column(self, name: str, element: int | None = None) -> Sql:
        """A column of the table, or one element of it."""
        column = exp.column(self.identifier(name), self.dialect.alias)
        if element is None:
            return column
        return self._fill(self.dialect.element.format(index=element, position=element + 1), column)

    def comparable(self, name: str, dtype: pl.DataType, element: int | None = None) -> Sql:
        """A column in the form in which it compares with a `bound` as it does in Polars."""
        feature, column = Feature.of(name, dtype), self.column(name, element)
        if feature.kind == "category":
            return self._fill(self.dialect.text, column)
        if dtype.is_temporal():
            return self.values(feature)[0]
        has_fractions = dtype.is_float() or getattr(dtype, "scale", 0) > 0
        if has_fractions or element is not None:  # JSON may hold an element untyped
            return self._fill(self.dialect.number, column)
        return column

    def values(self, feature: Feature, offset: Sql | None = None) -> list[Sql]:
        """A feature's numbers as `Feature.encode` gives them, with null for NaN.

        The `offset` is added exactly. Subtracted, it could overflow an unsigned column.
        """
        column = self.column(feature.name)
        if feature.kind == "category":
            return [self._level_number(feature, column)]
        if feature.words:
            words, plain = feature.numbers_by_word.items(), self._plain(column)
            return [case(((self.literal(word), real(n)) for word, n in words), of=plain)]
        if feature.kind == "boolean":
            return [cast(indicator(column), "DOUBLE")]
        if feature.kind == "array":
            elements = (self.column(feature.name, i) for i in range(feature.size))
            return [self._fill(self.dialect.number, element) for element in elements]
        is_time = feature.kind != "number"
        if is_time:
            column = self._seconds(feature, column)
        if offset:
            column = total([self._fill(self.dialect.signed, column), offset])
        return [cast(column, "DOUBLE") if is_time else self._fill(self.dialect.number, column)]

    def flushed(self, value: Sql) -> Sql:
        """A double that can be squared, where an underflow would be an error."""
        if not self.dialect.refuses_underflow:
            return value
        return case([(call("ABS", value) < real(TINY), real(0))], otherwise=value)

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

    def respell(self, query: exp.Select) -> None:
        """Replace the functions and the literals that this database lacks."""
        for function in reversed([*query.find_all(exp.Anonymous)]):  # the innermost first
            if snippet := self.dialect.functions.get(function.name):
                function.replace(self._fill(snippet, function.expressions[0]))
        if self.dialect.has_double_literals:
            return
        for literal in [*query.find_all(exp.Literal)]:
            if literal.is_number and "e" in literal.name:
                number = literal.parent if isinstance(literal.parent, exp.Neg) else literal
                text = literal.name if number is literal else f"-{literal.name}"
                number.replace(cast(exp.Literal.string(text), "DOUBLE"))

    def _plain(self, column: Sql) -> Sql:
        return self._fill(self.dialect.text, exp.Lower(this=exp.Trim(this=cast(column, "TEXT"))))

    def _level_number(self, feature: Feature, column: Sql) -> Sql:
        text = self._plain(column) if feature.folded else self._fill(self.dialect.text, column)
        branches = [
            (spelling, self.literal(number))
            for number, level in enumerate(feature.levels)
            for value in feature.members(level)
            for spelling in self._spellings(feature, value)
        ]
        for word in feature.missing_words:
            branches += [(spelling, exp.null()) for spelling in self._spellings(feature, word)]
        return case(branches, of=text, otherwise=case([(is_known(column), self.literal(UNSEEN))]))

    def _spellings(self, feature: Feature, value: str) -> list[Sql]:
        """Beyond ASCII, databases differ in how they lower a letter, so each does it itself."""
        own = feature.spelling(value)
        if value.isascii() or not feature.folded:
            return [self.literal(own)]
        forms = {value.strip(" "), own, own.upper(), own.title(), own.capitalize()}
        return [exp.Lower(this=self.literal(v)) for v in sorted(forms) if v.lower() == own]

    def _seconds(self, feature: Feature, column: Sql) -> Sql:
        if feature.local:
            if not self.dialect.local_seconds:
                raise ClusterError(
                    f"Column {feature.name!r} wraps by the local clock of {feature.zone}, and "
                    f"{self.dialect.title} may not know time zones. Fit on a column that holds the "
                    "local time, as `.dt.replace_time_zone(None)` gives."
                )
            zone = self.literal(feature.zone).sql(self.name)
            return self._fill(self.dialect.local_seconds.format(zone=zone), column)
        kind = "zoned" if feature.zone else feature.kind
        if kind not in self.dialect.seconds:
            raise ClusterError(
                f"Column {feature.name!r} holds {kind}s, for which {self.dialect.title} has no "
                "type. Make it a number of seconds, both in the frame and in the table."
            )
        return self._fill(self.dialect.seconds[kind], column)

    def _fill(self, snippet: str, value: Sql) -> Sql:
        return _parsed(snippet, self.name).transform(
            lambda node: value.copy() if isinstance(node, exp.Column) else node
        )

    def _quotable(self, text: str) -> str:
        if found := re.search(f"{self.dialect.unquotable}|{Generator.SENTINEL_LINE_BREAK}", text):
            raise ClusterError(
                f"{text!r} holds {found[0]!r}, which {self.dialect.title} would not read as plain "
                "text. Rename the column or replace the value."
            )
        return text


@lru_cache
def _parsed(snippet: str, dialect: str) -> Sql:
    return parse_one(snippet, dialect=dialect)


def inexpressible(name: str) -> ClusterError:
    """The error for a computed feature."""
    return ClusterError(
        f"{name!r} is a Polars expression, which cannot be written as SQL. "
        "Make it a column, both in the frame and in the table."
    )
