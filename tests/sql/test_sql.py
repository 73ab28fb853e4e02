"""A model's SQL gives the labels of `predict`, in real databases."""

import datetime as dt
import re
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import sqlglot
from databases import ONLY_PARSED
from rendering import HOSTILE, ODD_NAMES
from samples import as_it_comes, blobs, column, labels_of, table

import polars_kmeans as pk
from polars_kmeans._model import sql

NAN, INF = float("nan"), float("inf")
TEXTS = [
    "it's",
    'a"b',
    "c\\",
    "",
    "'; DROP TABLE rows; --",
    "a\r\n  b",
    "%s ? $1 :x",
    "é😀",
    HOSTILE,
]
NAMES = [*ODD_NAMES, "t", "g", "column1", "_km_x0", "_KM__cost0", "select"]
METRICS = ["euclidean", "cosine", "correlation", "mahalanobis"]
OLD = Path(__file__).parent.parent / "release_0_1"

pytestmark = pytest.mark.filterwarnings("ignore::polars_kmeans.ClusterWarning")


def check(database, model, frame, rounding=1e-9):
    """The labels agree, but for a few rows that are as near to one centre as to the other."""
    predicted = frame.cluster.predict(model, distance="all")
    expected, found = labels_of(predicted), database.labels(model, frame)
    assert [label is None for label in found] == [label is None for label in expected]
    differing = [i for i in range(frame.height) if found[i] != expected[i]]
    for i in differing:
        number = pl.Series([found[i]], dtype=predicted["cluster"].dtype).to_physical()[0]
        nearest = predicted["cluster_distance"][i]
        assert predicted["cluster_distances"][i][number] == pytest.approx(nearest, rel=rounding)
    assert len(differing) <= frame.height // 20
    return found


def with_gaps(frame, share, seed):
    rng = np.random.default_rng(seed)
    kept = (pl.select(pl.when(pl.Series(rng.random(len(c)) > share)).then(c)) for c in frame)
    return pl.DataFrame([*map(pl.Series.alias, map(pl.DataFrame.to_series, kept), frame.columns)])


def every_type(n, seed, levels):
    rng = np.random.default_rng(seed)
    u = rng.random((12, n))
    moments = pl.Series(1.6e9 + 1e8 * u[3], dtype=pl.Int64) * 10**6
    return [
        pl.Series(np.where(rng.random(n) < 0.1, NAN, np.exp(6 * u[0]))),
        pl.Series(np.where(rng.random(n) < 0.1, -999.9, 10 * u[1]), dtype=pl.Float32),
        pl.Series(rng.choice(levels, n), dtype=pl.Categorical),
        moments.cast(pl.Datetime("us", "Asia/Tokyo")),
        pl.Series(u[4] > 0.5),
        pl.Series(np.where(rng.random(n) < 0.1, 9999, (20 * u[5]).astype(int) - 10)),
        pl.Series((900 * u[6]).astype(np.int32)).cast(pl.Date),
        pl.Series((86400 * u[7]).astype(int) * 10**9).cast(pl.Time),
        pl.Series(u[8]).cast(pl.Decimal(9, 2)),
        pl.Series(np.where(rng.random((n, 3)) < 0.03, NAN, u[9:].T)),
        moments.shuffle(seed).cast(pl.Datetime("us")),
    ]


def drawn(database, seed, n=300):
    """Options, rows to fit under hostile names, and new rows with many gaps and unseen levels."""
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(11)[: rng.integers(3, 8)]
    names = [*map(str, rng.permutation(NAMES)[: len(chosen)])]

    def rows(seed, levels, share):
        columns = every_type(n, seed, levels)
        frame = pl.DataFrame(
            [columns[j].alias(name) for j, name in zip(chosen, names, strict=True)]
        )
        return database.storable(with_gaps(frame, share, seed))

    options = {
        "metric": METRICS[seed % 4],
        "scale": str(rng.choice(["auto", "auto", "zscore", "minmax", "robust", "log"])),
        "missing": str(rng.choice(["partial", "partial", "keep"])),
        "k": int(rng.integers(2, 7)),
        "effort": "quick",
    }
    if options["metric"] != "mahalanobis":
        options["importance"] = {names[0]: 1.7}
    if rng.random() < 0.5:
        options["cyclic"] = {name: 7 for j, name in zip(chosen, names, strict=True) if j in (1, 5)}
    fitted = rows(seed, TEXTS[:-2], 0.03)
    return names, options, fitted, pl.concat([fitted[:100], rows(seed + 1, TEXTS, 0.25)])


