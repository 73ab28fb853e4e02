"""Each kind of contest, for any table: our call, the peers' calls, and how they are judged."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from statistics import fmean
from typing import Any

import faiss
import numpy as np
import polars as pl
import sklearnex.cluster
from k_means_constrained import KMeansConstrained
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.impute import SimpleImputer
from sklearn.metrics import pairwise_distances_argmin_min, silhouette_samples, silhouette_score
from sklearn.preprocessing import scale
from superkmeans import SuperKMeans

import polars_kmeans as pk
import polars_kmeans.sklearn
from benchmarks.data import AS_GIVEN, Array, blobs, frame_of, wcss_of
from benchmarks.harness import Contest, Peer, size

PART = 10**6  # rows in a Parquet file
_GROUPS, _LOOPED = 6000, 150


def _labels(frame: pl.DataFrame, **options: Any) -> Array:
    return pk.Cluster(frame).kmeans(**options)["cluster"].to_numpy()


def _scikit(values: Array, k: int, **options: Any) -> KMeans:
    """scikit-learn as people call it: ten starts on a small table, and one on a large."""
    options = {"n_init": 10 if len(values) < 100_000 else 1, "random_state": 0, **options}
    return KMeans(k, **options).fit(values)


def lloyd(name: str, values: Array, k: int) -> Contest:
    """Twenty iterations from the same centres. faiss gets Float32, its only type."""
    distinct = np.unique(values[:: max(len(values) // (20 * k), 1)], axis=0)
    start = np.random.default_rng(0).permutation(distinct)[:k]
    singles = values.astype(np.float32)
    steps = {"max_iter": 20, "tol": 0}

    def by_faiss() -> Array:
        model = faiss.Kmeans(values.shape[1], k, niter=20, max_points_per_centroid=len(values))
        model.train(singles, init_centroids=start.astype(np.float32))
        return model.assign(singles)[1]

    def by(estimator: type) -> Array:
        return estimator(k, init=start, n_init=1, **steps).fit(values).labels_

    options = {"init": frame_of(start), "algorithm": "lloyd", **steps, **AS_GIVEN}
    return Contest(
        f"Lloyd's steps, {name}, {size(*values.shape)}, k={k}, {values.dtype}",
        partial(_labels, frame_of(values), **options),
        {
            "scikit-learn": Peer(partial(by, KMeans)),
            "intelex": Peer(partial(by, sklearnex.cluster.KMeans)),
            "faiss": Peer(by_faiss),
        },
        partial(wcss_of, values),
        allowed_excess=5e-3,  # rounding sends near ties either way
    )


def fits(job: str, cases: list[tuple[Array, int, int]], **peer_options: Any) -> Contest:
    """The default search on each table, k and seed. The WCSS is their geometric mean."""
    frames = [frame_of(values) for values, _, _ in cases]

    def ours() -> list[Array]:
        pairs = zip(frames, cases, strict=True)
        return [_labels(frame, k=k, seed=seed, **AS_GIVEN) for frame, (_, k, seed) in pairs]

    def theirs() -> list[Array]:
        return [
            _scikit(values, k, random_state=seed, **peer_options).labels_
            for values, k, seed in cases
        ]

    def wcss(found: list[Array]) -> float:
        pairs = zip(cases, found, strict=True)
        logs = [np.log(wcss_of(values - values.mean(0), labels)) for (values, *_), labels in pairs]
        return np.exp(fmean(logs))

    return Contest(job, ours, {"scikit-learn": Peer(theirs)}, wcss)


def search(name: str, values: Array, k: int, n_seeds: int = 3) -> Contest:
    job = f"Fit, {name}, {size(*values.shape)}, k={k}"
    if n_seeds > 1:
        job += f", {n_seeds} seeds"
    return fits(job, [(values, k, seed) for seed in range(n_seeds)])


def bare_call(name: str, values: Array, k: int) -> Contest:
    """With the preparation. The peer fills any gaps and takes z-scores."""
    has_gaps = np.isnan(values).any()

    def theirs() -> KMeans:
        return _scikit(scale(SimpleImputer().fit_transform(values) if has_gaps else values), k)

    job = f"The bare call, {name}, {size(*values.shape)}, k={k}"
    return Contest(job, partial(_labels, frame_of(values), k=k), {"scikit-learn": Peer(theirs)})


def estimator(values: Array, k: int) -> Contest:
    return Contest(
        f"`sklearn.KMeans`, {size(*values.shape)}, k={k}",
        partial(polars_kmeans.sklearn.KMeans(k, random_state=0).fit_predict, values),
        {"scikit-learn": Peer(partial(KMeans(k, random_state=0).fit_predict, values))},
        partial(wcss_of, values),
        allowed_excess=1e-5,
    )


def size_limits(name: str, values: Array, k: int, slack: float) -> Contest:
    """Sizes may be `slack` times the mean above or below it."""
    mean = len(values) / k
    least, most = int(mean * (1 - slack)), int(np.ceil(mean * (1 + slack)))
    peer = KMeansConstrained(k, size_min=least, size_max=most, random_state=0)
    return Contest(
        f"Sizes of {least:,} to {most:,}, {name}, {size(*values.shape)}, k={k}",
        partial(_labels, frame_of(values), k=k, min_size=least, max_size=most, **AS_GIVEN),
        {"k-means-constrained": Peer(partial(peer.fit_predict, values))},
        partial(wcss_of, values),
    )


def choosing_k(name: str, values: Array) -> Contest:
    """The peer fits ten starts for k = 2 to 10, and scores silhouettes on up to 10,000 rows."""

    def theirs() -> list[float]:
        found = (_scikit(values, k, n_init=10).labels_ for k in range(2, 11))
        sample = 10_000 if len(values) > 10_000 else None
        return [silhouette_score(values, labels, sample_size=sample) for labels in found]

    ours = partial(pk.Cluster(frame_of(values)).choose_k, scale="none")
    return Contest(
        f"`choose_k`, {name}, {size(*values.shape)}", ours, {"scikit-learn": Peer(theirs)}
    )


def automatic_k(values: Array) -> Contest:
    """The peer only takes z-scores and fits each k from 1 to 10, as for an elbow chart."""

    def theirs() -> list[KMeans]:
        scaled = scale(values)
        return [_scikit(scaled, k) for k in range(1, 11)]

    ours = partial(_labels, frame_of(values), k="auto")
    return Contest(f'`k="auto"`, {size(*values.shape)}', ours, {"scikit-learn": Peer(theirs)})


def silhouettes(values: Array, k: int) -> Contest:
    frame = pk.Cluster(frame_of(values)).kmeans(k=k, **AS_GIVEN)
    return Contest(
        f"Exact silhouette, {size(*values.shape)}",
        lambda: pk.Cluster(frame).silhouette("^x.*$", scale="none")["silhouette"],
        {"scikit-learn": Peer(partial(silhouette_samples, values, frame["cluster"].to_numpy()))},
        same=partial(np.allclose, atol=1e-6),
    )


def scoring(values: Array, k: int, n_rows: int | None = None, n_calls: int = 1) -> Contest:
    """`predict` of the first `n_rows`, with the same centres in both models."""
    frame, peer = frame_of(values), _scikit(values[:5000], k, n_init=1)
    model = pk.Cluster(frame.head(5000)).fit(k=k, **AS_GIVEN)
    peer.cluster_centers_ = model.centers.drop("cluster").to_numpy(order="c")
    frame, values = frame[:n_rows], values[:n_rows]
    job = f"`predict`, {size(*values.shape)}, k={k}"
    if n_calls > 1:
        job += f", {n_calls:,} times"

    def ours() -> list[pl.Series]:
        return [pk.Cluster(frame).predict(model)["cluster"] for _ in range(n_calls)]

    def theirs() -> list[Array]:
        return [peer.predict(values) for _ in range(n_calls)]

    def same(own: list[pl.Series], other: list[Array]) -> bool:
        return (own[0].to_numpy() == other[0]).mean() > 0.99999

    target = 1 if n_rows == 1 else 2
    return Contest(job, ours, {"scikit-learn": Peer(theirs, target)}, same=same)


def scaling(values: Array) -> Contest:
    verbs = pk.Cluster(frame_of(values))
    correction = np.sqrt(1 - 1 / len(values))  # scikit-learn's variance divides by n, ours by n - 1
    return Contest(
        f"`scale`, z-scores, {size(*values.shape)}",
        partial(verbs.scale, method="zscore"),
        {"scikit-learn": Peer(partial(scale, values))},
        same=lambda ours, theirs: np.allclose(ours.to_numpy(), theirs * correction),
    )


def small_groups(make: Any, n: int, d: int, k: int, prepared: bool = False) -> Contest:
    """The peer is a loop, timed on the first groups. Unless `prepared`, both solve one problem."""
    groups = [make(n, d, k, seed) for seed in range(_GROUPS)]
    frame = frame_of(np.concatenate(groups)).with_columns(group=pl.int_range(pl.len()) // n)
    job = f"{_GROUPS:,} groups of {n}×{d}, k={k}, {make.__name__}"
    first = groups[:_LOOPED]

    def loop() -> Array:
        found = [_scikit(scale(group) if prepared else group, k).labels_ for group in first]
        return np.concatenate(found)

    def wcss(labels: Array) -> float:
        return sum(map(wcss_of, first, labels.reshape(-1, n)))

    ours = partial(_labels, frame, k=k, by="group")
    if prepared:
        peer = Peer(loop, target=50, share=_LOOPED / _GROUPS)
        return Contest(f"{job}, the bare call", ours, {"scikit-learn": peer})
    peer = Peer(loop, share=_LOOPED / _GROUPS)
    return Contest(job, partial(ours, **AS_GIVEN), {"scikit-learn": peer}, wcss, 1e-3)


def large_groups(values: Array, n_groups: int, k: int) -> Contest:
    frame = frame_of(values).with_columns(group=pl.int_range(pl.len()) % n_groups)
    groups = [values[first::n_groups].copy() for first in range(n_groups)]
    return Contest(
        f"{n_groups} groups of {size(*groups[0].shape)}, k={k}, the bare call",
        partial(_labels, frame, k=k, by="group"),
        {"scikit-learn": Peer(lambda: [_scikit(scale(group), k) for group in groups])},
    )


def embeddings(name: str, values: Array, k: int, metric: str, effort: str | None = None) -> Contest:
    """Each default search, from an Array column. The peers may sample, but label every row."""
    frame, spherical = pl.DataFrame({"embedding": values}), metric == "cosine"
    job, options = f"{name}, {size(*values.shape)}, k={k}, {metric}", {}
    if effort:
        job, options = f"{job}, {effort}", {"effort": effort}
    if spherical:  # the peers leave this to the caller, and are not charged for it
        values = values / np.linalg.norm(values, axis=1, keepdims=True)

    def by_faiss() -> Array:
        model = faiss.Kmeans(values.shape[1], k, spherical=spherical, min_points_per_centroid=1)
        model.train(values)
        return model.assign(values)[1]

    def by_superkmeans() -> Array:
        model = SuperKMeans(k, values.shape[1], angular=spherical)
        return model.assign_training_points(values, model.train(values))

    return Contest(
        f"Embeddings, {job}",
        partial(_labels, frame, k=k, metric=metric, **options, **AS_GIVEN),
        {"faiss": Peer(by_faiss), "SuperKMeans": Peer(by_superkmeans, target=1.5)},
        partial(wcss_of, values, spherical=spherical),
    )


def write_parts(folder: str, millions: int, width: int, k: int) -> list[str]:
    """Parquet files of Float64 blobs, with Polars' default compression."""
    files = [f"{folder}/{part:03}.parquet" for part in range(millions)]
    for part, file in enumerate(files):
        frame_of(blobs(PART, width, k, part=part)).write_parquet(file)
    return files


