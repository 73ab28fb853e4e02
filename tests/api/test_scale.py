from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import ODD_NAMES, column, shuffled, table

import polars_kmeans as pk

METHODS = ["zscore", "minmax", "robust"]


def by_numpy(values, method):
    if method == "zscore":
        return (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)
    if method == "minmax":
        return (values - values.min(axis=0)) / np.ptp(values, axis=0)
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    return (values - median) / (upper - lower)


@pytest.mark.parametrize(
    "values", [(2, 4, 6), (1e-20, 2e-20, 3e-20), (1.7e12, 1.7e12 + 1, 1.7e12 + 2)]
)
def test_zscores_by_hand(run, values):
    assert run(column(*values), "scale")["x"].to_list() == pytest.approx([-1, 0, 1], abs=1e-12)


def test_two_rows_by_hand(run):
    frame = pl.DataFrame({"x": [7, 2], "y": [3, -9]})
    assert run(frame, "scale").row(0) == pytest.approx((0.5**0.5, 0.5**0.5))
    assert run(frame, "scale", method="minmax").rows() == [(1, 1), (0, 0)]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [1, 3, 10, 1000])
def test_a_constant_scales_to_zero(n, method):
    assert column(*[0.1] * n).cluster.scale(method=method)["x"].to_list() == [0] * n


@pytest.mark.parametrize("method", METHODS)
def test_equals_numpy_and_ignores_row_order(run, method):
    values = np.random.default_rng(0).lognormal(size=(203, 3)) * [1, 1e6, 1e-6]
    scaled = run(table(values), "scale", method=method)
    np.testing.assert_allclose(scaled.to_numpy(), by_numpy(values, method), rtol=1e-13, atol=1e-14)
    other, restore = shuffled(table(values))
    assert_frame_equal(
        other.cluster.scale(method=method)[restore], scaled, rel_tol=1e-13, abs_tol=1e-14
    )


@pytest.mark.parametrize("ties", [False, True])
def test_robust_is_exact_over_many_blocks(ties):
    values = np.random.default_rng(1).standard_t(2, size=(150_001, 2))
    values = np.sort(values.round() if ties else values, axis=0)
    scaled = table(values).cluster.scale(method="robust")
    np.testing.assert_allclose(
        scaled.to_numpy(), by_numpy(values, "robust"), rtol=1e-13, atol=1e-15
    )


def test_robust_uses_the_standard_deviation_where_the_iqr_is_zero():
    values = np.array([0.0] * 9 + [5.0])
    assert column(*values).cluster.scale(method="robust")["x"][-1] == pytest.approx(
        5 / values.std(ddof=1)
    )


def test_missing_values(run):
    frame = pl.DataFrame(
        {"x": [2, None, 4, np.nan, 6, 100], "y": [1.0, 1, 2, 2, 3, None]}, strict=False
    )
    kept = run(frame.head(5), "scale")["x"].to_list()
    assert kept == pytest.approx([-1, None, 0, np.nan, 1], nan_ok=True)
    assert run(frame, "scale", missing="drop").rows() == [(-1, -1), (0, 0), (1, 1)]
    with pytest.raises(pk.ClusterError, match="'x' has missing values"):
        run(frame, "scale", missing="raise")


