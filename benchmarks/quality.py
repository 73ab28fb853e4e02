"""## The quality of a default fit

Default options, seeds 0 to 2. Excess is the WCSS above the best known one, which is the lower of
the published value and the best of many scikit-learn and breathing k-means runs.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import KMeans

import polars_kmeans as pk
from benchmarks.data import AS_GIVEN, Array, frame_of, published
from benchmarks.harness import Row, Timed, once, versus

SEEDS = range(3)
WITH_TRUTH = ["s1", "s2", "s4", "a1", "a3", "unbalance", "d31", "r15", "birch1"]


def fit(frame: pl.DataFrame, k: int, seed: int) -> pk.KMeansModel:
    return pk.Cluster(frame).fit(k=k, seed=seed, **AS_GIVEN)


def _best_known(folder: Path) -> Iterator[Row]:
    cases = pl.read_csv(folder / "best_known.csv").select("dataset", "k", "wcss")
    runs = []
    for name, k, best in cases.rows():
        values = published(folder, name)[0]
        frame = frame_of(values)
        fit(frame, k, 9)  # also outlasts the spinning of the peer's threads
        ours = [once(partial(fit, frame, k, seed)) for seed in SEEDS]
        peer = [
            once(partial(KMeans(k, n_init=10, random_state=seed).fit, values)) for seed in SEEDS
        ]
        for a, b in zip(ours, peer, strict=True):
            runs.append(
                (name, a.result.wcss / best - 1, b.result.inertia_ / best - 1, a.seconds, b.seconds)
            )
    table = pl.DataFrame(runs, ["name", "ours", "peer", "our time", "peer time"], orient="row")
    for title, reduce, target in (
        ("Mean", pl.Series.mean, 0.0015),
        ("Worst", pl.Series.max, 0.015),
    ):
        ours, peer = reduce(table["ours"]), reduce(table["peer"])
        job = f"{title} excess, {cases.height} cases"
        yield Row(
            job, f"{ours:.3%}", f"{peer:.2%} (`n_init=10`)", "", f"{target:.2%}", ours <= target
        )
    seconds = [Timed(table[name].sum() / len(SEEDS), None) for name in ("our time", "peer time")]
    yield versus("Time for all cases", dict(zip(["ours", "`n_init=10`"], seconds, strict=True)), 3)
    iris = table.filter(name="iris_fisher")["ours"] < 1e-5
    yield Row(
        "Iris at the optimum, k=2 to 10", f"{iris.sum()} of {len(iris)}", "", "", "all", iris.all()
    )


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
        yield _true_clusters(folder)
    yield _far_group()
    yield from _row_order()
