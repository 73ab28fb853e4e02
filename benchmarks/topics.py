"""## Choosing k on embeddings

The score is the adjusted Rand index against the publishers' labels, for the sets in the folder
`texts`. The peer is UMAP followed by scikit-learn's HDBSCAN, with BERTopic's default settings: 15
neighbours, 5 components, no least distance, and clusters of at least 10. Its noise counts as one
more cluster, or else takes the label of the nearest clustered row. Both are timed warm.

The larger sets are real sentences, or topics planted in 384 columns. On those, the time to choose
k is given in fits at the chosen k.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

import polars_kmeans as pk
from benchmarks.data import Array
from benchmarks.harness import Row, Timed, duration, once, race, size, versus

MOST_FITS = 30


def _cluster(vectors: Array) -> pk.Cluster:
    return pk.Cluster(pl.DataFrame({"embedding": vectors}))


def _ours(vectors: Array) -> Array:
    return _cluster(vectors).kmeans(k="auto", metric="cosine")["cluster"].to_numpy()


def _peer(vectors: Array) -> tuple[Array, Array]:
    """The labels, and the map on which they were found."""
    from umap import UMAP  # which takes a while to import

    mapped = UMAP(15, 5, metric="cosine", min_dist=0.0, low_memory=False).fit_transform(vectors)
    return HDBSCAN(min_cluster_size=10, copy=True).fit_predict(mapped), mapped


def _with_noise_assigned(labels: Array, mapped: Array) -> Array:
    return KNeighborsClassifier(1).fit(mapped[labels >= 0], labels[labels >= 0]).predict(mapped)


def _against_umap(sets: dict[str, tuple[Array, Array]]) -> Iterator[Row]:
    some = next(iter(sets.values()))[0][:500]
    _ours(some), _peer(some)  # both compile
    scores, seconds = [], []
    for name, (vectors, truth) in sets.items():
        ours, peer = race({"ours": partial(_ours, vectors)})["ours"], once(partial(_peer, vectors))
        found = ours.result, peer.result[0], _with_noise_assigned(*peer.result)
        scores.append([adjusted_rand_score(truth, labels) for labels in found])
        seconds.append([ours.seconds, peer.seconds])
        job = f"Score on {name}, {len(np.unique(truth))} classes"
        yield _scores(job, *scores[-1])._replace(result=f"k={ours.result.max() + 1}")
    own, *theirs = np.mean(scores, axis=0).tolist()
    yield _scores("The mean score", own, *theirs)._replace(
        target="0.58, and above the peer", met=own >= max(0.58, *theirs)
    )
    times = [Timed(total, None) for total in np.sum(seconds, axis=0).tolist()]
    yield versus("The time for all", {"ours": times[0], "UMAP and HDBSCAN": times[1]}, 5)


def _scores(job: str, own: float, peer: float, assigned: float) -> Row:
    return Row(job, f"{own:.3f}", f"{peer:.3f}; {assigned:.3f} with its noise assigned")


def _planted(n_rows: int, k: int) -> Array:
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((n_rows, 384), np.float32)
    vectors += rng.standard_normal((k, 384), np.float32)[rng.integers(k, size=n_rows)] / 2
    return vectors


def _in_fits(name: str, vectors: Array) -> Iterator[Row]:
    cluster = _cluster(vectors)
    fit = partial(cluster.fit, metric="cosine")
    calls = {
        '`k="auto"`': partial(fit, k="auto"),
        "`choose_k`": partial(cluster.choose_k, metric="cosine"),
    }
    times = race(calls, rounds=3)
    k = times["`choose_k`"].result.k
    one = race({"fit": partial(fit, k=k)})["fit"].seconds
    for call, (seconds, _) in times.items():
        job, fits = f"{call}, {name}, {size(*vectors.shape)}", seconds / one
        peer, met = f"{duration(one)} (one fit, k={k})", fits <= MOST_FITS
        yield Row(job, duration(seconds), peer, f"{fits:.0f} fits", f"{MOST_FITS} fits", met)


def _every_k(vectors: Array) -> Row:
    call = partial(_cluster(vectors).choose_k, k_max=50, metric="cosine")
    seconds = race({"ours": call})["ours"].seconds
    job = f"`choose_k` with `k_max=50`, {size(*vectors.shape)}"
    return Row(job, duration(seconds), "", "", "4 s", seconds <= 4)


def run(folder: Path | None) -> Iterator[Row]:
    if folder:
        frames = {path.stem: pl.read_parquet(path) for path in sorted(folder.glob("texts/*"))}
        sets = {
            name: (frame["embedding"].to_numpy().astype(np.float32), frame["label"].to_numpy())
            for name, frame in frames.items()
        }
        yield from _against_umap(sets)
        yield _every_k(sets["snippets"][0])
        yield from _in_fits("sentences", np.load(folder / "sentences.npy").astype(np.float32))
    for n_rows in (40_000, 400_000):
        for k in (5, 150):
            yield from _in_fits(f"{k} topics", _planted(n_rows, k))