@pytest.mark.parametrize("seed", range(16))
def test_any_preparation_gives_the_labels_of_predict(database, seed):
    names, options, fitted, new = drawn(database, seed)
    model = fitted.cluster.fit(pl.all(), **options)
    assert model.features == names
    found = check(database, model.with_names(dict(enumerate(TEXTS[seed % 8 :][:2]))), new)
    assert len({*found}) > 2


@pytest.mark.parametrize("seed", range(100, 108))
def test_each_group_gets_its_own_model(database, seed):
    _, options, fitted, new = drawn(database, seed)
    options |= [{}, {"outliers": 0.05}, {"k": "auto", "k_max": 3}][seed % 3]
    rng = np.random.default_rng(seed)

    def keyed(frame, shops):
        shop = pl.Series("it's", shops).gather(rng.integers(len(shops), size=frame.height))
        return frame.with_columns(shop, year=rng.integers(2, size=frame.height))

    fitted, new = keyed(fitted, [*TEXTS[3:5], None]), keyed(new, [*TEXTS[2:5], None])
    models = fitted.cluster.fit(pl.exclude("it's", "year"), by=["it's", "year"], **options)
    assert {None, 0} <= {*check(database, models, new)}


@pytest.mark.parametrize("metric", METRICS)
def test_groups_may_differ_in_levels_steps_and_clusters(database, metric):
    frame = as_it_comes(900).with_columns(shop=pl.col("id") % 3)
    first, second = pl.col("shop") == 0, pl.col("shop") == 1
    frame = frame.with_columns(
        lat=pl.when(first).then(pl.col("lat") * 10).otherwise("lat"),
        kind=pl.when(first & (pl.col("kind") == "a")).then(pl.lit("z")).otherwise("kind"),
        spent=pl.when(second).then(pl.col("spent").log1p().sin()).otherwise("spent"),
        score=pl.when(second).then(pl.col("score").replace(-999, 777)).otherwise("score"),
    )
    frame = pl.concat([frame, frame[1:4].with_columns(shop=pl.lit(3, pl.Int64))])
    outliers = 0.02 if metric == "euclidean" else "auto"  # a share has each group fitted apart
    columns = "spent", "score", "lat", "lon", "hour", "kind"
    models = frame.cluster.fit(
        columns, k=5, by="shop", metric=metric, cyclic={"hour": 24}, outliers=outliers
    )
    assert {model.k for model in models.values()} == {3, 5}
    check(database, models, with_gaps(frame.with_columns(pl.col("shop").shuffle(0)), 0.15, 0))


@pytest.mark.parametrize("options", [{}, {"metric": "haversine"}])
def test_places_wrap_and_half_a_place_is_missing(database, options):
    values = np.random.default_rng(0).uniform(-1, 1, (300, 2)) * [80, 180]
    frame = pl.DataFrame(values, ["lat", "lon"])
    check(database, frame.cluster.fit(k=7, **options), with_gaps(frame, 0.1, 0))


def test_a_table_as_it_comes(database):
    model = as_it_comes(1000).cluster.fit(k=4, weights="w", cyclic={"hour": 24})
    assert {*check(database, model, with_gaps(as_it_comes(500, 1), 0.3, 0))} == {0, 1, 2, 3, None}


@pytest.mark.parametrize("name", pl.read_csv(OLD / "labels.csv").columns)
def test_a_model_of_format_1_labels_as_it_did(database, name):
    rows = pl.read_csv(OLD / "rows.csv", try_parse_dates=True)
    model = pk.KMeansModel.load(OLD / f"{name}.json")
    if any(rows.schema[feature] in database.lacks for feature in model.features):
        with pytest.raises(pk.ClusterError, match="has no type"):
            model.to_sql("rows", database.dialect)
        return
    found = database.labels(model, database.storable(rows))
    assert found == pl.read_csv(OLD / "labels.csv")[name].to_list()


@pytest.mark.parametrize("by", [None, "shop"])
def test_given_missing_codes_and_far_values(database, by):
    frame = table(blobs(300, 3, 3)).with_columns(
        shop=pl.int_range(300) % 2, plan=pl.Series(["free", "paid", "refused"] * 100)
    )
    codes = {"x0": [0, 98], "plan": ["refused"]}
    model = frame.cluster.fit("^x.$", "plan", k=3, by=by, missing_values=codes)
    new = pl.concat([frame[:30].with_columns(x0=pl.lit(value)) for value in (0.0, 98.0, 1e6, -1e6)])
    assert {*check(database, model, new)} == {0, 1, 2}


@pytest.mark.parametrize("values", [(0, 0, 0, 2), (0, 2, 2, 2), (2, 0, 4, 4, 4, 0)])
def test_an_exact_tie_goes_as_in_predict(database, values):
    model, new = column(*values).cluster.fit(k=len({*values}), scale="none"), column(1, 3)
    assert database.labels(model, new) == labels_of(new.cluster.predict(model))


