"""## Very large tables

The Parquet files hold Float64 blobs, in parts of 1M rows. A bare scan reads the same batches and
does nothing with them. Memory is the peak of a fresh process. The query of Polars alone adds a
column from a comparison where `predict` adds the cluster. The embeddings are four noisy copies of a
real matrix, and one iteration of faiss takes at least as long as its flat search.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import polars_kmeans as pk
from benchmarks.data import AS_GIVEN, blobs, embedding, frame_of
from benchmarks.harness import (
    Row,
    agree,
    duration,
    extra_memory,
    in_new_process,
    memory,
    once,
    race,
    ratio,
    versus,
)

K, WIDTH = 10, 8
GIB = 2**30


def fit_memory(dtype: str) -> float:
    parts = [frame_of(blobs(10**6, WIDTH, K, part=i).astype(dtype)) for i in range(10)]
    frame = pl.concat(parts, rechunk=False)
    pk.Cluster(frame.head(300_000)).kmeans(k=K, scale="zscore")
    extra = extra_memory(partial(pk.Cluster(frame).kmeans, k=K, scale="zscore"))
    return extra / frame.estimated_size()


def stream_fit(files: list[str], model_file: str) -> dict[str, float]:
    query, batches = pl.scan_parquet(files), pl.LazyFrame.collect_batches
    pk.Cluster(query.head(300_000)).fit(k=K, scale="zscore", streaming=True)
    fit = partial(pk.Cluster(query).fit, k=K, scale="none", streaming=True)
    with patch.object(pl.LazyFrame, "collect_batches", autospec=True, side_effect=batches) as scans:
        model = fit()
    peak = memory("VmHWM")
    model.save(model_file)

    def bare() -> list[int]:
        return [sum(map(len, batches(query, **scan.kwargs))) for scan in scans.call_args_list]

    times = race({"fit": fit, "bare": bare}, rounds=2, budget=10)
    seconds = {name: timed.seconds for name, timed in times.items()}
    return {**seconds, "peak": peak, "scans": scans.call_count, "wcss": model.wcss}


def stream_predict(files: list[str], model_file: str | None) -> int:
    query = pl.scan_parquet(files)
    if model_file:
        query = pk.Cluster(query).predict(pk.KMeansModel.load(model_file))
    else:
        query = query.with_columns(cluster=(pl.col("x0") > 0).cast(pl.Int32))
    with tempfile.TemporaryDirectory() as folder:
        query.sink_parquet(f"{folder}/out")
    return memory("VmHWM")


def whole_fit(files: list[str]) -> float:
    return pk.Cluster(pl.read_parquet(files)).fit(k=K, scale="none").wcss


def _peak(name: str, tenth: float, whole: float) -> Row:
    result = f"{ratio(whole / tenth)} that at 10M"
    return Row(f"Peak of a streaming {name}, 100M×8", f"{whole / GIB:.2f} GiB", "", result)


def _streaming(files: list[str], model_file: str) -> Iterator[Row]:
    sizes = files[:10], files
    tenth, whole = (in_new_process(stream_fit, some, model_file) for some in sizes)
    yield _peak("fit", tenth["peak"], whole["peak"])
    for name, model in [("predict", model_file), ("query of Polars alone", None)]:
        yield _peak(name, *(in_new_process(stream_predict, some, model) for some in sizes))
    yield Row(
        "Streaming fit, 100M×8",
        duration(whole["fit"]),
        f"{duration(whole['bare'])} ({whole['scans']} bare scans)",
        f"{ratio(whole['fit'] / whole['bare'])} the time",
    )
    excess = whole["wcss"] / in_new_process(whole_fit, files) - 1
    yield Row("Its WCSS against the fit in memory", f"{excess:+.4%}")


def _embeddings(k: int = 4096) -> Iterator[Row]:
    import faiss

    values = np.tile(embedding(None, "multilingual")[:250_000], (4, 1))
    noise = 0.3 * values[:9999].std()
    values += noise * np.random.default_rng(0).standard_normal(values.shape, np.float32)
    verbs, fits = pk.Cluster(pl.DataFrame({"embedding": values})), []
    extra = extra_memory(lambda: fits.append(once(partial(verbs.fit, k=k, **AS_GIVEN))))
    seconds, model = fits[0]
    job = f"Embeddings, 1M×384, k={k}"
    yield Row(job, duration(seconds), "", f"{ratio(extra / values.nbytes)} the features' memory")

    index = faiss.IndexFlatL2(values.shape[1])
    index.add(model.centers["embedding"].to_numpy())
    ours = once(lambda: verbs.predict(model)["cluster"].to_numpy())
    flat = once(lambda: index.search(values, 1)[1].ravel())
    agree((ours.result == flat.result).mean() > 0.999, job)
    yield versus("Its `predict`", {"ours": ours, "faiss's flat search": flat})


def run(folder: Path | None) -> Iterator[Row]:
    # The processes that measure memory import this file, and must not load the peers.
    from benchmarks import contenders

    for dtype in ("float64", "float32"):
        share = in_new_process(fit_memory, dtype)
        yield Row(f"Extra memory of `kmeans`, 10M×8, {dtype}", f"{ratio(share)} the features")
    yield from _embeddings()
    with tempfile.TemporaryDirectory() as scratch:
        files = contenders.write_parts(scratch, 100, WIDTH, K)
        yield from _streaming(files, f"{scratch}/model.json")
        with contenders.on_dask(files[:20], K) as contest:
            yield contest.row(has_target=False)
