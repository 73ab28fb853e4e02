"""What differs between databases, beyond the quoting and spelling that sqlglot knows."""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Dialect:
    """Snippets are in the database's own SQL, and `x` stands for a column."""

    title: str
    number: str  # as a double, with null for NaN
    element: str  # of an array, at an `index` from 0 or a `position` from 1
    seconds: dict[str, str]  # since 1970 or midnight, for each kind of time that it has a type for
    most_columns: int
    can_exclude: bool  # it has `SELECT * EXCEPT`, by whatever name
    unquotable: str = r"\x00"  # a pattern for text that no quoting protects
    ignores_case: bool = True  # even in quoted names
    least: str = "LEAST"
    tick: float = 1e-6  # seconds, the finest time
    refuses_underflow: bool = False
    most_characters: float = inf


_TIMES = "date", "datetime", "zoned", "time", "duration"
_SQLITE_SECONDS = "STRFTIME('%s', x) + (STRFTIME('%f', x) - STRFTIME('%S', x))"
_SQLITE_MIDNIGHT = 946_684_800  # it puts a bare time on 1 January 2000

DIALECTS = {
    "duckdb": Dialect(
        "DuckDB",
        number="NULLIF(CAST(x AS DOUBLE), 'NaN')",
        element="x[{position}]",
        seconds=dict.fromkeys(_TIMES, "EPOCH(x)"),
        most_columns=10_000,  # it sets no limit, but plans wider queries very slowly
        can_exclude=True,
    ),
    "sqlite": Dialect(
        "SQLite",
        number="CAST(NULLIF(x, '') AS REAL)",  # it stores NaN as null, but a CSV's gaps as text
        element="JSON_EXTRACT(x, '$[{index}]')",
        seconds={
            **dict.fromkeys(["date", "datetime", "zoned"], _SQLITE_SECONDS),
            "time": f"{_SQLITE_SECONDS} - {_SQLITE_MIDNIGHT}",
        },
        most_columns=2_000,
        can_exclude=False,
        least="MIN",
        tick=1e-3,
    ),
    "postgres": Dialect(
        "PostgreSQL",
        number="NULLIF(CAST(x AS DOUBLE PRECISION), 'NaN')",
        element="x[{position}]",
        seconds=dict.fromkeys(_TIMES, "EXTRACT(EPOCH FROM x)"),
        most_columns=1_664,
        can_exclude=False,
        ignores_case=False,
        refuses_underflow=True,
    ),
    "bigquery": Dialect(
        "BigQuery",
        number="IF(IS_NAN(CAST(x AS FLOAT64)), NULL, CAST(x AS FLOAT64))",
        element="x[SAFE_OFFSET({index})]",
        seconds={
            **dict.fromkeys(_TIMES, "UNIX_MICROS(CAST(x AS TIMESTAMP)) / 1e6"),
            "time": "TIME_DIFF(x, TIME '00:00:00', MICROSECOND) / 1e6",
            "duration": "UNIX_MICROS(TIMESTAMP_SECONDS(0) + x) / 1e6",
        },
        most_columns=10_000,
        can_exclude=True,
        most_characters=1_000_000,
    ),
    "snowflake": Dialect(
        "Snowflake",
        number="NULLIF(CAST(x AS DOUBLE), CAST('NaN' AS DOUBLE))",
        element="x[{index}]",
        seconds={
            "date": "DATE_PART(EPOCH_SECOND, CAST(x AS TIMESTAMP_NTZ))",
            **dict.fromkeys(["datetime", "zoned"], "DATE_PART(EPOCH_MICROSECOND, x) / 1e6"),
            "time": "DATEDIFF(MICROSECOND, CAST('00:00:00' AS TIME), x) / 1e6",
        },
        most_columns=10_000,
        can_exclude=True,
        ignores_case=False,
    ),
    "spark": Dialect(
        "Spark",
        number="NANVL(CAST(x AS DOUBLE), NULL)",
        element="x[{index}]",
        seconds={
            "date": "UNIX_DATE(x) * 86400e0",
            "datetime": "TIMESTAMPDIFF(MICROSECOND, CAST('1970-01-01' AS TIMESTAMP_NTZ), x) / 1e6",
            "zoned": "UNIX_MICROS(x) / 1e6",
            "duration": "CAST(CAST(x AS INTERVAL DAY TO SECOND) AS DECIMAL(38, 6))",
        },
        most_columns=10_000,
        can_exclude=True,
        unquotable=r"\x00|\$\{",  # it substitutes variables before it parses
    ),
}
