"""## Other shapes

The contests again, on tables that are tiny, wide, long or oddly distributed, with no target.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import contenders
from benchmarks.data import Array, blobs, published, uniform
from benchmarks.harness import Contest, Row


def _far_apart(n: int, d: int, k: int) -> Array:
    return blobs(n, d, 1) + 30 * blobs(k, d, 1, seed=1)[np.arange(n) % k]


def _lloyd(folder: Path | None) -> Iterator[Contest]:
    for dtype in (np.float64, np.float32):
        for n, d, k in [(333_333, 5, 7), (77_777, 13, 33), (123_457, 27, 13)]:
            yield contenders.lloyd("blobs", blobs(n, d, k).astype(dtype), k)
        if folder:
            yield contenders.lloyd("skin", published(folder, "skin")[0].astype(dtype), 10)


def _fits() -> Iterator[Contest]:
    rng = np.random.default_rng(0)
    for n, d, k in [
        (50, 3, 2),
        (700, 1, 4),
        (5000, 12, 6),
        (20_000, 3, 1000),
        (20_000, 1000, 20),
        (300_000, 16, 5),
        (300_000, 2, 1000),
        (2_000_000, 1, 5),
    ]:
        yield contenders.search("blobs", blobs(n, d, k, seed=7), k, n_seeds=1)
    yield contenders.search("noise", uniform(300_000, 16), 5)
    yield contenders.search("noise", uniform(10**7, 4), 20, n_seeds=1)
    yield contenders.search("far-apart blobs", _far_apart(150_000, 10, 8), 8)
    yield contenders.search("far-apart blobs", _far_apart(200_000, 100, 40), 40)
    yield contenders.search("integers", (10 * blobs(500_000, 5, 12)).astype(np.int32), 12)
    yield contenders.search("heavy tails", rng.standard_t(1.5, (500_000, 5)), 12)
    yield contenders.search("sorted", np.sort(blobs(500_000, 5, 12), axis=0), 12)
    yield contenders.search("duplicates", blobs(500, 5, 12)[rng.zipf(1.3, 3_000_000) % 500], 12)


def _others() -> Iterator[Contest]:
    yield contenders.size_limits("blobs", blobs(1000, 2, 3), 3, slack=0)
    yield contenders.size_limits("noise", uniform(1000, 2), 10, slack=0)
    yield contenders.size_limits("blobs", blobs(1000, 8, 10), 10, slack=0.05)
    for n, d in [(200, 4), (20_000, 2), (20_000, 128)]:
        yield contenders.silhouettes(blobs(n, d, 8), 8)
    for n, d, k in [(1000, 5, 4), (10**6, 2, 100)]:
        yield contenders.scoring(blobs(n, d, k), k)
    for n, d in [(50, 3), (2000, 1000)]:
        yield contenders.scaling(blobs(n, d, 3))
    for n, d, k in [(50, 3, 2), (50, 10, 6), (150, 6, 4), (200, 10, 6), (200, 3, 6)]:
        yield contenders.small_groups(blobs, n, d, k)
    yield contenders.small_groups(uniform, 150, 6, 4)


def run(folder: Path | None) -> Iterator[Row]:
    for family in (_lloyd(folder), _fits(), _others()):
        for contest in family:
            yield contest.row(has_target=False)
