"""What differs between databases, beyond the quoting and spelling that sqlglot knows."""

from dataclasses import dataclass, field, replace
from math import inf
from typing import Literal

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
