"""## Starting up

Whole scripts, from the interpreter's start to its exit. A first run has an empty Numba cache, and
its compile time is what it takes longer than a later run.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import ROOT, Row, duration, once, race, versus

READ = """
import polars as pl
bill = pl.read_csv("data/penguins.csv", null_values="NA").select("^bill.*$")
"""
OURS = READ + "import polars_kmeans; bill.cluster.scale().cluster.kmeans(k=3)"
PEER = (
    READ
    + """
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale
KMeans(3, n_init=10).fit(scale(bill.drop_nulls().to_numpy()))
"""
)


def _python(cache: str, *arguments: str) -> None:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, check=True, capture_output=True
    )


def _first_run(job: str, *arguments: str) -> Row:
    with tempfile.TemporaryDirectory() as cache:
        first, later = (once(partial(_python, cache, *arguments)).seconds for _ in range(2))
    return Row(job, duration(first - later), "", f"{duration(first)} in all")


def run(folder: Path | None) -> Iterator[Row]:
    yield _first_run("Compiling, on the first clustering of the penguins", "-c", OURS)
    yield _first_run("Compiling, on the first `make demo`", "examples/demo.py")
    with tempfile.TemporaryDirectory() as cache:
        _python(cache, "-c", OURS)
        scripts = {
            "ours": partial(_python, cache, "-c", OURS),
            "scikit-learn": partial(_python, cache, "-c", PEER),
        }
        yield versus("A later script that clusters the penguins", race(scripts, budget=10))
