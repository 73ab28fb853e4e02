"""## Size limits

Columns are unscaled and every row is kept. `k-means-constrained` runs once, with its defaults, and
is scored by the WCSS of its labels. The best known balanced results are those of Lin, He and Xiao's
program (IJCAI 2019).
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from k_means_constrained import KMeansConstrained

import polars_kmeans as pk
from benchmarks.data import Array, blobs, frame_of, published, uniform
from benchmarks.harness import (
    Row,
    duration,
    extra_memory,
    in_new_process,
    once,
    race,
    size,
    versus,
)

BEST_KNOWN = {
    "s1": (15, 1.08875e13),
    "s2": (15, 1.42793e13),
    "s4": (15, 1.65091e13),
    "a1": (20, 1.22063e10),
    "unbalance": (8, 1.70014e13),
    "wine": (3, 2.96223e6),
    "iris_fisher": (3, 81.2778),
}
SEEDS = range(3)
MILLION = 10**6


def fit(frame: pl.DataFrame, k: int, **options: Any) -> pk.KMeansModel:
    return pk.Cluster(frame).fit("^x.*$", k=k, scale="none", outliers="keep", **options)


def _wcss(values: Array, labels: Array) -> float:
    return sum(values[labels == c].var(axis=0).sum() * (labels == c).sum() for c in set(labels))


def _best_known(folder: Path) -> Iterator[Row]:
    for name, (k, best) in BEST_KNOWN.items():
        frame = frame_of(published(folder, name)[0])
        worst = max(fit(frame, k, balanced=True, seed=seed).wcss for seed in SEEDS)
        excess = worst / best - 1
        job = f"Balanced WCSS, worst of {len(SEEDS)} seeds: {name}"
        yield Row(job, f"{worst:.6g}", f"{best:.6g}", f"{excess:+.4%}", "+0.05%", excess <= 5e-4)


def _against_peer(name: str, values: Array, k: int, slack: float) -> Row:
    """Sizes may be `slack` times the mean above or below it."""
    mean, frame = len(values) / k, frame_of(values)
    least, most = int(mean * (1 - slack)), int(np.ceil(mean * (1 + slack)))
    times = race({"ours": partial(fit, frame, k, min_size=least, max_size=most)})
    peer = KMeansConstrained(k, size_min=least, size_max=most, random_state=0)
    times["k-means-constrained"] = once(partial(peer.fit, values))
    excess = times["ours"].result.wcss / _wcss(values, peer.labels_) - 1
    job = f"{size(*values.shape)} {name}, k={k}, sizes {least:,} to {most:,}"
    target = 100 if len(values) >= 20_000 else 20
    return versus(job, times, target, f"WCSS {excess:+.2%}", sound=excess <= 1e-9)


def _separated(n: int, d: int, k: int) -> Array:
    """Where the fit without limits is at its quickest."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, d)) + rng.uniform(0, 2 * k, (k, d))[rng.integers(k, size=n)]


def _weighted(values: Array) -> pl.DataFrame:
    return frame_of(values).with_columns(w=np.random.default_rng(1).lognormal(size=len(values)))


def _against_no_limits(name: str, values: Array, weights: str | None) -> Row:
    call = partial(fit, _weighted(values), 50, weights=weights)
    times = race({"ours": partial(call, balanced=True), "free": call}, rounds=3)
    ours, free = times["ours"].seconds, times["free"].seconds
    job = f"{size(*values.shape)} {name}, k=50, balanced" + ", weighted" * bool(weights)
    result = f"{ours / free:.1f} times as long"
    return Row(
        job, duration(ours), f"{duration(free)} (no limits)", result, "10", ours <= 10 * free
    )


def peak_memory(k: int) -> int:
    frame = frame_of(uniform(MILLION, 2))
    fit(frame.head(50_000), 10, balanced=True)
    return extra_memory(partial(fit, frame, k, balanced=True))


def _memory() -> Row:
    few, many = (in_new_process(peak_memory, k) for k in (50, 500))
    job = "Peak memory, 1M×2 balanced, at k=50 and 500"
    return Row(job, f"{few / 1e6:.0f} and {many / 1e6:.0f} MB", "", "", "under 2×", many < 2 * few)


def run(folder: Path | None) -> Iterator[Row]:
    if folder:
        yield from _best_known(folder)
    yield _against_peer("blobs", blobs(1000, 2, 3), 3, 0)
    yield _against_peer("noise", uniform(1000, 2), 10, 0)
    yield _against_peer("blobs", blobs(1000, 8, 10), 10, 0.05)
    yield _against_peer("blobs", blobs(5000, 2, 20), 20, 0)
    yield _against_peer("blobs", blobs(20_000, 2, 10), 10, 0)
    for name, make in (("noise", uniform), ("blobs", blobs), ("separate blobs", _separated)):
        for weights in (None, "w"):
            yield _against_no_limits(name, make(MILLION, 2, 50), weights)
    yield _memory()
