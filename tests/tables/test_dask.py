"""Whatever Dask does with the blocks, the model is the one that memory gives."""

import os
import pickle
import signal
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from clusters import connected
from distributed import Nanny
from samples import blobs, centers_of, labels_of, messy, table

import polars_kmeans as pk
from polars_kmeans._tables import dask as workers

FRAME = table(blobs(40_003, 6, 9, apart=0.5) * [1, 10, 100, 1, 1, 1] + 50)
FRAME = FRAME.with_columns(FRAME["x0"].clone().scatter([7, 20_000, 40_002], None))
OPTIONS = {"init": FRAME[10:19], "algorithm": "lloyd", "scale": "zscore", "tol": 1e-4}
PARTS = [part.lazy() for part in FRAME.iter_slices(10_001)]


def assert_undisturbed(model):
    expected = FRAME.cluster.fit(**OPTIONS)
    np.testing.assert_allclose(centers_of(model), centers_of(expected), rtol=1e-11)
    assert model.wcss == pytest.approx(expected.wcss, rel=1e-11)
    assert (model.n_rows, model.n_missing) == (expected.n_rows, expected.n_missing)


@contextmanager
def disturbed(monkeypatch, when, disturb):
    """Call `disturb(futures)` just before each of the passes with these numbers."""
    fold, passes = workers._OnWorkers.fold, []

    def disturb_and_fold(self, step, merge):
        passes.append(step)
        if len(passes) in when:
            disturb(self.held)
        return fold(self, step, merge)

    monkeypatch.setattr(workers._OnWorkers, "fold", disturb_and_fold)
    yield
    assert len(passes) > max(when)


READINGS = count(1)


def next_reading():
    """A count that the copies of a query share."""
    return next(READINGS)


class Strict:
    """A client that runs tasks here and now, on inputs that they must leave as they were."""

    def __init__(self, read_again=False):
        self.read_again = read_again

    def nthreads(self):
        return {"here": 2}

    def submit(self, task, *futures, pure):
        def run():
            inputs = [future() for future in futures]
            before = pickle.dumps(inputs)
            result = task(*inputs)
            assert pickle.dumps(inputs) == before
            return pickle.loads(pickle.dumps(result))

        return run if self.read_again else (lambda result=run(): result)  # noqa: B008

    def map(self, task, futures, pure):
        return [self.submit(task, future, pure=pure) for future in futures]

    def gather(self, futures):
        return [future() for future in futures]


@pytest.mark.parametrize(
    "options", [{}, {"scale": "robust", "metric": "cosine"}, {"algorithm": "lloyd", "n_init": 2}]
)
def test_no_task_changes_its_inputs(options):
    frame, options = messy(9000), {"k": 4, "weights": "w", "scale": "zscore", "tol": 0, **options}
    parts = [part.lazy() for part in frame.iter_slices(5000)]
    model = pk.fit_distributed(parts, "^x.$", "kind", client=Strict(), **options)
    assert model.wcss == pytest.approx(frame.cluster.fit("^x.$", "kind", **options).wcss)


@pytest.mark.parametrize(
    "change",
    [
        lambda frame, n: frame[n:],
        lambda frame, n: frame.with_columns(pl.col("x1") + n),
        lambda frame, n: frame.with_columns(pl.col("x1").shuffle(n)),
        lambda frame, n: frame.with_columns(pl.col("kind").replace("a", f"new {n}")),
    ],
)
def test_a_partition_that_gives_other_rows_is_an_error(change):
    frame = messy(2000).with_columns(pl.col("x1") + 1e9)
    changing = frame.lazy().map_batches(lambda rows: change(rows, next_reading()))
    with pytest.raises(pk.ClusterError, match="changed between passes"):
        pk.fit_distributed([changing], "^x.$", "kind", k=3, scale="none", client=Strict(True))


def test_a_partition_may_give_its_rows_in_another_order():
    parts = [part.select(row=pl.struct(pl.all()).shuffle()).unnest("row") for part in PARTS]
    assert_undisturbed(pk.fit_distributed(parts, client=Strict(read_again=True), **OPTIONS))


