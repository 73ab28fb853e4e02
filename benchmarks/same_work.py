"""## The same work

Twenty Lloyd iterations from the same centres with `tol=0`, on overlapping blobs unless a data set
is named. We start from a frame and end with labels; the peers get a ready array. The peer is the
fastest of scikit-learn, scikit-learn-intelex and faiss. faiss always gets Float32, its only type.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import faiss
import numpy as np
import sklearn.cluster
import sklearnex.cluster

import polars_kmeans as pk
from benchmarks.data import AS_GIVEN, Array, blobs, frame_of, published, wcss_of
from benchmarks.harness import Row, Timed, agree, race, size, speedup, versus

MAIN = [
    (10**6, 2, 8, 3),
    (10**5, 2, 100, 3),
    (10**6, 8, 10, 3),
    (200_000, 32, 50, 2),
    (50_000, 384, 256, 2),
]
ODD = [(333_333, 5, 7, 2), (77_777, 13, 33, 2), (123_457, 27, 13, 2)]
TYPES = np.float64, np.float32


def _scikit(module: object, values: Array, start: Array) -> Array:
    model = module.KMeans(len(start), init=start, n_init=1, max_iter=20, tol=0)
    return model.fit(values).labels_


def _faiss(values: Array, start: Array) -> Array:
    model = faiss.Kmeans(values.shape[1], len(start), niter=20, max_points_per_centroid=len(values))
    model.train(values, init_centroids=start)
    return model.assign(values)[1]


def _contest(values: Array, k: int) -> dict[str, Timed]:
    distinct = np.unique(values[:: len(values) // (20 * k)], axis=0)
    start = np.random.default_rng(0).permutation(distinct)[:k]
    options = {"init": frame_of(start), "algorithm": "lloyd", "max_iter": 20, "tol": 0, **AS_GIVEN}
    frame = frame_of(values)
    times = race(
        {
            "ours": lambda: pk.Cluster(frame).kmeans(**options)["cluster"].to_numpy(),
            "scikit-learn": partial(_scikit, sklearn.cluster, values, start),
            "intelex": partial(_scikit, sklearnex.cluster, values, start),
            "faiss": partial(_faiss, values.astype(np.float32), start.astype(np.float32)),
        }
    )
    for name, timed in times.items():
        ratio = wcss_of(values, timed.result) / wcss_of(values, times["ours"].result)
        agree(abs(ratio - 1) < 5e-3, f"{values.shape}, {name}")
    return times


def run(folder: Path | None) -> Iterator[Row]:
    ratios = []
    for n, d, k, target in MAIN + ODD:
        for dtype in TYPES:
            times = _contest(blobs(n, d, k).astype(dtype), k)
            ratios.append(speedup(times))
            yield versus(f"{size(n, d)}, k={k}, {dtype.__name__}", times, target)
        if len(ratios) == 2 * len(MAIN):
            mean = geometric_mean(ratios)
            yield Row("Geometric mean of these ten", "", "", f"{mean:.1f}×", "4×", mean >= 4)
    for name, k in [("letter", 26), ("skin", 10)] if folder else []:
        for dtype in TYPES:
            values = published(folder, name)[0].astype(dtype)
            yield versus(
                f"{name}, {size(*values.shape)}, k={k}, {dtype.__name__}", _contest(values, k), 2
            )
