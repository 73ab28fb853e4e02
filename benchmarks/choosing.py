"""## Choosing k

The peer for `choose_k` only fits with `n_init=10` and scores silhouettes for k = 2 to 10, on a
10,000-row sample of the large table; ours includes the gap. The R row needs `Rscript` with the
cluster package. The generated tables are described in `benchmarks/k_cases.py`.
"""

import shutil
import subprocess
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_samples, silhouette_score

import polars_kmeans as pk
from benchmarks import k_cases
from benchmarks.data import BILL, Array, blobs, frame_of, penguins, zscored
from benchmarks.harness import ROOT, Row, Timed, agree, duration, race, size, versus

CLUSGAP = """
x <- scale(na.omit(read.csv("data/penguins.csv")[, c("bill_length_mm", "bill_depth_mm")]))
library(cluster)
set.seed(1)
took <- system.time(fit <- clusGap(x, kmeans, K.max = 10, B = 1000, nstart = 25, verbose = FALSE))
cat(took[["elapsed"]], fit$Tab[, "gap"])
"""


def _against_r() -> Row:
    options = {"methods": ["gap"], "n_refs": 1000, "n_init": 25, "gap_power": 1, "scale": "zscore"}
    times = race({"ours": partial(pk.Cluster(penguins()).choose_k, BILL, **options)})
    printed = subprocess.run(["Rscript", "-e", CLUSGAP], cwd=ROOT, capture_output=True, check=True)
    seconds, *gap = map(float, printed.stdout.split())
    agree(np.allclose(times["ours"].result.table["gap"], gap, atol=0.02), "the gap")
    job = "Gap on the penguins, 1,000 references, 25 starts"
    return versus(job, {**times, "R's `clusGap`": Timed(seconds, gap)}, 20)


def _silhouette(n: int, d: int, target: float) -> Row:
    values = blobs(n, d, 8)
    frame = pk.Cluster(frame_of(values)).kmeans(k=8, scale="none")
    times = race(
        {
            "ours": lambda: pk.Cluster(frame).silhouette("^x.*$", scale="none")["silhouette"],
            "scikit-learn": partial(silhouette_samples, values, frame["cluster"].to_numpy()),
        }
    )
    agree(np.allclose(*(timed.result for timed in times.values()), atol=1e-6), "silhouettes")
    return versus(f"Exact silhouette, {size(n, d)}", times, target)


def _default(name: str, values: Array, target: float) -> Row:
    def by_scikit_learn() -> list[float]:
        fits = (KMeans(k, n_init=10, random_state=0).fit(values) for k in range(2, 11))
        sample = 10_000 if len(values) > 10_000 else None
        return [silhouette_score(values, fit.labels_, sample_size=sample) for fit in fits]

    ours = partial(pk.Cluster(frame_of(values)).choose_k, scale="none")
    return versus(
        f"Default `choose_k`, {name}", race({"ours": ours, "scikit-learn": by_scikit_learn}), target
    )


def _wide() -> Row:
    frame = pk.Cluster(frame_of(blobs(1000, 400, 5)))
    (timed,) = race({"ours": partial(frame.choose_k, metric="cosine")}).values()
    seconds = timed.seconds
    return Row(
        "Default `choose_k`, 1k×400, cosine", duration(seconds), "", "", "1.5 s", seconds < 1.5
    )


def _right(job: str, cases: Iterable[k_cases.Case], target: int | None) -> Row:
    missed, count = [], 0
    for name, frame, scale, k in cases:
        count += 1
        options = {"scale": scale, "k_max": max(10, int(1.4 * k))}
        if pk.Cluster(frame).fit(pl.all(), k="auto", **options).k != k:
            missed.append(name)
    right, note = count - len(missed), f"wrong on {', '.join(missed)}" * bool(missed and target)
    return Row(job, f"{right} of {count}", "", note, str(target or ""), target and right >= target)


def run(folder: Path | None) -> Iterator[Row]:
    if folder:
        yield _right("Right k on the standard cases", k_cases.standard(folder), 24)
    yield _right("k=1 on tables without structure", k_cases.structureless(), 95)
    yield _right("Right k on mixtures of round clusters", k_cases.mixtures(stretched=False), None)
    yield _right(
        "Right k on mixtures of stretched clusters", k_cases.mixtures(stretched=True), None
    )
    if shutil.which("Rscript"):
        yield _against_r()
    yield _default("penguins", zscored(penguins().select(BILL).drop_nulls().to_numpy()), 1)
    yield _default("1M×8", blobs(10**6, 8, 6), 5)
    yield _wide()
    for n in (20_000, 100_000):
        for d, target in ((2, 10), (16, 10), (128, 2)):
            yield _silhouette(n, d, target)