@pytest.mark.parametrize("by", [None, "w"])
def test_size_limits_move_the_borders_as_in_predict(database, by):
    frame = as_it_comes(300).select("spent", "score", "kind", "w")
    model = frame.cluster.fit("spent", "score", "kind", k=4, balanced=True, by=by)
    new = with_gaps(as_it_comes(300, seed=1), 0.1, 0)
    predicted = new.cluster.predict(model, distance="all")
    assert (predicted["cluster"] != predicted["cluster_distances"].arr.arg_min()).any()
    assert database.labels(model, new) == labels_of(predicted)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_a_row_without_a_direction_gets_no_label(database, metric):
    model = table(blobs(50, 3, 2)).cluster.fit(k=2, metric=metric)
    new = table(np.array([[0, 0, 0], [0.1, 0.1, 0.1], [NAN, 0.7, 0.7], [1e-200, 1, 2]]))
    found = check(database, model, new)
    assert [label is None for label in found] == [True, *[metric == "correlation"] * 2, False]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_an_infinity_gets_no_label(database, metric):
    model = table(blobs(50, 3, 2)).cluster.fit(k=2, metric=metric)
    assert database.labels(model, table(np.array([[INF, 1, 2], [1, 2, -INF]]))) == [None, None]


@pytest.mark.parametrize("options", [{}, {"by": "shop"}, {"by": "shop", "metric": "mahalanobis"}])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt64])
def test_large_integers_keep_their_differences(database, dtype, options):
    values = pl.Series([2**60 + x for x in (1, 2, 8, 9, 9001, 9002, 9008, 9009)], dtype=dtype)
    frame = pl.DataFrame({"x": values, "shop": [*"aaaabbbb"]})
    model = frame.cluster.fit("x", k=2 if options else 4, **options)
    found = check(database, model, frame.with_columns(pl.col("x") - 2))
    assert found[0] != found[3]


@pytest.mark.parametrize("dtype", [pl.Datetime("ns"), pl.Duration("ns")])
def test_times_within_a_minute_keep_their_differences(database, dtype):
    if dtype in database.lacks:
        dtype = pl.Datetime("ns", "UTC")
    start = -30_000 if dtype == pl.Duration else 1_700_000_000_000
    ticks = start + np.random.default_rng(0).integers(60_000, size=200)
    frame = column(*ticks * 10**6, dtype=pl.Int64).cast(dtype)
    assert len({*check(database, frame.cluster.fit("x", k=5), frame)}) == 5


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_reads_an_imported_csv(database):
    model = column(0, 0, 9).cluster.fit(k=2)
    assert database.labels(model, column("1", "8.5", "")) == [0, 1, None]


def test_a_placeholder_of_float32_is_known_in_a_table_of_doubles(database):
    frame = table(blobs(400, 2, 2, apart=9))
    frame[[*range(40)], "x0"] = -999.9
    single = frame.cast(pl.Float32)
    model = single.cluster.fit(k=2)
    assert database.labels(model, frame) == labels_of(single.cluster.predict(model))


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series([True, False, None]),
        pl.Series([0.1, 1 / 3, -2.0]),
        pl.Series([0.1, 0.2, None], dtype=pl.Float32),
        pl.Series([2**62, 2**62 + 1, -1]),
        pl.Series([Decimal("1.10"), Decimal("2.25"), None]),
        pl.Series(["1", "01", "A", "a", "a "], dtype=pl.Categorical),
        pl.Series([dt.date(2020, 1, 1), dt.date(1960, 1, 2), None]),
        pl.Series([dt.datetime(2020, 1, 1, h) for h in (1, 2)]).dt.replace_time_zone("Asia/Tokyo"),
        pl.Series([None], dtype=pl.String),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_keys_of_any_plain_type_find_their_group(database, keys):
    rng, n = np.random.default_rng(0), 12 * len(keys)
    frame = pl.DataFrame({"key": keys.gather(np.arange(n) % len(keys)), "x": rng.random(n)})
    assert None not in check(database, frame.cluster.fit("x", k=3, by="key"), frame)


def test_one_cluster_takes_every_usable_row(database):
    assert database.labels(column(1, 2).cluster.fit(k=1), column(5, None), name="c") == [0, None]


@pytest.mark.parametrize(
    ("d", "k", "metric"), [(1100, 1, "euclidean"), (130, 2, "correlation"), (2, 130, "euclidean")]
)
def test_a_large_model_stays_within_the_limits_on_depth_and_arguments(database, d, k, metric):
    frame = pl.DataFrame({"x": np.random.default_rng(0).normal(size=(200, d))})
    check(database, frame.cluster.fit(k=k, metric=metric, effort="quick"), frame[:40])


