"""## The quality of a default fit

Default options, seeds 0 to 2. Excess is the WCSS above the best known one, which is the lower of
the published value and the best of many scikit-learn and breathing k-means runs. The best
known balanced results are those of Lin, He and Xiao's program (IJCAI 2019).
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.cluster import KMeans

import polars_kmeans as pk
from benchmarks.data import AS_GIVEN, Array, frame_of, published
from benchmarks.harness import Row

SEEDS = range(3)
WITH_TRUTH = ["s1", "s2", "s4", "a1", "a3", "unbalance", "d31", "r15", "birch1"]
# For each table: k, and the best known WCSS.
BEST_TRIMMED = {"s1": (15, 6.558775e12), "a1": (20, 9.88115e9), "a3": (50, 2.3406e10)}
BEST_BALANCED = {
    "s1": (15, 1.08875e13),
    "s2": (15, 1.42793e13),
    "s4": (15, 1.65091e13),
    "a1": (20, 1.22063e10),
    "unbalance": (8, 1.70014e13),
    "wine": (3, 2.96223e6),
    "iris_fisher": (3, 81.2778),
}


def fit(frame: pl.DataFrame, k: int, seed: int, **options: Any) -> pk.KMeansModel:
    return pk.Cluster(frame).fit(k=k, seed=seed, **(AS_GIVEN | options))


def _best_known(folder: Path) -> Iterator[Row]:
    cases = pl.read_csv(folder / "best_known.csv").select("dataset", "k", "wcss")
    runs = []
    for name, k, best in cases.rows():
        values = published(folder, name)[0]
        for seed in SEEDS:
            ours = fit(frame_of(values), k, seed).wcss
            peer = KMeans(k, n_init=10, random_state=seed).fit(values).inertia_
            runs.append((name, ours / best - 1, peer / best - 1))
    table = pl.DataFrame(runs, ["name", "ours", "peer"], orient="row")
    for title, reduce, target in (
        ("Mean", pl.Series.mean, 0.0015),
        ("Worst", pl.Series.max, 0.015),
    ):
        ours, peer = reduce(table["ours"]), reduce(table["peer"])
        job = f"{title} excess, {cases.height} cases"
        yield Row(
            job, f"{ours:.3%}", f"{peer:.2%} (`n_init=10`)", "", f"{target:.2%}", ours <= target
        )
    iris = table.filter(name="iris_fisher")["ours"] < 1e-5
    yield Row(
        "Iris at the optimum, k=2 to 10", f"{iris.sum()} of {len(iris)}", "", "", "all", iris.all()
    )


def _worst_excess(
    title: str, folder: Path, best_known: dict[str, tuple[int, float]], **options: Any
) -> Row:
    excesses = [
        fit(frame_of(published(folder, name)[0]), k, seed, **options).wcss / best - 1
        for name, (k, best) in best_known.items()
        for seed in SEEDS
    ]
    job, worst = f"Worst excess, {title}: {', '.join(best_known)}", max(excesses)
    return Row(job, f"{worst:.4%}", "", "", "0.05%", worst <= 5e-4)


def _centroid_index(a: Array, b: Array) -> int:
    """How many centres of one set are the nearest to none of the other."""
    distances = ((a[:, None] - b) ** 2).sum(axis=2)
    return max(len(a) - len(np.unique(distances.argmin(axis=axis))) for axis in (0, 1))


def _true_clusters(folder: Path) -> Row:
    found = []
    for name in WITH_TRUTH:
        values, labels = published(folder, name)
        truth = np.array([values[labels == label].mean(axis=0) for label in np.unique(labels)])
        for seed in SEEDS:
            centers = fit(frame_of(values), len(truth), seed).centers.drop("cluster").to_numpy()
            found.append(_centroid_index(truth, centers) == 0)
    job = f"Every true cluster found: {', '.join(WITH_TRUTH)}"
    return Row(job, f"{sum(found)} of {len(found)}", "", "", "all", all(found))


def _far_group() -> Row:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2 * 10**6, 4)) + 20 * np.eye(4)[rng.integers(4, size=2 * 10**6)]
    values[:20] = rng.normal(size=(20, 4)) + 100
    found = [fit(frame_of(values), 5, seed).clusters["size"][-1] == 20 for seed in SEEDS]
    return Row(
        "A far group of 20 rows found among 2M", f"{sum(found)} of 3", "", "", "all", all(found)
    )


def _row_order() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    frame = frame_of(rng.random((3 * 10**6, 3))).with_row_index()
    other = pl.concat(
        frame.sample(fraction=1, shuffle=True, seed=0).iter_slices(700_001), rechunk=False
    )
    a, b = (pk.Cluster(f).kmeans("^x.$", k=9, scale="zscore").sort("index") for f in (frame, other))
    same = (a["cluster"] == b["cluster"]).mean()
    yield Row("Same labels after a shuffle, 3M×3 noise", f"{same:.4%}", "", "", "100%", same == 1)
    totals = other.lazy().group_by(pl.col("index") % 200_000).agg(pl.col("^x.$").sum())
    runs = [
        pk.Cluster(totals).kmeans("^x.$", k=9, scale="zscore").sort("index").collect()
        for _ in range(20)
    ]
    same = min((run["cluster"] == runs[0]["cluster"]).mean() for run in runs)
    yield Row(
        "Same labels in 20 runs of `group_by` sums", f"{same:.4%}", "", "", "99.9%", same >= 0.999
    )


def run(folder: Path | None) -> Iterator[Row]:
    if folder:
        yield from _best_known(folder)
        yield _worst_excess("trimmed by 5%", folder, BEST_TRIMMED, outliers=0.05)
        yield _worst_excess("balanced", folder, BEST_BALANCED, balanced=True)
        yield _true_clusters(folder)
    yield _far_group()
    yield from _row_order()
