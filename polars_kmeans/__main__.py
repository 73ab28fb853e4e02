"""`python -m polars_kmeans` compiles every kernel now, so that no later call waits for that.

Numba compiles a kernel for the types that it is called with. So this does each kind of job once
in each precision, on a table just large enough to take that job's path.
"""

import warnings
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from tqdm import tqdm

from polars_kmeans import Cluster
from polars_kmeans._kernels.compiler import ANNOUNCEMENT


def main() -> None:
    parser = ArgumentParser("python -m polars_kmeans", description="Compile every kernel now.")
    parser.parse_args()
    ANNOUNCEMENT.is_due = False
    warnings.simplefilter("ignore")  # of the made-up tables
    jobs = [*_jobs(np.float64), *_jobs(np.float32)]
    for job in tqdm(jobs, "Compiling", bar_format="{l_bar}{bar}| {elapsed}"):
        job()


def _jobs(precision: type[np.floating]) -> list[Callable[[], object]]:
    rng = np.random.default_rng(0)

    def blobs(n_rows: int, width: int, k: int) -> pl.DataFrame:
        centers = 2 * rng.normal(size=(k, width))
        values = rng.normal(centers[np.arange(n_rows) % k])
        return pl.DataFrame({"vector": values.astype(precision)})

    def as_columns(frame: pl.DataFrame) -> pl.DataFrame:
        return frame["vector"].arr.to_struct().struct.unnest()

    small, tall = as_columns(blobs(600, 3, 3)), as_columns(blobs(300_000, 8, 40))
    vectors = blobs(30_000, 256, 40)
    row = pl.int_range(pl.len())
    # One value in 20 is missing, and one is far from the others.
    messy = small.with_columns(pl.when(row == 1).then(1e6).when(row % 20 > 0).then(pl.first()))
    # No row is nearest to the last of these centres, so its cluster must be refilled.
    bad_start = small.head(3).select(pl.all() + 1000 * (row == 2))
    return [
        partial(_fit_and_use, small, k=3),
        partial(_fit_and_use, messy, k=3),
        partial(_fit_and_use, small, k=3, outliers=0.05),
        partial(_fit_and_use, small, k=3, metric="mahalanobis"),
        partial(_fit_and_use, messy, k=3, balanced=True),
        partial(
            _fit_and_use, small, init=bad_start, scale="zscore", algorithm="lloyd", streaming=True
        ),
        partial(_fit_and_use, tall, k=40),
        partial(_fit_and_use, tall, k=3, scale="robust", streaming=True),
        partial(_fit_and_use, vectors, k=40, metric="cosine"),
        partial(Cluster(small).kmeans, k=3),
        partial(Cluster(small).choose_k, k_max=3, n_refs=2, gap_power=1),
        partial(Cluster(small.with_columns(cluster=row % 3)).rules),
    ]


def _fit_and_use(frame: pl.DataFrame, **options: Any) -> None:
    table = Cluster(frame)
    model = table.fit(**options)
    table.predict(model, distance="all")
    table.predict(model)
    table.drift(model)
    Cluster(frame.head(600)).silhouette(model=model)


if __name__ == "__main__":
    main()