def test_a_worker_that_spills_everything():
    def n_spilled(dask_worker):
        return dask_worker.data.cumulative_metrics["disk-write", "count"]

    settings = {"target": 1e-6, "pause": False, "terminate": False}
    with connected(n_workers=1, threads_per_worker=2, memory=settings) as client:
        assert_undisturbed(pk.fit_distributed(PARTS, client=client, **OPTIONS))
        assert sum(client.run(n_spilled).values()) >= 2 * len(PARTS)


def test_a_retired_worker_and_then_a_killed_one(monkeypatch):
    def retire_or_kill(futures):
        client.gather(client.map(id, futures))  # so that they exist
        holder = client.who_has(futures)[futures[0].key][0]
        if len(client.nthreads()) == 2:
            assert client.retire_workers([holder])
        else:
            os.kill(client.run(os.getpid)[holder], signal.SIGTERM)

    with connected() as client, disturbed(monkeypatch, (2, 4), retire_or_kill):
        assert_undisturbed(pk.fit_distributed(PARTS, client=client, **OPTIONS))


def test_blocks_that_move_between_vector_widths(monkeypatch):
    def lanes():
        from polars_kmeans._kernels.vector import LANES

        return LANES

    with connected(n_workers=1) as client:
        options = client.cluster.new_spec["options"]
        narrow = options | {"env": options["env"] | {"NUMBA_CPU_NAME": "generic"}}
        client.cluster.worker_spec["narrow"] = {"cls": Nanny, "options": narrow}
        client.cluster.scale(2)
        client.wait_for_workers(2)
        widths = client.run(lanes)
        if len({*widths.values()}) == 1:
            pytest.skip("this CPU has no wider vectors than the plainest one")
        addresses, send = [*widths], client.map

        def send_to_each_in_turn(task, futures, pure):
            addresses.reverse()
            return send(task, futures, pure=pure, workers=addresses[0])

        monkeypatch.setattr(client, "map", send_to_each_in_turn)
        assert_undisturbed(pk.fit_distributed(PARTS, client=client, **OPTIONS))


@pytest.fixture
def folder(tmp_path):
    """As Spark writes a table, with columns that PyArrow could not read, under an odd name."""
    (folder := tmp_path / "[1]" / "t.parquet").mkdir(parents=True)
    odd = messy(3000).with_columns(
        big=pl.lit(2**100, pl.Int128),
        pair=pl.when(pl.col("x1") > 0).then(pl.concat_arr("x1", "x2")),
    )
    for i, part in enumerate([odd[:1000], odd.clear(), odd[1000:]]):
        part.write_parquet(folder / f"part-{i}.parquet", row_group_size=300)
    (folder / "_SUCCESS").touch()
    (folder / ".part-0.parquet.crc").write_text("crc")
    return folder


def test_parquet_sources(client, folder, monkeypatch):
    frame, columns = messy(3000), ("x0", pl.col("x1").abs(), "kind")
    monkeypatch.chdir(folder.parent.parent)
    for source, rows in [
        (folder, frame),
        ("[[]1]/t.parquet/*.parquet", frame),
        (Path("[1]/t.parquet/part-2.parquet"), frame[1000:]),
    ]:
        model = pk.fit_distributed(source, *columns, k=4, scale="zscore", client=client)
        expected = rows.cluster.kmeans(*columns, k=4, scale="zscore")
        assert labels_of(rows.cluster.predict(model)) == labels_of(expected)


def test_bad_parquet_sources(client, folder):
    with pytest.raises(pk.ClusterError, match="matches no Parquet file"):
        pk.fit_distributed(folder / "absent*", k=2, client=client)
    with pytest.raises(pk.ClusterError, match="no rows"):
        pk.fit_distributed(folder / "part-1.parquet", "x0", k=2, client=client)
    with pytest.raises(pk.ClusterError, match="depends on other rows"):
        pk.fit_distributed(folder, pl.col("x1") - pl.col("x1").mean(), k=2, client=client)
    messy(9).drop("x1").write_parquet(folder / "part-3.parquet")
    with pytest.raises(pk.ClusterError, match="lacks a column"):
        pk.fit_distributed(folder, "x0", "x1", k=2, client=client)
