"""## Size limits on embeddings, small groups, single rows and Dask

Jobs in which the work around the search can outweigh it. Each has a second shape, which the code
was not tuned to. Size limits and Dask have no peer here, and are timed against our own plain fit.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

import polars_kmeans as pk
from benchmarks import contenders
from benchmarks.data import AS_GIVEN, Array, blobs, embedding, frame_of
from benchmarks.harness import Row, duration, race, size

MOST_PLAIN_FITS = 10


def _balanced(name: str, values: Array, k: int) -> Row:
    fit = partial(pk.Cluster(pl.DataFrame({"embedding": values})).fit, k=k)
    fit(balanced=True)  # which may compile
    ours, plain = race({"balanced": partial(fit, balanced=True), "plain": fit}, budget=3).values()
    n_fits, excess = ours.seconds / plain.seconds, ours.result.wcss / plain.result.wcss - 1
    return Row(
        f"`balanced=True`, {name}, {size(*values.shape)}, k={k}",
        duration(ours.seconds),
        f"{duration(plain.seconds)} (plain)",
        f"{n_fits:.1f} plain fits; WCSS {excess:+.2%}",
        f"at most {MOST_PLAIN_FITS}",
        n_fits <= MOST_PLAIN_FITS,
    )


def _tiny_groups(n_groups: int, n_rows: int, width: int) -> Row:
    frame = frame_of(blobs(n_groups * n_rows, width, 2))
    grouped = frame.with_columns(group=pl.int_range(pl.len()) // n_rows)
    fit = partial(pk.Cluster(grouped).kmeans, k=2, by="group")
    calls = {"prepared": fit, "as given": partial(fit, **AS_GIVEN)}
    ours, plain = (timed.seconds for timed in race(calls, budget=2).values())
    job, peer = f"{n_groups:,} groups of {n_rows}×{width}", f"{duration(plain)} (no preparation)"
    result = f"{ours / plain:.1f} times as long"
    return Row(job, duration(ours), peer, result, "at most 2", ours <= 2 * plain)


def _on_dask(client: object, n_rows: int, width: int, k: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        for part in range(4):
            frame = frame_of(blobs(n_rows // 4, width, k, part=part))
            frame.write_parquet(f"{folder}/{part}.parquet")
        calls = {
            "Dask": partial(pk.fit_distributed, folder, k=k, client=client),
            "memory": lambda: pk.Cluster(pl.read_parquet(folder)).fit(k=k),
        }
        calls["Dask"]()  # which loads the kernels on the workers
        ours, in_memory = (timed.seconds for timed in race(calls).values())
    job, peer = f"Dask, {size(n_rows, width)}, k={k}", f"{duration(in_memory)} (read and fit)"
    return Row(job, duration(ours), peer, f"{ours / in_memory:.1f} times as long")


def run(folder: Path | None) -> Iterator[Row]:
    if folder:
        yield _balanced("sentences", embedding(folder, "sentences")[:20_000], 50)
    yield _balanced("bert", embedding(folder, "bert")[:12_000], 80)
    yield contenders.small_groups(blobs, 150, 6, 4, prepared=True).row()
    yield contenders.small_groups(blobs, 250, 4, 5, prepared=True).row()
    yield _tiny_groups(30_000, 2, 24)
    yield _tiny_groups(20_000, 5, 10)
    yield contenders.scoring(blobs(5000, 8, 10), 10, n_rows=1, n_calls=500).row()
    yield contenders.scoring(blobs(5000, 20, 6), 6, n_rows=1, n_calls=500).row()
    with contenders.two_workers() as client:
        yield _on_dask(client, 4 * 10**6, 8, 10)
        yield _on_dask(client, 2 * 10**6, 20, 20)
