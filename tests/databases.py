"""Real databases, each behind one call: load a frame as a table, run a query, get the labels.

The servers are the tests' own. They listen on a socket in a temporary folder, or on 127.0.0.1.
"""

import datetime as dt
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from decimal import Decimal
from functools import cache
from pathlib import Path

import polars as pl
import pytest

ONLY_PARSED = ["bigquery", "snowflake", "databricks"]
SESSION_ZONE = "Asia/Kathmandu"  # far from UTC, so that a time read by the wrong clock shows
_SERVER_USER = "nobody" if os.geteuid() == 0 else None  # they refuse to run as root


class Database:
    """A subclass has `dialect`, `started`, which yields a connection, and `_load`."""

    quote = '"'
    lacks = ()  # kinds of time
    kind_of_view = "VIEW"

    def __init__(self, connection):
        self.connection = connection

    def labels(self, source, frame, table="rows", **options):
        """The labels that the SQL of a model, or of rules, gives the frame's rows."""
        name = options.get("name", "cluster")
        frame = frame.drop(name, strict=False).with_row_index("row").cast({"row": pl.Int64})
        query = source.to_sql([table], self.dialect, **options)
        self.load(frame, table)
        names, rows = self.fetch(query)
        rows = sorted(rows, key=lambda row: row[0])
        assert names == [*frame.columns, name]
        assert [row[0] for row in rows] == [*range(frame.height)]
        return [row[-1] for row in rows]

    def load(self, frame, table):
        self.execute(f"DROP TABLE IF EXISTS {self.quoted(table)}")
        self._load(frame, table)

    @contextmanager
    def view(self, name, query):
        self.execute(f"CREATE {self.kind_of_view} {name} AS {query}")
        try:
            yield
        finally:
            self.execute(f"DROP VIEW {name}")

    def storable(self, frame):
        """The frame, with numbers for the times that the database has no type for."""
        lacking = (pl.nth(j) for j, dtype in enumerate(frame.dtypes) if dtype in self.lacks)
        return frame.with_columns(column.to_physical() for column in lacking)

    def execute(self, statement):
        cursor = self.connection.cursor()
        cursor.execute(statement)
        return cursor

    def fetch(self, query):
        cursor = self.execute(query)
        return [column[0] for column in cursor.description], cursor.fetchall()

    def quoted(self, name):
        return self.quote + name.replace(self.quote, 2 * self.quote) + self.quote

    def columns(self, frame):
        return ", ".join(map(self.quoted, frame.columns))

    def create(self, frame, table, type_of):
        columns = (f"{self.quoted(name)} {type_of(dtype)}" for name, dtype in frame.schema.items())
        self.execute(f"CREATE TABLE {self.quoted(table)} ({', '.join(columns)})")


class DuckDB(Database):
    dialect = "duckdb"

    @staticmethod
    def started():
        import duckdb

        return duckdb.connect(config={"threads": 1})

    def _load(self, frame, table):
        self.connection.register("frame", _by_position(frame).to_arrow())
        source = f"FROM frame f({self.columns(frame)})"
        self.connection.execute(f"CREATE TABLE {self.quoted(table)} AS {source}")


class SQLite(Database):
    dialect = "sqlite"
    lacks = (pl.Duration,)

    @staticmethod
    def started():
        return closing(sqlite3.connect(":memory:"))

    def _load(self, frame, table):
        self.create(frame, table, lambda dtype: "")
        rows = ([*map(self._value, row)] for row in frame.iter_rows())
        marks = ", ".join("?" * frame.width)
        self.connection.executemany(f"INSERT INTO {self.quoted(table)} VALUES ({marks})", rows)

    @staticmethod
    def _value(value):
        if isinstance(value, dt.date | dt.time):
            return value.isoformat()
        return float(value) if isinstance(value, Decimal) else _without_nan(value)


