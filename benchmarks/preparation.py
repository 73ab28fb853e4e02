"""## Preparation

The default options against `scale="none", outliers="keep", missing="keep"` on the same table
already scaled, so that both searches solve one problem. The trimmed cases are unscaled, at 5%.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_kmeans as pk
from benchmarks.data import AS_GIVEN, blobs, frame_of, published
from benchmarks.harness import Row, duration, race

BEST_TRIMMED = {("s1", 15): 6.558775e12, ("a1", 20): 9.88115e9, ("a3", 50): 2.3406e10}


def _added(frame: pl.DataFrame, k: int, rounds: int) -> tuple[float, float]:
    scaled = pk.Cluster(frame).scale(method="auto")
    plain = partial(pk.Cluster(scaled).kmeans, k=k, **AS_GIVEN)
    times = race({"default": partial(pk.Cluster(frame).kmeans, k=k), "plain": plain}, rounds)
    return times["default"].seconds, times["plain"].seconds


def _cost() -> Iterator[Row]:
    ours, plain = _added(frame_of(blobs(300, 4, 3) * [1, 10, 100, 1]), 3, 30)
    added = ours - plain
    yield Row(
        "Clean, 300×4",
        duration(ours),
        duration(plain),
        f"+{duration(added)}",
        "+1 ms",
        added <= 1e-3,
    )
    values = blobs(10**6, 8, 8)
    skewed = np.exp(values / values.std(axis=0))
    messy = np.where(np.random.default_rng(0).random(values.shape) < 0.02, np.nan, skewed)
    messy[::50, 0], messy[7, 1] = -999, 1e9
    tables = {
        "Clean": values * 10.0 ** (np.arange(8) % 3),
        "Skewed": skewed,
        "Skewed, with gaps, placeholders and a typo": messy,
    }
    for name, table in tables.items():
        ours, plain = _added(frame_of(table), 8, 7)
        target = ("+25%", ours <= 1.25 * plain) if name == "Clean" else ()
        yield Row(
            f"{name}, 1M×8", duration(ours), duration(plain), f"{ours / plain - 1:+.0%}", *target
        )


def _trimmed(folder: Path) -> Iterator[Row]:
    for (name, k), best in BEST_TRIMMED.items():
        fit = partial(
            pk.Cluster(frame_of(published(folder, name)[0])).fit, k=k, scale="none", outliers=0.05
        )
        worst = max(fit(seed=seed).wcss for seed in range(3)) / best - 1
        yield Row(
            f"Trimmed WCSS on {name}, worst of 3 seeds",
            f"{worst:+.4%}",
            "the best known",
            "",
            "+0.1%",
            worst <= 1e-3,
        )


def run(folder: Path | None) -> Iterator[Row]:
    yield from _cost()
    if folder:
        yield from _trimmed(folder)
