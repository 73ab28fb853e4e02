import io
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from samples import BILL, ODD_NAMES, blobs, centers_of, column, labels_of, peak_bytes, table

import polars_kmeans as pk

VALUES, LABELS = (0, 1, 2, 10, 12), [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    "dtype", [pl.Decimal(9, 2), pl.Int128, pl.UInt64, pl.Int8, pl.Float16, pl.Float32]
)
def test_every_number_type(run, dtype):
    frame = pl.concat([column(99, *VALUES[:2]), column(*VALUES[2:], None)], rechunk=False)[1:]
    assert labels_of(run(frame.cast(dtype), "kmeans", k=2)) == [*LABELS, None]
    assert frame.cast(dtype).cluster.fit(k=2).wcss == 4


def test_float32_stays_float32_and_agrees():
    frame = table(blobs(5000, 3, 4)).cast(pl.Float32)
    small, large = (
        frame.cast(t).cluster.fit(k=4, scale="zscore") for t in (pl.Float32, pl.Float64)
    )
    assert (small._centers.dtype, large._centers.dtype) == (np.float32, np.float64)
    assert small.wcss == pytest.approx(large.wcss, rel=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: date(2024, 1, 1) + timedelta(n),
        lambda n: datetime(2024, 1, 1) + timedelta(milliseconds=n),
        lambda n: datetime(2024, 6, 1, n, tzinfo=ZoneInfo("Asia/Tokyo")),
        lambda n: timedelta(minutes=n),
        lambda n: time(n),
    ],
)
def test_times_come_back_as_times(make):
    frame = column(*map(make, VALUES), None)
    model = frame.cluster.fit("x", k=2)
    assert model.centers["x"].equals(column(make(1), make(11))["x"], check_dtypes=True)
    assert labels_of(frame.cluster.predict(model)) == [*LABELS, None]


@pytest.mark.parametrize("kind", [pl.Datetime, pl.Duration])
def test_time_units_are_one(kind):
    frame = column(*(1_700_000_000_000_000 + 1000 * v for v in VALUES)).cast(kind("us"))
    model = frame.cluster.fit("x", k=2)
    for unit in ("ns", "ms"):
        assert labels_of(frame.cast(kind(unit)).cluster.predict(model)) == LABELS


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["c", "b", "a", "new"])])
def test_categories_are_unscaled_indicators(dtype):
    frame = pl.DataFrame(
        {"kind": ["a", "a", "a", "b", "c", None], "flag": [True, True, True, False, False, True]}
    )
    model = frame.cast({"kind": dtype}).cluster.fit(
        "kind", "flag", k=2, scale="zscore", missing="keep"
    )
    assert model.centers.columns == ["cluster", "kind=a", "kind=b", "kind=c", "flag"]
    assert model.centers.rows() == [(0, 1, 0, 0, 1), (1, 0, 0.5, 0.5, 0)]
    assert (model.wcss, model.n_missing) == (1, 1)
    unseen = pl.DataFrame({"kind": ["new"], "flag": [False]}).cast({"kind": dtype})
    assert unseen.cluster.predict(model, distance=True).row(0)[2:] == pytest.approx((1, 0.5**0.5))


def test_an_array_is_its_columns(run):
    values = blobs(50, 5, 3)
    frame = pl.DataFrame(
        {"embedding": [*values.tolist(), None]}, {"embedding": pl.Array(pl.Float64, 5)}
    )
    expected = table(values).cluster.fit(k=3, scale="none")
    assert labels_of(run(frame, "kmeans", "embedding", k=3)) == [
        *labels_of(table(values).cluster.predict(expected)),
        None,
    ]
    np.testing.assert_allclose(
        frame.cluster.fit("embedding", k=3).centers["embedding"].to_numpy(), centers_of(expected)
    )


def test_odd_names(run):
    frame = pl.DataFrame(dict.fromkeys(ODD_NAMES, VALUES))
    assert run(frame, "kmeans", k=2).columns == [*ODD_NAMES, "cluster"]
    assert frame.cluster.fit(k=2).centers.columns == ["cluster", *ODD_NAMES]
    for name in ODD_NAMES:
        model = frame.with_columns(a=pl.Series([9, 0, 9, 0, 9])).cluster.fit(name, k=2)
        assert (model.features, model.wcss) == ([name], 4)
        assert (
            labels_of(run(frame, "predict", model))
            == labels_of(frame.select(model.expr()))
            == LABELS
        )
        assert name in repr(model) or "…" in repr(model)


def test_the_default_selection():
    names = ["x", "w", "cluster", "cluster_distance", "old_cluster", "silhouette"]
    frame = pl.DataFrame(dict.fromkeys(names, VALUES)).with_columns(
        flag=True, word=pl.lit("a"), day=date.min
    )
    assert frame.cluster.fit(k=2, weights="w").features == ["x"]


@pytest.mark.parametrize("columns", [(), BILL])
def test_penguins_read_without_null_values(run, penguins, columns):
    frame = pl.read_csv(io.StringIO(penguins.write_csv(null_value="NA")))
    with pytest.raises(pk.ClusterError, match=r"'bill_length_mm'.*null_values=\['NA'\]"):
        run(frame, "kmeans", *columns, k=3)


