"""## What an option costs

A fit with the option against our own fit without it. The preparation is compared with
`scale="none", outliers="keep", missing="keep"` on the same table already scaled, so that both
searches solve one problem.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import polars_kmeans as pk
from benchmarks.data import AS_GIVEN, blobs, dirty, frame_of, uniform
from benchmarks.harness import Row, duration, extra_memory, in_new_process, race, ratio, size


def _cost(job: str, with_it: Callable[[], Any], without: Callable[[], Any]) -> Row:
    with_it()  # which may compile
    ours, plain = race({"with": with_it, "without": without}, budget=2, pause=0).values()
    result = f"{ratio(ours.seconds / plain.seconds)} the time"
    return Row(job, duration(ours.seconds), f"{duration(plain.seconds)} (without)", result)


def _preparation() -> Iterator[Row]:
    values = blobs(10**6, 8, 8)
    for name, table, k in [
        ("clean", blobs(300, 4, 3) * [1, 10, 100, 1], 3),
        ("clean", values * 10.0 ** (np.arange(8) % 3), 8),
        ("skewed", np.exp(values / values.std(axis=0)), 8),
        ("skew, gaps, codes and a typo", dirty(10**6, 8, 8), 8),
    ]:
        verbs = pk.Cluster(frame_of(table))
        plain = partial(pk.Cluster(verbs.scale(method="auto")).kmeans, k=k, **AS_GIVEN)
        job = f"The preparation, {name}, {size(*table.shape)}"
        yield _cost(job, partial(verbs.kmeans, k=k), plain)


def _size_limits() -> Iterator[Row]:
    weights = pl.Series("w", np.random.default_rng(1).lognormal(size=10**6))
    for name, make in [("noise", uniform), ("blobs", blobs)]:
        verbs = pk.Cluster(frame_of(make(10**6, 2, 50)).with_columns(weights))
        for title, column in [("Balanced", None), ("Balanced by weight", "w")]:
            fit = partial(verbs.fit, "^x.*$", k=50, weights=column, **AS_GIVEN)
            yield _cost(f"{title}, {name}, 1M×2, k=50", partial(fit, balanced=True), fit)


def balanced_memory(k: int) -> int:
    frame = frame_of(uniform(10**6, 2))
    pk.Cluster(frame.head(50_000)).fit(k=10, balanced=True, **AS_GIVEN)
    return extra_memory(partial(pk.Cluster(frame).fit, k=k, balanced=True, **AS_GIVEN))


def run(folder: Path | None) -> Iterator[Row]:
    yield from _preparation()
    yield from _size_limits()
    few, many = (in_new_process(balanced_memory, k) / 1e6 for k in (50, 500))
    yield Row("Peak memory, balanced, 1M×2, at k=50 and 500", f"{few:.0f} and {many:.0f} MB")
