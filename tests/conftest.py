"""Fixtures that run one test on every execution path."""

import polars as pl
import pytest

import polars_kmeans as pk
from polars_kmeans._data import blocks


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "MOST_VALUES", 1)
    monkeypatch.setattr(blocks, "FEWEST_ROWS", 5)


@pytest.fixture(params=["eager", "tiny blocks", "in-memory", "streaming"])
def run(request):
    """`run(frame, verb, ...)` gives the verb's frame, eagerly or on one of Polars' engines."""
    if request.param == "tiny blocks":
        request.getfixturevalue("tiny_blocks")

    def call(frame, verb, *columns, **options):
        if request.param in ("eager", "tiny blocks"):
            return getattr(frame.cluster, verb)(*columns, **options)
        query = getattr(frame.lazy().cluster, verb)(*columns, **options)
        result = query.collect(engine=request.param)
        assert result.schema == query.collect_schema()
        return result

    return call


def start_cluster():
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        env={"POLARS_MAX_THREADS": "1"},
    )


@pytest.fixture(scope="session")
def client():
    from distributed import Client

    with start_cluster() as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.fixture(params=["memory", "streaming", "dask"])
def fit(request, monkeypatch):
    """`fit(frame, ...)` gives a model, with the rows in one of the three places they can live."""

    def call(frame, *columns, **options):
        if request.param == "memory":
            return frame.cluster.fit(*columns, **options)
        third = frame.height // 3
        parts = [frame.clear(), frame[:third], frame.clear(), frame[third:]]
        lazy = [part.lazy() for part in parts]
        if request.param == "dask":
            client = request.getfixturevalue("client")
            return pk.fit_distributed(lazy, *columns, client=client, **options)
        with monkeypatch.context() as patch:
            patch.setattr(blocks, "MOST_VALUES", 1)
            patch.setattr(blocks, "FEWEST_ROWS", frame.height // 7 + 1)
            return pl.concat(lazy).cluster.fit(*columns, streaming=True, **options)

    return call