@pytest.mark.parametrize("columns", [(), ("text",)])
@pytest.mark.parametrize(
    ("texts", "cure"),
    [
        (["39,1", "40,3"], "decimal_comma"),
        (["1,234.5", "12.0"], "cast"),
        (["$12", "$7"], "cast"),
        (["12 %", "7 %"], "cast"),
        (["1.234,5 €", "7,0 €"], "cast"),
        (["1.5", "-2"], "cast"),
        ([" 12", " 7"], "cast"),
        (["3750", "?"], "null_values"),
    ],
)
def test_numbers_as_text(texts, cure, columns):
    with pytest.raises(pk.ClusterError, match=f"'text' holds numbers as text.*{cure}"):
        column(1, 2).with_columns(text=pl.Series(texts)).cluster.kmeans(*columns, k=2)


@pytest.mark.parametrize(
    "texts", [["02134", "90210"], ["12", "7"], ["C1001", "C1002"], ["NA", "EU"]]
)
def test_codes_are_ordinary_text(texts):
    frame = column(1, 2).with_columns(code=pl.Series(texts))
    assert frame.cluster.fit(k=2).features == ["x"]
    assert frame.cluster.fit("code", k=2).centers.width == 3


@pytest.mark.parametrize(
    ("frame", "columns", "message"),
    [
        (column(1.0, 2.0, np.inf), (), "'x' holds inf"),
        (column(1.0, 2.0, 1e30, dtype=pl.Float32), (), "'x' reaches 1e.30"),
        (column(0.0, 1e-30, dtype=pl.Float32), (), "'x' varies by only"),
        (column(None, None, dtype=pl.Float64), (), "'x' is all null"),
        (column(None, None, dtype=pl.String), ("x",), "'x' is all null"),
        (
            pl.DataFrame({"x": [1, None, None], "y": [None, 1, None], "z": [None, None, 1]}),
            (),
            "No row is complete",
        ),
        (column(dtype=pl.Int64), (), "no rows"),
        (column("a", "b"), (), "no numeric column"),
        (pl.read_csv(b"a;b\n1;2\n"), (), "separator=';'.*'a;b'"),
        (pl.read_csv(b"a;b\n1;2\n"), ("a",), "separator=';'.*'a;b'"),
        (pl.read_csv(b"a,b\r1,2\r"), (), "eol_char"),
        (pl.DataFrame({"a": [1, 2], "b": ["0\r", "1\r"]}), (), "extra carriage return"),
        (pl.read_csv(b"Title,,\na,b,c\n1,2,3\n"), (), "skip_rows"),
        (pl.read_csv(b"a,b\n"), (), "has rows"),
        (column(["a"], ["b"]), ("x",), "cannot be a feature"),
        (column(*(f"n{i}" for i in range(1001))), ("x",), "more than 1,000"),
        (column("04/09/2012", "08/03/2014"), ("x",), "dates as text"),
        (column(1, 2), (2,), "keyword"),
    ],
)
def test_bad_input(run, frame, columns, message):
    with pytest.raises(pk.ClusterError, match=message):
        run(frame, "kmeans", *columns, k=2)


@pytest.mark.parametrize("other", [pl.Float32, pl.Int64, pl.Int8, pl.UInt64])
def test_a_row_is_encoded_alike_in_a_short_frame_and_a_long_one(other):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"a": rng.random(5000, np.float32), "b": rng.integers(100, size=5000)})
    frame = frame.with_columns(pl.col("b").replace(7, None).cast(other))
    model = frame.cluster.fit(k=4, scale="zscore")
    whole = frame.cluster.predict(model, distance=True)
    assert whole.head(300).equals(frame.head(300).cluster.predict(model, distance=True))


def test_a_category_of_many_levels_needs_little_memory():
    levels = np.random.default_rng(0).zipf(1.2, 100_000) % 1000
    frame = pl.DataFrame({"kind": [f"k{level}" for level in levels]})
    assert (
        peak_bytes(lambda: frame.cluster.kmeans("kind", k=2, scale="none")) < 100_000 * 1000 * 8 / 4
    )
    assert (
        labels_of(frame.cluster.kmeans("kind", k=2, scale="none"))
        == (levels == 1).astype(int).tolist()
    )


@pytest.mark.parametrize(
    ("start", "dtype"),
    [
        (2**60, pl.Int64),
        (2**63, pl.UInt64),
        (-(2**100), pl.Int128),
        (17 * 10**17, pl.Datetime("ns")),
    ],
)
def test_large_whole_numbers_keep_their_differences(run, fit, start, dtype):
    steps = np.array([0, 1, 100, 102])
    frame = column(*(start + int(step) for step in steps), dtype=dtype)
    expected = (steps - steps.mean()) / steps.std(ddof=1)
    np.testing.assert_allclose(run(frame, "scale", "x")["x"], expected, atol=1e-6)
    assert labels_of(frame.cluster.predict(fit(frame, "x", k=2))) == [0, 0, 1, 1]


def test_our_outputs_under_any_name_are_no_features(run):
    frame = column(0, 1, 2, 3, 10).cluster.kmeans(k=3, name="segment", distance=True)
    assert frame.cluster.fit(k=2).features == ["x"]
    again = run(frame, "kmeans", k=5, name="segment")
    assert again["segment_distance"].to_list() == [0] * 5