class Postgres(Database):
    dialect = "postgres"

    @staticmethod
    @contextmanager
    def started():
        import psycopg

        programs = Path(find_initdb()).parent
        with _server_folder() as folder:

            def run(program, *arguments):
                _run_as_server(folder, programs / program, "-D", f"{folder}/data", *arguments)

            run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
            settings = f"-h '' -k {folder} -F -c timezone={SESSION_ZONE}"
            run("pg_ctl", "start", "-l", f"{folder}/log", "-o", settings)
            try:
                address = {"host": folder, "user": "test", "dbname": "postgres"}
                with psycopg.connect(**address, autocommit=True) as connection:
                    yield connection
            finally:
                run("pg_ctl", "stop", "-m", "immediate")

    def _load(self, frame, table):
        self.create(frame, table, self._type)
        with self.connection.cursor().copy(f"COPY {self.quoted(table)} FROM STDIN") as copy:
            for row in frame.iter_rows():
                copy.write_row(row)

    def _type(self, dtype):
        if dtype.is_nested():
            return self._type(dtype.inner) + "[]"
        if getattr(dtype, "time_zone", None):
            return "timestamptz"
        own = {pl.Float32: "float4", pl.Duration: "interval", pl.Datetime: "timestamp"}
        return own.get(dtype.base_type()) or _standard_type(dtype)


class MariaDB(Database):
    dialect = "mysql"
    quote = "`"

    @staticmethod
    @contextmanager
    def started():
        import pymysql

        with _server_folder() as folder:
            socket = Path(folder, "socket")
            data = ["--no-defaults", f"--datadir={folder}", "--skip-grant-tables"]
            settings = ["--skip-networking", f"--socket={socket}", "--default-time-zone=+05:45"]
            server = subprocess.Popen(
                [shutil.which("mariadbd") or "/usr/sbin/mariadbd", *data, *settings],
                user=_SERVER_USER,
                stderr=subprocess.DEVNULL,
            )
            try:
                while not socket.exists() and server.poll() is None:
                    time.sleep(0.1)
                with pymysql.connect(unix_socket=str(socket), user="root") as connection:
                    connection.query("CREATE DATABASE tests CHARACTER SET utf8mb4")
                    connection.select_db("tests")
                    yield connection
            finally:
                server.kill()
                server.wait()

    def _load(self, frame, table):
        self.create(frame, table, self._type)
        zoned = pl.selectors.datetime(time_zone="*")
        local = _by_position(frame).with_columns(zoned.dt.convert_time_zone(SESSION_ZONE))
        finite = local.with_columns(pl.col(pl.Float64).clip(-1e150, 1e150))  # it has no infinity
        rows = [[*map(_without_nan, row)] for row in finite.iter_rows()]
        insert = f"INSERT INTO {self.quoted(table)} VALUES ({', '.join(['%s'] * frame.width)})"
        self.connection.cursor().executemany(insert, rows)

    @staticmethod
    def _type(dtype):
        if dtype.is_nested():
            return "json"
        if getattr(dtype, "time_zone", None):
            return "timestamp(6) null"
        own = {pl.Float32: "float", pl.Datetime: "datetime(6)", pl.UInt64: "bigint unsigned"}
        own |= dict.fromkeys([pl.Time, pl.Duration], "time(6)")
        return own.get(dtype.base_type()) or _standard_type(dtype)


class ClickHouse(Database):
    dialect = "clickhouse"

    @staticmethod
    @contextmanager
    def started():
        import chdb.session

        with closing(chdb.session.Session()) as session:
            session.query("SET max_query_size = 10000000, max_ast_elements = 1000000")
            yield session

    def _load(self, frame, table):
        frame = frame.with_columns(pl.selectors.categorical().cast(pl.String))
        names = (f"c{j} AS {self.quoted(name)}" for j, name in enumerate(frame.columns))
        with tempfile.TemporaryDirectory() as folder:
            _by_position(frame).write_ipc(f"{folder}/rows", compat_level=pl.CompatLevel.oldest())
            source = f"SELECT {', '.join(names)} FROM file('{folder}/rows', Arrow)"
            self.execute(f"CREATE TABLE {self.quoted(table)} ENGINE = Memory AS {source}")

    def execute(self, statement):
        return self.connection.query(statement, "JSONCompact")

    def fetch(self, query):
        answer = json.loads(self.execute(query).bytes())
        return [column["name"] for column in answer["meta"]], answer["data"]

    def quoted(self, name):
        return super().quoted(name.replace("\\", "\\\\"))


