"""The same fits in memory, streaming and on Dask."""

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from samples import BILL, blobs, column, messy, table

import polars_kmeans as pk


def counting(frame, scans):
    def batches(columns, predicate, n_rows, batch_size):
        scans.append(columns)
        yield from frame.select(columns or frame.columns).iter_slices(50_000)

    return register_io_source(batches, schema=frame.schema)


def test_penguins(fit, penguins):
    model = fit(penguins, BILL, k=3, scale="zscore")
    assert model.clusters["size"].to_list() == [153, 125, 64]
    assert (model.wcss, model.n_missing) == pytest.approx((186.374698, 2))


@pytest.mark.parametrize(
    ("n", "options"),
    [
        (500, {"scale": "robust"}),
        (500, {"scale": "minmax", "metric": "cosine"}),
        (9000, {"scale": "zscore", "algorithm": "lloyd"}),
        (260_000, {"scale": "zscore"}),
    ],
)
def test_the_same_labels_everywhere(fit, n, options):
    frame, arguments = messy(n), {"k": 5, "weights": "w", "tol": 0, **options}
    expected = frame.cluster.fit("^x.$", "kind", **arguments)
    model = fit(frame.sort("x1"), "^x.$", "kind", **arguments)
    assert frame.cluster.predict(model).equals(frame.cluster.predict(expected))
    assert (model.wcss, model.n_rows) == pytest.approx((expected.wcss, expected.n_rows), rel=1e-12)
    np.testing.assert_array_equal(model._recipe.rescale.spread, expected._recipe.rescale.spread)


def test_empty_clusters_are_refilled(fit):
    model = fit(column(0, 1, 10, 11, 50), init=column(5, 1000, 2000), algorithm="lloyd")
    assert model.centers["x"].to_list() == [0.5, 50, 10.5]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (column(1.0, 2.0, np.inf), "holds inf"),
        (column(dtype=pl.Float64), "no rows"),
        (column(1, 1, 1), "only 1 distinct"),
        (column(1, 2, 3).with_columns(price=pl.lit("$1")), "numbers as text"),
    ],
)
def test_errors(fit, frame, message):
    with pytest.raises(pk.ClusterError, match=message):
        fit(frame, k=2)


@pytest.mark.parametrize(
    ("outliers", "text", "n_scans"), [("keep", {}, 5), ("auto", {}, 6), ("auto", {"note": "a"}, 7)]
)
def test_streaming_takes_few_scans_and_is_as_good(outliers, text, n_scans):
    frame, scans = table(blobs(400_000, 4, 8, apart=1)), []
    source = counting(frame.with_columns(pl.lit(v).alias(n) for n, v in text.items()), scans)
    model = source.cluster.fit(k=8, scale="zscore", outliers=outliers, streaming=True)
    assert len(scans) == n_scans
    assert model.wcss == pytest.approx(frame.cluster.fit(k=8, scale="zscore").wcss, rel=1e-3)


def test_streaming_choose_k_shares_its_scans():
    frame, scans = table(blobs(300_000, 2, 3, apart=20, seed=4)), []
    choice = counting(frame, scans).cluster.choose_k(
        k_max=5, n_refs=10, scale="none", streaming=True
    )
    assert choice.k == 3
    assert len(scans) <= 7


@pytest.mark.parametrize(
    "change",
    [
        lambda frame, n: frame[n:],
        lambda frame, n: frame.with_columns(frame["x0"].clone().scatter(5, frame[5, 0] + n)),
        lambda frame, n: frame.with_columns(pl.col("x0").shuffle(n)),
    ],
)
@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_changing_source_is_an_error(change, offset):
    frame, scans = table(blobs(5000, 2, 3) + offset), []
    source = counting(frame, scans).map_batches(lambda batch: change(batch, len(scans)))
    with pytest.raises(pk.ClusterError, match="changed between passes"):
        source.cluster.fit(k=3, scale="none", streaming=True)


@pytest.mark.parametrize(("first", "later"), [("abc", "abd"), ("abc", "abb"), ("abb", "abc")])
def test_levels_that_change_after_their_own_pass_are_an_error(first, later):
    frame, scans = table(blobs(3000, 2, 3)), []

    def with_levels(batch):
        return batch.with_columns(kind=pl.Series([*(first if len(scans) == 1 else later)] * 1000))

    source = counting(frame, scans).map_batches(
        with_levels, schema={**frame.schema, "kind": pl.String}, projection_pushdown=False
    )
    with pytest.raises(pk.ClusterError, match="changed between passes: the level"):
        source.cluster.fit("x0", "kind", k=3, streaming=True)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_order_and_rounding_are_no_change(offset):
    frame, scans = table(blobs(5000, 2, 3) + offset), []
    source = counting(frame, scans).map_batches(
        lambda batch: (
            batch.sample(fraction=1, shuffle=True, seed=len(scans)) * (1 + 2e-16 * len(scans))
        )
    )
    options = {"k": 3, "scale": "none", "algorithm": "lloyd", "n_init": 1, "tol": 1e-5}
    model, expected = source.cluster.fit(streaming=True, **options), frame.cluster.fit(**options)
    assert (model.wcss, model.n_iter) == pytest.approx((expected.wcss, expected.n_iter))


def test_hartigan_needs_memory():
    with pytest.raises(pk.ClusterError, match="in memory"):
        column(1, 2).lazy().cluster.fit(k=2, algorithm="hartigan", streaming=True)