@pytest.mark.parametrize("dialect", ONLY_PARSED)
@pytest.mark.parametrize("metric", METRICS)
def test_other_dialects_read_back_with_the_same_names_and_values(dialect, metric):
    columns = every_type(200, 0, TEXTS)
    columns[7] = pl.Series(np.arange(200) % 24)  # Spark has no type for a time of day
    frame = pl.DataFrame([each.alias(f"it's {j}") for j, each in enumerate(columns)])
    features, frame = frame.columns, frame.with_columns(shop=pl.Series(["a'\\", None] * 100))
    model = frame.cluster.fit(features, k=2, by="shop", metric=metric, cyclic={"it's 7": 24})
    (query,) = sqlglot.parse(model.to_sql("a.b", dialect), dialect)
    texts = {each.name for each in query.find_all(sqlglot.exp.Literal) if each.is_string}
    read = {each.name for each in query.find_all(sqlglot.exp.Column) if each.table == "t"}
    texts = {text for text in texts if not re.fullmatch(r"NaN|1970-01-01|[-\d.]+e[-+\d]+", text)}
    # Levels are compared in lower case.
    assert {text.lower() for text in texts} == {*map(str.lower, TEXTS), "a'\\"}
    assert read == {"*", *frame.columns}


@pytest.mark.parametrize("database", ["duckdb"], indirect=True)
@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_other_dialects_give_the_same_labels_when_translated(database, dialect):
    frame = with_gaps(as_it_comes(300), 0.1, 0).drop("id")
    models = frame.cluster.fit(k=3, by="w", cyclic={"hour": 24})

    class Translated:
        def to_sql(self, table, _):
            return sqlglot.transpile(models.to_sql(table, dialect), dialect, "duckdb")[0]

    assert database.labels(Translated(), frame) == labels_of(frame.cluster.predict(models))


def fitted_on(*values, name="x", dtype=None):
    return pl.DataFrame([pl.Series(name, values, dtype)]).cluster.fit(pl.all(), k=2)


def grouped_by(*keys):
    return pl.DataFrame({"x": range(len(keys)), "key": keys}).cluster.fit("x", k=1, by="key")


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (lambda: fitted_on(1, 2), ["t", "oracle"], "'postgres'"),
        (lambda: fitted_on(1, 2), [pl.DataFrame()], "`table` takes a name"),
        (lambda: fitted_on(1, 2, name="cluster"), ["t"], "Pass another `name`"),
        (lambda: fitted_on(1, 2, name="Cluster"), ["t"], "for the same name"),
        (lambda: fitted_on(1, 2, name="a`b"), ["t", "bigquery"], "does not allow the name"),
        (lambda: fitted_on("a", "${b}"), ["t", "spark"], "would not read as plain text"),
        (lambda: fitted_on("a", "\0"), ["t"], "would not read as plain text"),
        (lambda: fitted_on(0, 10**9, dtype=pl.Duration), ["t", "sqlite"], "has no type"),
        (lambda: fitted_on(0, 50, dtype=pl.Datetime("ns")), ["t"], "reads times only to 1e-06"),
        (lambda: column(1, 2).cluster.fit(pl.col("x").log(), k=2), ["t"], "a Polars expression"),
        (lambda: fitted_on([0] * 1700, [1] * 1700), ["t", "postgres"], "may have 1,664"),
        (lambda: grouped_by(NAN, 1.0), ["t"], "holds NaN"),
        (lambda: grouped_by(b"1", b"2"), ["t"], "is Binary"),
        (lambda: grouped_by(dt.time(0, 0, 0, 1), dt.time(1)), ["t"], "fractions of a second"),
        (lambda: grouped_by("a" * 10**6, "b"), ["t", "bigquery"], "BigQuery allows 256,000"),
    ],
)
def test_what_cannot_be_written_is_refused(model, arguments, message):
    model = model()
    with pytest.raises(pk.ClusterError, match=re.escape(message)):
        model.to_sql(*arguments)


@pytest.mark.parametrize("limit", ["MOST_TERMS", "MOST_NUMBERS"])
def test_too_many_numbers_are_refused(limit, monkeypatch):
    monkeypatch.setattr(sql, limit, 5)
    with pytest.raises(pk.ClusterError, match="has 6 numbers"):
        table(blobs(9, 2, 3)).cluster.fit(k=3).to_sql("t")


def test_without_sqlglot_the_error_names_the_extra(monkeypatch):
    for name in [name for name in sys.modules if re.match(r"polars_kmeans\..*sql", name)]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    model = fitted_on(1, 2)
    for source in (model, column(1, 2).cluster.rules(model=model)):
        with pytest.raises(pk.ClusterError, match=re.escape("polars-kmeans[sql]")):
            source.to_sql("t")