class Spark(Database):
    dialect = "spark"
    quote = "`"
    lacks = (pl.Time,)
    kind_of_view = "TEMPORARY VIEW"

    @staticmethod
    def started():
        from pyspark.sql import SparkSession

        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        settings = {
            "spark.master": "local[1]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
            "spark.sql.session.timeZone": SESSION_ZONE,
            "spark.sql.warehouse.dir": Path(tempfile.gettempdir(), "spark-warehouse").as_uri(),
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",  # each query runs once
        }
        return SparkSession.builder.config(map=settings).getOrCreate()

    def _load(self, frame, table):
        from pyspark.sql.pandas.types import from_arrow_schema

        plain = _by_position(frame).with_columns(
            pl.selectors.categorical().cast(pl.String),
            pl.selectors.enum().cast(pl.String),
            pl.selectors.array().arr.to_list(),
            pl.selectors.unsigned_integer().cast(pl.Decimal(20, 0)),
        )
        rows = plain.to_arrow()
        schema = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
        loaded = self.connection.createDataFrame(rows, schema).toDF(*frame.columns)
        loaded.createOrReplaceTempView(self.quoted(table))

    def execute(self, statement):
        return self.connection.sql(statement)

    def fetch(self, query):
        result = self.execute(query)
        return result.columns, result.collect()


_DATABASES = {
    "duckdb": DuckDB,
    "sqlite": SQLite,
    "postgres": Postgres,
    "mysql": MariaDB,
    "clickhouse": ClickHouse,
    "spark": Spark,
}


def heavy(name):
    """A database that runs only with --heavy. Under xdist, one worker starts it."""
    return pytest.param(name, marks=[pytest.mark.heavy, pytest.mark.xdist_group(name)])


@pytest.fixture(scope="session")
def start_database():
    """Starts each database once, as pytest may ask for one again after it has used another."""
    with ExitStack() as running:

        @cache
        def start(name):
            kind = _DATABASES[name]
            return kind(running.enter_context(kind.started()))

        yield start


@pytest.fixture(
    params=["duckdb", "sqlite", "postgres", *map(heavy, ["mysql", "clickhouse", "spark"])]
)
def database(request, start_database):
    if request.param == "postgres" and not (find_initdb() or request.config.getoption("--heavy")):
        pytest.skip("PostgreSQL is not installed, so its SQL was not run")
    return start_database(request.param)


def find_initdb():
    return next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb"))


@contextmanager
def _server_folder():
    with tempfile.TemporaryDirectory() as folder:
        if _SERVER_USER:
            shutil.chown(folder, _SERVER_USER)
        yield folder


def _run_as_server(folder, *command):
    subprocess.run(command, user=_SERVER_USER, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def _by_position(frame):
    return frame.rename({name: f"c{j}" for j, name in enumerate(frame.columns)})


def _without_nan(value):
    """A value for a database that has neither NaN nor arrays, with JSON for a list."""
    if isinstance(value, list):
        return json.dumps([*map(_without_nan, value)])
    return None if value != value else value


def _standard_type(dtype):
    types = {
        pl.Float64: "double precision",
        pl.Decimal: "decimal(38, 9)",
        pl.Boolean: "boolean",
        pl.Date: "date",
        pl.Time: "time",
    }
    return "bigint" if dtype.is_integer() else types.get(dtype.base_type(), "text")