@pytest.mark.parametrize("method", METHODS)
def test_groups_scale_as_if_alone(run, method):
    rng = np.random.default_rng(2)
    frame = table(rng.normal(size=(90, 2))).with_columns(
        g=pl.Series(rng.integers(4, size=90)).replace(3, None)
    )
    scaled = run(frame, "scale", method=method, by="g")
    assert scaled["g"].equals(frame["g"])
    for (key,), part in frame.group_by("g"):
        own = scaled.filter(pl.col("g").eq_missing(key)).drop("g").to_numpy()
        np.testing.assert_allclose(own, by_numpy(part.drop("g").to_numpy(), method), atol=1e-14)
    assert_frame_equal(
        frame.with_columns(pl.col("x0", "x1").cluster.scale(method).over("g")), scaled
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_over_equals_by_for_groups_of_any_size_and_with_no_values(method, engine):
    rng = np.random.default_rng(3)
    keys = rng.permutation(np.repeat(np.arange(300), rng.integers(1, 70, 300)))
    g, x = pl.col("g"), pl.col("x")
    frame = pl.DataFrame({"x": rng.normal(size=len(keys)), "g": keys}).with_columns(
        x=pl.when(g == 5).then(np.nan).when((g != 6) & (x < 2)).then(x)
    )
    for part in (frame, frame.filter(g == 5), frame.filter(g == 6), frame.clear()):
        scaled = part.lazy().with_columns(x.cluster.scale(method).over("g")).collect(engine=engine)
        expected = frame.cluster.scale(method=method, by="g").filter(g.is_in(part["g"].to_list()))
        assert_frame_equal(scaled, expected, rel_tol=1e-13, abs_tol=1e-14)


@pytest.mark.parametrize(("n", "width"), [(700, 900), (2**20 + 9, 2)])
def test_wide_and_tall_frames_equal_numpy(n, width):
    values = np.random.default_rng(4).normal(np.arange(width), 3, size=(n, width))
    scaled = table(values).lazy().cluster.scale().collect()
    np.testing.assert_allclose(scaled.to_numpy(), by_numpy(values, "zscore"), atol=1e-9)


def test_a_row_number_is_noticed_in_any_column_of_a_long_frame():
    frame = table(np.random.default_rng(5).normal(size=(100_000, 4)))
    scaled = frame.with_columns(n=pl.int_range(pl.len())).cluster.scale()
    assert scaled["n"].to_list() == [*range(100_000)]
    assert scaled.drop("n").equals(frame.cluster.scale())


def test_weighted_quartiles_of_a_long_table_are_those_of_repeated_rows():
    rng = np.random.default_rng(6)
    values = np.column_stack([rng.normal(size=50_000), rng.poisson(2, 50_000)])
    copies = rng.integers(4, size=50_000)
    model = table(values).with_columns(w=copies).cluster.fit(k=1, scale="robust", weights="w")
    lower, median, upper = np.quantile(values.repeat(copies, axis=0), [0.25, 0.5, 0.75], axis=0)
    np.testing.assert_allclose(model._recipe.rescale.shift[0], median, rtol=1e-14)
    np.testing.assert_allclose(model._recipe.rescale.spread[0], upper - lower, rtol=1e-14)


def test_types(run):
    frame = pl.DataFrame(
        {
            "small": pl.Series([2, 4, 6], dtype=pl.Float32),
            "day": [date(2020, 1, d) for d in (1, 2, 3)],
            "vector": pl.Series([[2, 0], [4, 1], [6, 2]], dtype=pl.Array(pl.Int8, 2)),
            "flag": [True, False, True],
            "word": ["a", "b", "a"],
        }
    )
    scaled = run(frame, "scale", pl.all())
    assert scaled.dtypes[:3] == [pl.Float32, pl.Float64, pl.Array(pl.Float64, 2)]
    assert scaled.row(0) == (-1, -1, [-1, -1], True, "a")


@pytest.mark.parametrize(
    "dtype", [pl.Int8, pl.UInt64, pl.Int128, pl.Decimal(9, 2), pl.Float16, pl.Float32]
)
def test_the_expression_takes_every_number(dtype):
    frame = column(2, 4, None, 7).cast(dtype)
    assert_frame_equal(
        frame.select(pl.col("x").cluster.scale()),
        frame.cluster.scale(),
        check_dtypes=dtype != pl.Float16,
    )


def test_odd_names(run):
    frame = pl.DataFrame({name: [i, i + 2, i + 4] for i, name in enumerate(["a", *ODD_NAMES])})
    assert run(frame, "scale").to_dict(as_series=False) == {n: [-1, 0, 1] for n in frame.columns}
    assert run(frame, "scale", "*", "^a$").row(0) == (0, -1, -1, 3, 4, 5, 6)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (column(1.0, np.inf), "'x' holds inf"),
        (column(1.0, -np.inf), "'x' holds -inf"),
        (column(None, None, dtype=pl.Float64), "'x' is all null"),
        (column(dtype=pl.Float64), "no rows"),
        (column("a"), "no numeric column"),
    ],
)
@pytest.mark.parametrize("method", METHODS)
def test_bad_input(run, frame, message, method):
    with pytest.raises(pk.ClusterError, match=message):
        run(frame, "scale", method=method)


@pytest.mark.parametrize("method", [*METHODS, "log", "auto"])
@pytest.mark.parametrize("offset", [0, 1e3])
def test_the_verb_scales_as_a_fit_does(method, offset):
    frame = table(np.random.default_rng(0).standard_t(5, (500, 2)) * [1, 40] + offset)
    frame = frame.with_columns(x1=pl.when(pl.col("x0") < offset + 1).then("x1"))
    options = {"k": 1, "outliers": "keep", "distance": True}
    scaled = frame.cluster.scale(method=method).cluster.kmeans(scale="none", **options)
    fitted = frame.cluster.kmeans(scale=method, **options)
    np.testing.assert_allclose(scaled["cluster_distance"], fitted["cluster_distance"], rtol=1e-9)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Datetime("ns")])
def test_whole_numbers_beyond_a_floats_digits_keep_their_differences(dtype):
    frame = column(2**60, 2**60 + 1, None, 2**60 + 2).cast(dtype)
    assert frame.cluster.scale("x")["x"].to_list() == pytest.approx([-1, 0, None, 1])


def test_a_group_that_hardly_varies_is_refused():
    frame = column(0.0, 1e-200, 1.0, 2.0).with_columns(g=pl.Series([0, 0, 1, 1]))
    with pytest.raises(pk.ClusterError, match="'x' varies by only 1e-200"):
        frame.cluster.scale(by="g")


def test_dropping_every_row_is_refused(run):
    with pytest.raises(pk.ClusterError, match="No row is complete"):
        run(pl.DataFrame({"x": [1.0, None], "y": [None, 2.0]}), "scale", missing="drop")


@pytest.mark.parametrize(("value", "message"), [(np.inf, "holds inf"), (1e-200, "varies by only")])
def test_the_expression_refuses_what_the_verb_does(value, message):
    with pytest.raises(pk.ClusterError, match=f"'x' {message}"):
        column(0.0, value).select(pl.col("x").cluster.scale())


def test_a_key_is_never_replaced():
    with pytest.raises(pk.ClusterError, match="would replace 'g'"):
        pl.LazyFrame({"x": [1, 2], "g": [5, 5]}).cluster.scale("x", "g", by="g")