def _wcss_in(files: list[str], centers: Array) -> float:
    total = 0.0
    for file in files:
        _, distances = pairwise_distances_argmin_min(pl.read_parquet(file).to_numpy(), centers)
        total += distances @ distances
    return total


def _centers(model: pk.KMeansModel) -> Array:
    return model.centers.drop("cluster").to_numpy()


def _shape(files: list[str]) -> str:
    return size(len(files) * PART, len(pl.read_parquet_schema(files[0])))


def streaming(files: list[str], k: int) -> Contest:
    """The peer streams too, but only one pass of `partial_fit`. Both end with all rows' WCSS."""
    verbs = pk.Cluster(pl.scan_parquet(files))

    def theirs() -> float:
        peer = MiniBatchKMeans(k, random_state=0)
        for file in files:
            for batch in np.split(pl.read_parquet(file).to_numpy(order="c"), 100):
                peer.partial_fit(batch)
        return -sum(peer.score(pl.read_parquet(file).to_numpy(order="c")) for file in files)

    return Contest(
        f"Streaming fit, {_shape(files)}, k={k}",
        lambda: verbs.fit(k=k, streaming=True, **AS_GIVEN).wcss,
        {"MiniBatchKMeans": Peer(theirs)},
        wcss=float,
    )


@contextmanager
def two_workers() -> Iterator[Any]:
    """The client of a local Dask cluster, whose workers have one thread each."""
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        env={"POLARS_MAX_THREADS": "1"},
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        yield client


@contextmanager
def on_dask(files: list[str], k: int) -> Iterator[Contest]:
    """Both contenders start from the files."""
    import dask.dataframe
    import dask_ml.cluster

    parts = [pl.scan_parquet(file) for file in files]

    def ours() -> Array:
        return _centers(pk.fit_distributed(parts, k=k, client=client, scale="none"))

    def theirs() -> Array:
        values = dask.dataframe.read_parquet(files).to_dask_array(lengths=[PART] * len(files))
        return dask_ml.cluster.KMeans(k, random_state=0).fit(values.persist()).cluster_centers_

    with two_workers() as client:
        job = f"Dask, {_shape(files)}, k={k}"
        yield Contest(job, ours, {"dask-ml": Peer(theirs)}, partial(_wcss_in, files), 1e-5)
