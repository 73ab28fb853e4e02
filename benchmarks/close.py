"""## The closest contests

The jobs on which a peer comes nearest, each followed by a neighbouring shape that nothing was tuned
to. Trimming has no peer, and is timed against our own plain fit.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_kmeans as pk
from benchmarks import contenders
from benchmarks.data import Array, blobs, embedding, published, uniform
from benchmarks.harness import Row, duration, race, size

MOST_PLAIN_FITS = 10


def _trimming(name: str, values: Array, k: int, share: float) -> Row:
    fit = partial(pk.Cluster(pl.DataFrame({"embedding": values})).kmeans, k=k, scale="none")
    calls = {"trimmed": partial(fit, outliers=share), "plain": partial(fit, outliers="keep")}
    trimmed, plain = (timed.seconds for timed in race(calls, budget=3).values())
    return Row(
        f"`outliers={share}`, {name}, {size(*values.shape)}, k={k}",
        duration(trimmed),
        f"{duration(plain)} (a plain fit)",
        f"{trimmed / plain:.1f} plain fits",
        f"at most {MOST_PLAIN_FITS}",
        trimmed <= MOST_PLAIN_FITS * plain,
    )


def _embeddings(folder: Path | None) -> Iterator[Row]:
    bert = embedding(None, "bert")
    sets = [("bert", bert, [12, 30, 120])]
    if folder:
        sentences = embedding(folder, "sentences")
        sets.insert(0, ("sentences", sentences, [20, 60, 200, 400]))
        yield _trimming("sentences", sentences[:20_000], 50, 0.05)
    yield _trimming("bert", bert, 30, 0.1)
    for name, values, ks in sets:
        for k in ks:
            for metric in ("euclidean", "cosine"):
                yield contenders.embeddings(name, values, k, metric).row()


def _lloyd(folder: Path | None) -> Iterator[Row]:
    contests = [
        contenders.lloyd("blobs", blobs(30_000, 12, 20), 20),
        contenders.lloyd("blobs", blobs(20_000, 300, 20), 20),
        contenders.lloyd("blobs", blobs(15_000, 200, 40).astype(np.float32), 40),
    ]
    if folder:
        contests.insert(0, contenders.lloyd("letter", published(folder, "letter")[0], 26))
    for contest in contests:
        yield contest.row()


def run(folder: Path | None) -> Iterator[Row]:
    for n, d, k in [(300, 1000, 5), (200, 5000, 4), (500, 2000, 8)]:
        yield contenders.search("blobs", blobs(n, d, k, seed=7), k).row()
    for n, d, k in [(100_000, 8, 10), (150_000, 6, 14)]:
        yield contenders.search("noise", uniform(n, d), k).row()
    yield from _lloyd(folder)
    yield from _embeddings(folder)
