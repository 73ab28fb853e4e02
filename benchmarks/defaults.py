"""## Default fits on large tables and many groups

We set k and nothing else. On large tables the peer is scikit-learn's default, a single start;
times and WCSS are means over seeds 0 to 2. For groups it is a loop over `n_init=10`.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import KMeans

import polars_kmeans as pk
from benchmarks.data import AS_GIVEN, blobs, frame_of, uniform
from benchmarks.harness import Row, Timed, duration, once, race, size, versus
from benchmarks.quality import SEEDS, fit


def _large(make, n: int, d: int, k: int) -> Row:
    values = make(n, d, k)
    frame = frame_of(values)
    fit(frame.head(300_000), k, 0)
    runs = [
        race(
            {
                "ours": partial(fit, frame, k, seed),
                "peer": partial(KMeans(k, random_state=seed).fit, values),
            },
            budget=1,
        )
        for seed in SEEDS
    ]
    ratios = [run["ours"].result.wcss / run["peer"].result.inertia_ for run in runs]
    times = [Timed(np.mean([run[name].seconds for run in runs]), None) for name in ("ours", "peer")]
    lower = sum(ratio <= 1 + 1e-9 for ratio in ratios)
    note = f"WCSS {np.mean(ratios) - 1:+.3%}, no higher for {lower} of 3 seeds"
    job = f"{size(n, d)}, k={k}, {make.__name__}"
    return versus(job, dict(zip(["ours", "scikit-learn"], times, strict=True)), 2, note, lower == 3)


def _growth(make) -> Row:
    frames = {n: frame_of(make(n * 10**6, 8, 10)) for n in (1, 10)}
    small, large = (
        np.mean([once(partial(fit, frames[n], 10, seed)).seconds for seed in SEEDS])
        for n in (1, 10)
    )
    job = f"From 1M×8 to 10M×8, k=10, {make.__name__}"
    return Row(
        job,
        f"{duration(small)} to {duration(large)}",
        "",
        f"{large / small:.1f}× the time",
        "at most 12×",
        large <= 12 * small,
    )


def _groups() -> Row:
    groups = [blobs(200, 3, 3, seed) for seed in range(10_000)]
    frame = frame_of(np.concatenate(groups)).with_columns(group=pl.int_range(pl.len()) // 200)
    times = race(
        {
            "ours": lambda: pk.Cluster(frame).kmeans(k=3, by="group", distance=True, **AS_GIVEN),
            "scikit-learn": lambda: sum(
                KMeans(3, n_init=10, random_state=0).fit(g).inertia_ for g in groups
            ),
        }
    )
    excess = (times["ours"].result["cluster_distance"] ** 2).sum() / times[
        "scikit-learn"
    ].result - 1
    return versus("10,000 groups of 200×3, k=3", times, 50, f"WCSS {excess:+.3%}", excess <= 0)


def run(folder: Path | None) -> Iterator[Row]:
    for make in (blobs, uniform):
        yield _large(make, 10**6, 8, 10)
        yield _large(make, 10**7, 4, 20)
    yield from map(_growth, (blobs, uniform))
    yield _groups()
