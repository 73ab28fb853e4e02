"""## Default fits on large tables and many groups

We set k and nothing else. On large tables the peer is scikit-learn's default, a single start;
times and WCSS are means over seeds 0 to 2, or of seed 0 at 10M rows. For groups it is a loop over
`n_init=10`, which is timed on the first 150 groups and scaled up.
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

GROUPS, LOOPED = 6000, 150
SHAPES = [(150, 6, 4), (200, 3, 3), (50, 3, 2), (50, 10, 6), (200, 10, 6), (200, 3, 6)]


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
            rounds=2,
            budget=1,
        )
        for seed in SEEDS[: 1 if n >= 10**7 else None]
    ]
    ratios = [run["ours"].result.wcss / run["peer"].result.inertia_ for run in runs]
    times = [Timed(np.mean([run[name].seconds for run in runs]), None) for name in ("ours", "peer")]
    lower = sum(ratio <= 1 + 1e-9 for ratio in ratios)
    note = f"WCSS {np.mean(ratios) - 1:+.3%}, no higher for {lower} of {len(runs)} seeds"
    job = f"{size(n, d)}, k={k}, {make.__name__}"
    contest = dict(zip(["ours", "scikit-learn"], times, strict=True))
    return versus(job, contest, 2, note, lower == len(runs))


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


def _groups(make, n: int, d: int, k: int) -> Row:
    groups = [make(n, d, k, seed) for seed in range(GROUPS)]
    frame = frame_of(np.concatenate(groups)).with_columns(group=pl.int_range(pl.len()) // n)
    peer = KMeans(k, n_init=10, random_state=0)
    calls = {
        "ours": lambda: pk.Cluster(frame).kmeans(k=k, by="group", distance=True, **AS_GIVEN),
        "loop": lambda: sum(peer.fit(group).inertia_ for group in groups[:LOOPED]),
    }
    ours, loop = race(calls, rounds=2, budget=1).values()
    excess = (ours.result["cluster_distance"][: LOOPED * n] ** 2).sum() / loop.result - 1
    times = {"ours": ours, "scikit-learn": Timed(loop.seconds * GROUPS / LOOPED, None)}
    job = f"{GROUPS:,} groups of {n}×{d}, k={k}, {make.__name__}"
    return versus(job, times, 50, f"WCSS {excess:+.3%}", excess <= 1e-3)


def run(folder: Path | None) -> Iterator[Row]:
    for make in (blobs, uniform):
        yield _large(make, 10**5, 8, 10)
        yield _large(make, 300_000, 16, 5)
        yield _large(make, 10**6, 8, 10)
        yield _large(make, 10**7, 4, 20)
    yield from map(_growth, (blobs, uniform))
    yield from (_groups(blobs, *shape) for shape in SHAPES)
    yield _groups(uniform, *SHAPES[0])
