"""What single databases need: views, their types, their names and their limits."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
import sqlglot
from databases import SESSION_ZONE, heavy
from samples import as_it_comes, blobs, column, labels_of, table
from sqlglot import exp

import polars_kmeans as pk

pytestmark = pytest.mark.filterwarnings("ignore::polars_kmeans.ClusterWarning")
in_spark = pytest.mark.parametrize("database", [heavy("spark")], indirect=True)


def stores(n_stores, width):
    frame = table(blobs(12 * n_stores, width, 3))
    return frame.with_columns(store=pl.format("s{}", pl.int_range(pl.len()) % n_stores))


@pytest.mark.parametrize(
    ("width", "options"),
    [(20, {"scale": "none"}), (16, {"metric": "cosine"}), (3, {"by": "store"})],
)
def test_a_view_can_be_filtered_and_joined(database, width, options):
    frame = stores(10, width).with_columns(id=pl.int_range(pl.len()))
    model = frame.cluster.fit("^x.*$", k=3, **options)
    expected = frame.cluster.predict(model).filter(cluster=1)["id"].to_list()
    database.load(frame, "sales")
    with database.view("scored", model.to_sql("sales", database.dialect)):
        for query in [
            "SELECT id FROM scored WHERE cluster = 1",
            "SELECT s.id FROM sales s JOIN scored v ON s.id = v.id WHERE v.cluster = 1",
            "SELECT id FROM scored JOIN (SELECT 1 AS wanted) w ON cluster = w.wanted",
        ]:
            assert sorted(row[0] for row in database.fetch(query)[1]) == expected


def test_an_empty_list_is_a_missing_one(database):
    frame = pl.DataFrame({"x": [[0.0, 1], [0, 2], [9, 8]], "y": [0, 0, 9], "z": [1, 2, 9]})
    model = frame.cluster.fit(pl.all(), k=2)
    new = frame.with_columns(x=pl.Series([[], [0.0, 2], []]))
    assert database.labels(model, new) == labels_of(new.cluster.predict(model)) == [0, 0, 1]


def test_a_daily_cycle_follows_the_local_clock(database):
    days = [dt.datetime(2024, month, 9, hour) for month in range(1, 13) for hour in (9, 10)]
    frame = column(*days).with_columns(pl.col("x").dt.replace_time_zone("America/New_York"))
    model = frame.cluster.fit("x", k=2, cyclic={"x": 86400})
    if database.dialect in ("sqlite", "mysql"):
        with pytest.raises(pk.ClusterError, match="local clock"):
            database.labels(model, frame)
    else:
        assert database.labels(model, frame) == labels_of(frame[:2].cluster.predict(model)) * 12


@pytest.mark.parametrize(("scale", "k"), [("none", 4), ("auto", 2)])
def test_case_and_padding_count_only_where_the_model_keeps_them_and_accents_always(
    database, scale, k
):
    frame = pl.DataFrame({"x": ["a", "A", "a ", "á", None] * 4})
    model = frame.cluster.fit("x", k=k, scale=scale)
    found = database.labels(model, frame[:5])
    assert found == labels_of(frame[:5].cluster.predict(model))
    assert {*found} == {*range(k), None}


def test_hundreds_of_groups(database):
    frame = stores(400, 2)
    models = frame.cluster.fit("x0", "x1", k=2, by="store", scale="none")
    assert database.labels(models, frame[:500]) == labels_of(frame[:500].cluster.predict(models))


@in_spark
def test_spark_reads_a_zoned_column_by_the_sessions_clock_for_a_model_of_naive_times(database):
    frame = column(*(dt.datetime(2024, 1, 1, hour) for hour in (1, 2, 3, 7, 8)))
    zoned = frame.with_columns(pl.col("x").dt.replace_time_zone(SESSION_ZONE))
    assert database.labels(frame.cluster.fit("x", k=2), zoned) == [0, 0, 0, 1, 1]


@in_spark
def test_the_text_for_databricks_runs_in_spark(database, monkeypatch):
    monkeypatch.setattr(database, "dialect", "databricks")
    frame = as_it_comes(300).drop("id").with_columns(day=pl.int_range(pl.len()).cast(pl.Date))
    models = frame.cluster.fit("spent", "kind", "day", "hour", k=3, by="w", cyclic={"hour": 24})
    assert database.labels(models, frame) == labels_of(frame.cluster.predict(models))


@pytest.mark.heavy
def test_bigquery_gets_no_statement_that_is_too_long_for_a_view():
    frame = pl.DataFrame({"x": np.random.default_rng(0).normal(size=(20, 384))})
    assert 200_000 < len(frame.cluster.fit(k=4).to_sql("t", "bigquery")) <= 256_000
    with pytest.raises(pk.ClusterError, match="BigQuery allows 256,000"):
        frame.cluster.fit(k=8).to_sql("t", "bigquery")


def test_snowflake_gets_each_cell_as_a_double():
    frame = pl.DataFrame({"x": [-3e-18, 5e-18, 1e5, 1e5], "store": [*"aabb"]})
    models = frame.cluster.fit("x", k=2, by="store", scale="none")
    rows = sqlglot.parse_one(models.to_sql("t", "snowflake"), "snowflake").find(exp.Values)
    cells = [cell for row in rows.expressions for cell in row.expressions]
    doubles = [cell.find(exp.Literal) for cell in cells if cell.is_type("DOUBLE")]
    assert all(literal.is_string for literal in doubles)
    assert {-3e-18, 1e5, 1e300} <= {float(literal.name) for literal in doubles}
    assert all(literal.is_int for literal in rows.find_all(exp.Literal) if literal.is_number)


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("sales.customers", '"SALES"."CUSTOMERS"'),
        ("sales.new customers", '"SALES"."new customers"'),
        (["sales", "customers"], '"sales"."customers"'),
    ],
)
def test_snowflake_finds_a_table_as_if_its_name_were_typed(name, written):
    assert f"FROM {written} AS t" in column(1, 2).cluster.fit(k=2).to_sql(name, "snowflake")


def test_snowflake_gets_no_more_than_a_megabyte():
    def text(letter):
        frame = pl.DataFrame({"x": [1, 2], "store": [letter * 600_000, "b"]})
        return frame.cluster.fit("x", k=1, by="store").to_sql("t", "snowflake")

    assert len(text("e")) > 600_000
    with pytest.raises(pk.ClusterError, match="Snowflake allows 1,000,000"):
        text("é")
