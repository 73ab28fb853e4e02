"""Fixtures that run one test on every execution path."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from clusters import connected
from databases import database, start_database  # noqa: F401

import polars_kmeans as pk
from polars_kmeans._data import blocks


@pytest.fixture
def beside_the_data(tmp_path, monkeypatch):
    """Work in an empty folder that has `data/`, as the docs do."""
    shutil.copytree(Path(__file__).parent.parent / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)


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


@pytest.fixture(scope="session")
def client():
    with connected() as client:
        yield client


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
