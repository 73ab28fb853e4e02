"""## Embeddings

We go from a frame with an Array column to labels; the peers get a ready array and their fastest
BLAS kernel. All have their default search, and the WCSS is that of their labels over all rows.
The search was tuned on the first six cases. The held-out ones played no part in that.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean

import faiss
import numpy as np
import polars as pl
from superkmeans import SuperKMeans
from threadpoolctl import threadpool_info

import polars_kmeans as pk
from benchmarks.data import AS_GIVEN, Array, embedding, wcss_of
from benchmarks.harness import Row, Timed, agree, extra_memory, once, race, size, versus

# With each case, the WCSS of release 0.1 against faiss's, and its time in seconds on two cores.
TUNED = {
    ("sentences", 20): (-0.004, 2.3),
    ("sentences", 200): (-0.004, 8.3),
    ("sentences", 1000): (-0.022, 86),
    ("gpt2", 256): (-0.028, 22),
    ("multilingual", 100): (-0.019, 8.3),
    ("multilingual", 1000): (-0.020, 110),
}
HELD_OUT = [("bert", 50), ("bert", 500), ("t5", 128), ("t5", 2000), ("sentences", 64)]
Scores = dict[str, Timed]  # each contender's time and WCSS


def _ours(frame: pl.DataFrame, k: int, **options: str) -> Array:
    return pk.Cluster(frame).kmeans("embedding", k=k, **AS_GIVEN, **options)["cluster"].to_numpy()


def _faiss(values: Array, k: int, spherical: bool) -> Array:
    model = faiss.Kmeans(values.shape[1], k, spherical=spherical, min_points_per_centroid=1)
    model.train(values)
    return model.assign(values)[1]


def _super(values: Array, k: int, spherical: bool) -> Array:
    model = SuperKMeans(k, values.shape[1], angular=spherical)
    return model.assign_training_points(values, model.train(values))


def _contest(values: Array, k: int, metric: str) -> Scores:
    frame, spherical = pl.DataFrame({"embedding": values}), metric == "cosine"
    if spherical:  # the peers leave this to the caller, and are not charged for it
        values = values / np.linalg.norm(values, axis=1, keepdims=True)
    calls = {
        "ours": partial(_ours, frame, k, metric=metric),
        "quick": partial(_ours, frame, k, metric=metric, effort="quick"),
        "faiss": partial(_faiss, values, k, spherical),
        "SuperKMeans": partial(_super, values, k, spherical),
    }
    if not spherical:
        calls["thorough"] = partial(_ours, frame, k, effort="thorough")
    _ours(frame.head(10_000), 20, metric=metric)
    return {
        name: Timed(seconds, wcss_of(values, labels, spherical))
        for name, (seconds, labels) in race(calls, rounds=3, budget=0.5).items()
    }


def _excess(scores: Scores, name: str, peer: str) -> float:
    return scores[name].result / scores[peer].result - 1


def _default(job: str, scores: Scores) -> Row:
    excess = {peer: _excess(scores, "ours", peer) for peer in ("faiss", "SuperKMeans")}
    note = "WCSS " + ", ".join(f"{share:+.2%} on {peer}" for peer, share in excess.items())
    times = {name: scores[name] for name in ("ours", "faiss")}
    return versus(job, times, 2, note, max(excess.values()) <= 0)


def _quick(job: str, scores: Scores) -> Row:
    times = {"ours": scores["quick"], "SuperKMeans": scores["SuperKMeans"]}
    return versus(
        f"{job}, quick", times, None, f"WCSS {_excess(scores, 'quick', 'SuperKMeans'):+.2%}"
    )


def _thorough(job: str, scores: Scores, earlier: float, seconds: float) -> Row:
    excess, ours = (
        (1 + _excess(scores, "thorough", "faiss")) / (1 + earlier) - 1,
        scores["thorough"],
    )
    times = {"ours": ours, "0.1, as recorded": Timed(seconds, None)}
    return versus(f"{job}, thorough", times, 5, f"WCSS {excess:+.2%}", excess <= 0.002)


def _mean(job: str, cases: list[Scores], name: str, peer: str, goal: tuple[int, float]) -> Row:
    ratio = geometric_mean(case[peer].seconds / case[name].seconds for case in cases)
    excess = fmean(_excess(case, name, peer) for case in cases)
    result, target = f"{ratio:.1f}×; WCSS {excess:+.2%}", f"{goal[0]}×; {goal[1]:+.0%}"
    return Row(job, "", peer, result, target, ratio >= goal[0] and excess <= goal[1])


def _cases(folder: Path | None, title: str, cases: list[tuple[str, int]]) -> Iterator[Row]:
    found = []
    for name, k in (case for case in cases if folder or case[0] != "sentences"):
        values = embedding(folder, name)
        for metric in "euclidean", "cosine":
            job = f"{name}, {size(*values.shape)}, k={k}, {metric}"
            found.append(scores := _contest(values, k, metric))
            yield from (_default(job, scores), _quick(job, scores))
            if metric == "euclidean" and (name, k) in TUNED:
                yield _thorough(job, scores, *TUNED[name, k])
    yield _mean(f"Mean of the {title} cases", found, "ours", "faiss", (4, -0.01))
    yield _mean(f"Mean of the {title} cases, quick", found, "quick", "SuperKMeans", (2, 0))


def _million(k: int = 4096) -> Iterator[Row]:
    """Four noisy copies of a real matrix. One iteration of faiss is at least its flat search."""
    values = np.tile(embedding(None, "multilingual")[:250_000], (4, 1))
    values += (
        0.3 * values[:9999].std() * np.random.default_rng(0).standard_normal(values.shape, "f")
    )
    frame, fits, job = pl.DataFrame({"embedding": values}), [], f"{size(*values.shape)}, k={k}"
    extra = extra_memory(lambda: fits.append(once(partial(pk.Cluster(frame).fit, k=k, **AS_GIVEN))))
    model, index = fits[0].result, faiss.IndexFlatL2(values.shape[1])
    index.add(model.centers["embedding"].to_numpy())
    ours = once(lambda: pk.Cluster(frame).predict(model)["cluster"].to_numpy())
    flat = once(lambda: index.search(values, 1)[1].ravel())
    agree((ours.result == flat.result).mean() > 0.999, job)
    four = Timed(4 * flat.seconds, None)
    yield versus(job, {"ours": fits[0], "four iterations of faiss": four}, 1)
    share = extra / values.nbytes
    yield Row("Its extra memory", "", "", f"{share:.2f}× the features", "1.5×", share <= 1.5)
    yield versus("Its `predict`", {"ours": ours, "faiss's flat search": flat}, 2)


def run(folder: Path | None) -> Iterator[Row]:
    kernels = sorted({each["architecture"] for each in threadpool_info() if "architecture" in each})
    yield Row("The peers' BLAS kernels", "", ", ".join(kernels), "")
    yield from _cases(folder, "tuned", [*TUNED])
    yield from _cases(folder, "held-out", HELD_OUT)
    yield from _million()
