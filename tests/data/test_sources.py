"""The same fits in memory, streaming and on Dask."""

import os
import signal

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from samples import BILL, blobs, centers_of, column, labels_of, table

import polars_kmeans as pk
from conftest import start_cluster
from polars_kmeans._data import dask as workers


def messy(n):
    rng = np.random.default_rng(n)
    frame = table(blobs(n, 3, 5, apart=1.5) * [1, 10, 100])
    frame = frame.with_columns(kind=rng.choice(["a", "b", "c"], n), w=rng.integers(0, 4, n))
    return frame.with_columns(
        pl.when(pl.Series(rng.random(n) < 0.97)).then(name) for name in ("x0", "kind", "w")
    )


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


def test_streaming_takes_five_scans_and_is_as_good():
    frame, scans = table(blobs(400_000, 4, 8, apart=1)).with_columns(note=pl.lit("a")), []
    model = counting(frame, scans).cluster.fit(k=8, scale="zscore", streaming=True)
    assert len(scans) == 5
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
        lambda frame, n: frame.with_columns(frame["x0"].clone().scatter(5, float(n))),
        lambda frame, n: frame.with_columns(pl.col("x0").shuffle(n)),
    ],
)
def test_a_changing_source_is_an_error(change):
    frame, scans = table(blobs(5000, 2, 3)), []
    source = counting(frame, scans).map_batches(lambda batch: change(batch, len(scans)))
    with pytest.raises(pk.ClusterError, match="changed between passes"):
        source.cluster.fit(k=3, scale="none", streaming=True)


def test_order_and_rounding_are_no_change():
    frame, scans = table(blobs(5000, 2, 3)), []
    source = counting(frame, scans).map_batches(
        lambda batch: (
            batch.sample(fraction=1, shuffle=True, seed=len(scans)) * (1 + 2e-16 * len(scans))
        )
    )
    options = {"k": 3, "scale": "none", "algorithm": "lloyd", "n_init": 1, "tol": 0}
    model, expected = source.cluster.fit(streaming=True, **options), frame.cluster.fit(**options)
    assert (model.wcss, model.n_iter) == pytest.approx((expected.wcss, expected.n_iter))


def test_hartigan_needs_memory():
    with pytest.raises(pk.ClusterError, match="in memory"):
        column(1, 2).lazy().cluster.fit(k=2, algorithm="hartigan", streaming=True)


def test_dask_reads_parquet(client, tmp_path):
    frame = messy(3000)
    for i, part in enumerate([frame[:1000], frame.clear(), frame[1000:]]):
        part.write_parquet(tmp_path / f"{i}.parquet", row_group_size=300)
    columns, options = ("x0", pl.col("x1").abs(), "kind"), {"k": 4, "scale": "zscore"}
    expected = labels_of(frame.cluster.kmeans(*columns, **options))
    for source in (tmp_path, str(tmp_path / "*.parquet")):
        model = pk.fit_distributed(source, *columns, client=client, **options)
        assert labels_of(frame.cluster.predict(model)) == expected
    with pytest.raises(pk.ClusterError, match="matches no Parquet file"):
        pk.fit_distributed(tmp_path / "absent*", k=2, client=client)
    with pytest.raises(pk.ClusterError, match="depends on other rows"):
        pk.fit_distributed(tmp_path, pl.col("x1") - pl.col("x1").mean(), k=2, client=client)


def test_a_killed_worker_changes_nothing(monkeypatch):
    from distributed import Client

    frame = table(blobs(40_000, 16, 9, apart=0.5))
    options = {"init": frame[:9], "algorithm": "lloyd", "scale": "zscore", "tol": 0}
    fold, passes = workers._OnWorkers.fold, []

    def fold_and_kill(self, step, merge):
        passes.append(step)
        if len(passes) == 4:
            holder = client.who_has(self.held)[self.held[0].key][0]
            os.kill(client.run(os.getpid)[holder], signal.SIGTERM)
        return fold(self, step, merge)

    monkeypatch.setattr(workers._OnWorkers, "fold", fold_and_kill)
    with start_cluster() as cluster, Client(cluster, set_as_default=False) as client:
        parts = [part.lazy() for part in frame.iter_slices(10_000)]
        model = pk.fit_distributed(parts, client=client, **options)
    assert len(passes) > 6
    np.testing.assert_allclose(
        centers_of(model), centers_of(frame.cluster.fit(**options)), atol=1e-12
    )
