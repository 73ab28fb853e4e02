"""## Scoring, streaming and Dask

The Parquet files hold Float64 blobs, in parts of 1M rows with Polars' default compression. A bare
scan reads the same batches and does nothing with them. Memory is the peak of a fresh process.
The query of Polars alone adds a column from a comparison where `predict` adds the cluster.
Dask has two workers of one thread each, and both contenders start from the files.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_kmeans as pk
from benchmarks.data import blobs, frame_of
from benchmarks.harness import (
    Row,
    agree,
    duration,
    extra_memory,
    in_new_process,
    memory,
    once,
    race,
    versus,
)

K, WIDTH, PART = 10, 8, 10**6
GIB = 2**30


def _files(folder: str, millions: int) -> list[str]:
    return [f"{folder}/{part:03}.parquet" for part in range(millions)]


def _wcss(files: list[str], centers: np.ndarray) -> float:
    from sklearn.metrics import pairwise_distances_argmin_min

    parts = (
        pairwise_distances_argmin_min(pl.read_parquet(file).to_numpy(), centers)[1]
        for file in files
    )
    return sum(float(distances @ distances) for distances in parts)


def fit_memory(dtype: str) -> float:
    frame = pl.concat(
        [frame_of(blobs(PART, WIDTH, K, part=i).astype(dtype)) for i in range(10)], rechunk=False
    )
    pk.Cluster(frame.head(300_000)).kmeans(k=K, scale="zscore")
    return (
        extra_memory(partial(pk.Cluster(frame).kmeans, k=K, scale="zscore"))
        / frame.estimated_size()
    )


def stream_fit(folder: str, millions: int) -> dict[str, float]:
    query, scans = pl.scan_parquet(_files(folder, millions)), []
    pk.Cluster(query.head(300_000)).fit(k=K, scale="zscore", streaming=True)
    batches = pl.LazyFrame.collect_batches
    pl.LazyFrame.collect_batches = lambda *args, **options: (
        scans.append(options) or batches(*args, **options)
    )
    fit = partial(pk.Cluster(query).fit, k=K, scale="none", streaming=True)
    model, peak, made = fit(), memory("VmHWM"), [*scans]
    model.save(f"{folder}/model.json")

    def bare() -> list[int]:
        return [sum(map(len, batches(query, **options))) for options in made]

    times = {name: timed.seconds for name, timed in race({"fit": fit, "bare": bare}, 2, 99).items()}
    return {**times, "peak": peak, "scans": len(made), "wcss": model.wcss}


def stream_predict(folder: str, millions: int, plain: bool = False) -> dict[str, float]:
    query = pl.scan_parquet(_files(folder, millions))
    if plain:
        query = query.with_columns(cluster=(pl.col("x0") > 0).cast(pl.Int32))
    else:
        query = pk.Cluster(query).predict(pk.KMeansModel.load(f"{folder}/model.json"))
    query.sink_parquet(f"{folder}/out")
    Path(folder, "out").unlink()
    return {"peak": memory("VmHWM")}


def whole_fit(folder: str, millions: int) -> float:
    return pk.Cluster(pl.read_parquet(_files(folder, millions))).fit(k=K, scale="none").wcss


def _predict() -> Iterator[Row]:
    from sklearn.cluster import KMeans

    values = blobs(10 * PART, WIDTH, K)
    frame, peer = frame_of(values), KMeans(K, random_state=0).fit(values[:50_000])
    model = pk.Cluster(frame.head(50_000)).fit(
        init=frame_of(peer.cluster_centers_), algorithm="lloyd", scale="none"
    )
    peer.cluster_centers_ = model.centers.drop("cluster").to_numpy(order="c")
    times = race(
        {
            "ours": lambda: pk.Cluster(frame).predict(model)["cluster"],
            "scikit-learn": partial(peer.predict, values),
        }
    )
    agree(
        (times["ours"].result.to_numpy() == times["scikit-learn"].result).mean() > 0.999999,
        "predict",
    )
    yield versus("`predict`, 10M×8, k=10", times, 3)
    one = np.median(
        [once(partial(pk.Cluster(frame.head(1)).predict, model)).seconds for _ in range(500)]
    )
    yield Row("`predict`, one row (median)", duration(one), "", "", "under 1 ms", one < 1e-3)


def _peak(name: str, small: dict[str, float], large: dict[str, float]) -> Row:
    ratio, peak = large["peak"] / small["peak"], large["peak"] / GIB
    job, met = f"Peak of a streaming {name}, 100M×8", peak < 1 and ratio <= 1.2
    return Row(job, f"{peak:.2f} GiB", "", f"{ratio:.2f}× that at 10M", "1 GiB, 1.2×", met)


def _streaming(folder: str) -> Iterator[Row]:
    fits, predictions = (
        [in_new_process(job, folder, n) for n in (10, 100)] for job in (stream_fit, stream_predict)
    )
    yield _peak("fit", *fits)
    yield _peak("predict", *predictions)
    plain = _peak(
        "query of Polars alone",
        *(in_new_process(stream_predict, folder, n, True) for n in (10, 100)),
    )
    yield plain._replace(ours="", peer=plain.ours, target="", met=None)
    fitted = fits[1]
    ratio = fitted["fit"] / fitted["bare"]
    bare = f"{duration(fitted['bare'])} ({fitted['scans']} bare scans)"
    yield Row(
        "Streaming fit, 100M×8",
        duration(fitted["fit"]),
        bare,
        f"{ratio:.2f}× the time",
        "5 scans, 1.5×",
        ratio <= 1.5 and fitted["scans"] <= 5,
    )
    excess = fitted["wcss"] / in_new_process(whole_fit, folder, 100) - 1
    yield Row(
        "Its WCSS against the fit in memory", "", "", f"{excess:+.4%}", "0.1%", excess <= 1e-3
    )
    yield _against_mini_batches(_files(folder, 100), fitted["wcss"])


def _against_mini_batches(files: list[str], wcss: float) -> Row:
    """The peer streams too: one pass of `partial_fit`, 10,000 rows at a time."""
    from sklearn.cluster import MiniBatchKMeans

    peer = MiniBatchKMeans(K, random_state=0)
    for file in files:
        for batch in np.split(pl.read_parquet(file).to_numpy(order="c"), 100):
            peer.partial_fit(batch)
    excess = wcss / _wcss(files, peer.cluster_centers_) - 1
    return Row("Its WCSS against MiniBatchKMeans", "", "", f"{excess:+.3%}", "lower", excess < 0)


def _dask(folder: str) -> Row:
    import dask.dataframe
    from dask_ml.cluster import KMeans
    from distributed import Client, LocalCluster

    def by_dask_ml() -> np.ndarray:
        values = dask.dataframe.read_parquet(files).to_dask_array(lengths=[PART] * 20).persist()
        return KMeans(K, random_state=0).fit(values).cluster_centers_

    files = _files(folder, 20)
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, env={"POLARS_MAX_THREADS": "1"}, **local
        ) as cluster,
        Client(cluster) as client,
    ):
        ours = partial(
            pk.fit_distributed, f"{folder}/0[01]?.parquet", k=K, client=client, scale="none"
        )
        times = race({"ours": ours, "dask-ml": by_dask_ml}, rounds=2, budget=60)
    excess = times["ours"].result.wcss / _wcss(files, times["dask-ml"].result) - 1
    return versus("Dask, 20M×8, k=10", times, 3, f"WCSS {excess:+.3%}", excess <= 0)


def run(_: Path | None) -> Iterator[Row]:
    for dtype in ("float64", "float32"):
        ratio = in_new_process(fit_memory, dtype)
        yield Row(
            f"Extra memory of `kmeans`, 10M×8, {dtype}",
            "",
            "",
            f"{ratio:.2f}× the features",
            "1.5×",
            ratio <= 1.5,
        )
    yield from _predict()
    with tempfile.TemporaryDirectory() as folder:
        for part, file in enumerate(_files(folder, 100)):
            frame_of(blobs(PART, WIDTH, K, part=part)).write_parquet(file)
        yield from _streaming(folder)
        yield _dask(folder)
