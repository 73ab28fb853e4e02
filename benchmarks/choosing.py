"""## Choosing k

The generated tables are described in `benchmarks/k_cases.py`. The row for R needs `Rscript` with
the cluster package.
"""

import shutil
import subprocess
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_kmeans as pk
from benchmarks import k_cases
from benchmarks.data import BILL, penguins
from benchmarks.harness import ROOT, Row, Timed, agree, race, versus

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
    return versus(job, {**times, "R's `clusGap`": Timed(seconds, gap)})


def _right(job: str, cases: Iterable[k_cases.Case], target: int | None) -> Row:
    missed, count = [], 0
    for name, frame, scale, k in cases:
        count += 1
        options = {"scale": scale, "k_max": max(10, int(1.4 * k))}
        if pk.Cluster(frame).fit(pl.all(), k="auto", **options).k != k:
            missed.append(name)
    right = count - len(missed)
    if target is None:
        return Row(job, f"{right} of {count}")
    note = f"wrong on {', '.join(missed)}" if missed else ""
    return Row(job, f"{right} of {count}", "", note, str(target), right >= target)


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
