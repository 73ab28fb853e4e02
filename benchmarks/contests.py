"""## The contests

The jobs that a user waits for. We go from a frame to labels, and the peers get a ready array. Only
"the bare call" and `k="auto"` prepare the columns, against z-scores in scikit-learn; elsewhere all
solve one problem, and the WCSS of our labels is given against the best peer's. A target is met only
if that is no higher, beyond rounding. scikit-learn has ten starts below 100,000 rows, and one from
there on. A contender is not repeated once it has run for a second. `benchmarks/contenders.py` has
each call.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import contenders
from benchmarks.data import (
    BILL,
    Array,
    blobs,
    dirty,
    embedding,
    penguins,
    published,
    uniform,
    zscored,
)
from benchmarks.harness import Contest, Row


def _lloyd(folder: Path | None) -> Iterator[Contest]:
    for n, d, k, dtype in [
        (10**6, 2, 8, np.float64),
        (10**5, 2, 100, np.float32),
        (10**6, 8, 10, np.float64),
        (200_000, 32, 50, np.float32),
        (20_000, 300, 20, np.float64),
        (50_000, 384, 256, np.float32),
    ]:
        yield contenders.lloyd("blobs", blobs(n, d, k).astype(dtype), k)
    if folder:
        yield contenders.lloyd("letter", published(folder, "letter")[0], 26)


def _real_tables(folder: Path) -> Iterator[Array]:
    """Those with at least 200 complete rows, as they come and z-scored."""
    for path in sorted(folder.glob("labelled/*.parquet")):
        values = pl.read_parquet(path).drop("label").cast(float).drop_nulls().to_numpy(order="c")
        if len(values) >= 200:
            yield values
            yield zscored(values[:, values.std(axis=0) > 0])


def _fits(folder: Path | None) -> Iterator[Contest]:
    if folder:
        cases = [(values, k, 0) for values in _real_tables(folder) for k in (2, 3, 6, 15, 40)]
        yield contenders.fits(f"{len(cases)} fits of small real tables, k=2 to 40", cases)
        listed = pl.read_csv(folder / "best_known.csv").select("dataset", "k")
        cases = [(published(folder, name)[0], k, 0) for name, k in listed.rows()]
        yield contenders.fits(f"{len(cases)} published cases, ten starts", cases, n_init=10)
    yield contenders.search("blobs", blobs(300, 1000, 5, seed=7), 5)
    for n in (10**5, 10**6):
        yield contenders.search("blobs", blobs(n, 8, 10), 10)
        yield contenders.search("noise", uniform(n, 8), 10)
    yield contenders.bare_call("blobs", blobs(3000, 6, 7, seed=3), 7)
    yield contenders.bare_call("blobs", blobs(10**6, 8, 8) * 10.0 ** (np.arange(8) % 3), 8)
    yield contenders.bare_call("skew, gaps, codes and a typo", dirty(10**6, 8, 8), 8)
    yield contenders.estimator(blobs(400_000, 6, 7, seed=3), 7)
    yield contenders.size_limits("blobs", blobs(20_000, 2, 10), 10, slack=0)


def _choosing_k(folder: Path | None) -> Iterator[Contest]:
    bills = zscored(penguins().select(BILL).drop_nulls().to_numpy())
    yield contenders.choosing_k("penguins", bills)
    yield contenders.choosing_k("blobs", blobs(10**6, 8, 6))
    yield contenders.automatic_k(blobs(400_000, 6, 7, seed=3))
    yield contenders.silhouettes(blobs(20_000, 16, 8), 8)


def _scoring(folder: Path | None) -> Iterator[Contest]:
    yield contenders.scoring(blobs(10**7, 8, 10), 10)
    yield contenders.scoring(blobs(200_000, 200, 30), 30)
    yield contenders.scoring(blobs(5000, 8, 10), 10, n_rows=1, n_calls=500)
    yield contenders.scaling(blobs(5 * 10**6, 4, 3))


def _groups(folder: Path | None) -> Iterator[Contest]:
    yield contenders.small_groups(blobs, 150, 6, 4, prepared=True)
    yield contenders.small_groups(blobs, 200, 3, 3)
    yield contenders.large_groups(blobs(400_000, 6, 7, seed=3), 8, 4)


def _embeddings(folder: Path | None) -> Iterator[Contest]:
    for name, k, metric in [
        ("sentences", 20, "euclidean"),
        ("sentences", 20, "cosine"),
        ("sentences", 200, "cosine"),
        ("sentences", 1000, "euclidean"),
        ("bert", 50, "cosine"),
        ("gpt2", 256, "euclidean"),
        ("multilingual", 100, "cosine"),
    ]:
        if folder or name != "sentences":
            yield contenders.embeddings(name, embedding(folder, name), k, metric)


def _many_rows(folder: Path | None) -> Iterator[Contest]:
    yield contenders.search("blobs", blobs(10**7, 4, 20), 20, n_seeds=1)
    with tempfile.TemporaryDirectory() as scratch:
        files = contenders.write_parts(scratch, millions=10, width=8, k=10)
        yield contenders.streaming(files, 10)
        with contenders.on_dask(files[:2], 10) as contest:
            yield contest


def contests(folder: Path | None) -> Iterator[Contest]:
    for family in (_lloyd, _fits, _choosing_k, _scoring, _groups, _embeddings, _many_rows):
        yield from family(folder)


def run(folder: Path | None) -> Iterator[Row]:
    for contest in contests(folder):
        yield contest.row()
