"""Real databases, each behind one call: load a frame as a table, run a query, get the rows."""

import datetime as dt
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

RUN = ["duckdb", "sqlite", "postgres"]
ONLY_PARSED = ["bigquery", "snowflake", "spark"]

_POSTGRES_TYPES = {
    pl.Float64: "float8",
    pl.Float32: "float4",
    pl.Decimal: "numeric",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Time: "time",
    pl.Duration: "interval",
    pl.Datetime: "timestamp",
}


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def labels(self, source, frame, table="rows", **options):
        """The labels that the SQL of a model, or of rules, gives the frame's rows."""
        frame = frame.with_row_index("row")
        self.load(frame, table)
        cursor = self.connection.execute(source.to_sql([table], self.dialect, **options))
        names = [column[0] for column in cursor.description]
        rows = sorted(cursor.fetchall(), key=lambda row: row[0])
        self.connection.execute(f"DROP TABLE {_quoted(table)}")
        assert names == [*frame.columns, options.get("name", "cluster")]
        assert [row[0] for row in rows] == [*range(frame.height)]
        return [row[-1] for row in rows]

    def load(self, frame, table):
        table, names = _quoted(table), [*map(_quoted, frame.columns)]
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        if self.dialect == "duckdb":
            self.connection.register("frame", frame.rename(_by_position(frame)).to_arrow())
            self.connection.execute(f"CREATE TABLE {table} AS FROM frame f({', '.join(names)})")
        elif self.dialect == "sqlite":
            self.connection.execute(f"CREATE TABLE {table} ({', '.join(names)})")
            rows = ([*map(_for_sqlite, row)] for row in frame.iter_rows())
            marks = ", ".join("?" * len(names))
            self.connection.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
        else:
            columns = map("{} {}".format, names, map(_postgres_type, frame.dtypes))
            self.connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in frame.iter_rows():
                    copy.write_row(row)


@pytest.fixture(scope="session", params=RUN)
def database(request):
    import duckdb

    connect = {
        "duckdb": lambda: duckdb.connect(config={"threads": 1}),
        "sqlite": lambda: closing(sqlite3.connect(":memory:")),
        "postgres": _postgres,
    }
    with connect[request.param]() as connection:
        yield Database(request.param, connection)


@contextmanager
def _postgres():
    """A server of its own, which listens only on a socket in a temporary folder."""
    import psycopg

    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if found[0] is None:
        pytest.skip("PostgreSQL is not installed, so its SQL was not run")
    programs, user = Path(found[0]).parent, "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:  # it refuses to run as root
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        settings = f"-h '' -k {folder} -F -c timezone=Asia/Kathmandu"
        run("pg_ctl", "start", "-l", f"{folder}/log", "-o", settings)
        try:
            with psycopg.connect(host=folder, user="test", dbname="postgres", autocommit=True) as c:
                yield c
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _by_position(frame):
    return {name: f"c{j}" for j, name in enumerate(frame.columns)}


def _for_sqlite(value):
    if isinstance(value, list):
        return json.dumps([None if each != each else each for each in value])
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    return float(value) if isinstance(value, Decimal) else value


def _postgres_type(dtype):
    if dtype.is_nested():
        return _postgres_type(dtype.inner) + "[]"
    if getattr(dtype, "time_zone", None):
        return "timestamptz"
    return "bigint" if dtype.is_integer() else _POSTGRES_TYPES.get(dtype.base_type(), "text")
