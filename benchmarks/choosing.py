"""## Choosing k

The generated tables are described in `benchmarks/plain_tables.py` and `benchmarks/k_cases.py`. A
plain table counts if a fit at its true k finds the groups, with an adjusted Rand index above 0.9.
Real tables are scored by that index against their published classes. The row for R needs
`Rscript` with the cluster package.
"""

import shutil
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score

import polars_kmeans as pk
from benchmarks import k_cases, plain_tables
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
        options = {"scale": scale, "k_min": 1, "k_max": max(10, int(1.4 * k))}
        if pk.Cluster(frame).fit(pl.all(), k="auto", **options).k != k:
            missed.append(name)
    right = count - len(missed)
    if target is None:
        return Row(job, f"{right} of {count}")
    note = f"wrong on {', '.join(missed)}" if missed else ""
    return Row(job, f"{right} of {count}", "", note, str(target), right >= target)


def _score(frame: pl.DataFrame, k: int | str) -> tuple[float, int]:
    """The bare call's score against the column `label`, and its number of clusters."""
    labels = pk.Cluster(frame.drop("label")).kmeans(k=k)["cluster"]
    score = adjusted_rand_score(frame["label"].cast(pl.String), labels.fill_null(-1))
    return score, labels.drop_nulls().n_unique()


def _plain(job: str, kinds: list[plain_tables.Kind]) -> Row:
    missed, count = Counter(), 0
    for kind, frame in plain_tables.tables(kinds):
        k = frame["label"].n_unique()
        if _score(frame, k)[0] > 0.9:
            count += 1
            missed[kind] += _score(frame, "auto")[1] != k
    right = count - missed.total()
    note = ", ".join(f"{n} wrong in {kind}" for kind, n in missed.most_common() if n)
    return Row(job, f"{right} of {count}", "", note, "90%", right >= 0.9 * count)


def _mixed(job: str, folder: Path, split: str, target: float | None) -> Row:
    names = pl.read_csv(folder / "peers.csv").filter(split=split)["table"]
    frames = (pl.read_parquet(folder / f"{name}.parquet") for name in names)
    mean = float(np.mean([_score(frame, "auto")[0] for frame in frames]))
    return Row(job, f"{mean:.3f}", "", "", str(target or ""), target and mean >= target)


def run(folder: Path | None) -> Iterator[Row]:
    yield _plain("Right k on plain tables, of the kinds developed on", plain_tables.DEVELOPED)
    yield _plain("The same, of the kinds kept back", plain_tables.KEPT_BACK)
    if folder:
        yield _mixed('`k="auto"` on 25 mixed tables', folder / "mixed", "develop", 0.25)
        yield _mixed("The same on the 10 kept back", folder / "mixed", "check", None)
        yield _right("Right k on the standard cases", k_cases.standard(folder), 25)
    yield _right("k=1 on tables without structure", k_cases.structureless(), 95)
    yield _right("Right k on mixtures of round clusters", k_cases.mixtures(stretched=False), None)
    yield _right(
        "Right k on mixtures of stretched clusters", k_cases.mixtures(stretched=True), None
    )
    if shutil.which("Rscript"):
        yield _against_r()
