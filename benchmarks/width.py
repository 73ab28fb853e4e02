"""## Other shapes

The contests of the section on every verb, on tables that are tiny, wide, long or oddly distributed.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import pairwise_distances, silhouette_samples

from benchmarks.data import Array, blobs, frame_of
from benchmarks.harness import Row, size
from benchmarks.jobs import Job, X, kmeans, predicting, scaling, scikit, verb

RAW = {"scale": "none", "outliers": "keep"}
KINDS: dict[str, Callable[[int, int, int], Array]] = {
    "blobs": partial(blobs, seed=7),
    "far-apart blobs": lambda n, d, k: (
        blobs(n, d, 1) + 30 * blobs(k, d, 1, seed=1)[np.arange(n) % k]
    ),
    "integers": lambda n, d, k: (10 * blobs(n, d, k)).astype(np.int32),
    "heavy tails": lambda n, d, k: np.random.default_rng(0).standard_t(1.5, (n, d)),
    "sorted": lambda n, d, k: np.sort(blobs(n, d, k), axis=0),
    "duplicates": lambda n, d, k: blobs(500, d, k)[np.random.default_rng(0).zipf(1.3, n) % 500],
}
SHAPES = [
    ("blobs", 50, 3, 2),
    ("blobs", 700, 1, 4),
    ("blobs", 300, 1000, 5),
    ("blobs", 5000, 12, 6),
    ("blobs", 60_000, 6, 1),
    ("blobs", 20_000, 3, 1000),
    ("blobs", 20_000, 1000, 20),
    ("blobs", 120_000, 4, 3),
    ("far-apart blobs", 150_000, 10, 8),
    ("far-apart blobs", 200_000, 100, 40),
    ("blobs", 300_000, 2, 1000),
    ("blobs", 2_000_000, 1, 5),
    ("blobs", 2_000_000, 6, 1),
    ("integers", 500_000, 5, 12),
    ("heavy tails", 500_000, 5, 12),
    ("sorted", 500_000, 5, 12),
    ("duplicates", 3_000_000, 5, 12),
    ("blobs", 20_000_000, 3, 6),
]


def _fits() -> Iterator[Row]:
    for kind, n, d, k in SHAPES:
        frame = frame_of(KINDS[kind](n, d, k))
        job = Job(kind, kmeans(frame, k=k, **RAW), lambda f=frame, k=k: scikit(f.to_numpy(), k))
        yield job.contest(f"{size(n, d)}, k={k}, ")


def _row_by_row() -> Iterator[Row]:
    for n, d in ((50, 3), (2000, 1000), (5 * 10**6, 4)):
        yield from (job.contest(f"{size(n, d)}, ") for job in scaling(frame_of(blobs(n, d, 3))))
    for n, d, k in ((1000, 5, 4), (10**6, 2, 100), (200_000, 200, 30)):
        for job in predicting(frame_of(blobs(n, d, k)), k):
            yield job.contest(f"{size(n, d)}, k={k}, ")


def _pairs() -> Iterator[Row]:
    for n, d, k in ((200, 4, 3), (8000, 40, 300)):
        frame = frame_of(blobs(n, d, k)).with_columns(cluster=pl.int_range(pl.len()) % k)
        values, labels = frame.select(X).to_numpy(), frame["cluster"].to_numpy()
        for name, peer in (
            ("silhouette", partial(silhouette_samples, values, labels)),
            ("distances", partial(_long_distances, values)),
        ):
            job = Job(f"`{name}`", verb(frame, name, X, scale="none"), peer)
            yield job.contest(f"{size(n, d)}, ")


def _long_distances(values: Array) -> pl.DataFrame:
    i, j = np.triu_indices(len(values), 1)
    return pl.DataFrame({"i": i, "j": j, "distance": pairwise_distances(values)[i, j]})


def run(folder: Path | None) -> Iterator[Row]:
    for rows in (_row_by_row(), _pairs(), _fits()):
        yield from rows
