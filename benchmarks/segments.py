"""## Outcomes, keywords and transitions

`keywords` beside the same job through scikit-learn: `CountVectorizer` marks each text's words and
pairs of words, a sparse product sums them by cluster, and the eight of highest score are kept. The
texts are made up: 5 to 40 words by Zipf's law from 30,000, with 20 topics that each favour a few.
Then each verb at its usual size and at ten times that, with the larger call's peak of extra memory.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer

import polars_kmeans as pk
from benchmarks.harness import Contest, Peer, Row, duration, extra_memory, once

TOPICS, VOCABULARY = 20, 30_000


def texts(n: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    letters = np.array([*"abcdefghijklmnopqrstuvwxyz"])
    words = pl.Series(
        ["".join(rng.choice(letters, rng.integers(2, 10))) for _ in range(VOCABULARY)]
    )
    topics, rows = rng.integers(TOPICS, size=n), np.arange(n).repeat(rng.integers(5, 41, n))
    common = (VOCABULARY ** rng.random(len(rows))).astype(int) - 1
    topical = 1000 + 20 * topics[rows] + rng.geometric(0.3, len(rows)).clip(max=20)
    tokens = words.gather(np.where(rng.random(len(rows)) < 0.1, topical, common))
    each = pl.DataFrame({"row": rows, "text": tokens}).group_by("row", maintain_order=True)
    return each.agg(pl.col("text").str.join(" ")).select("text", cluster=topics)


def customers(n: int, seed: int = 0) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "id": rng.permutation(n + n // 10)[:n],
            "cluster": rng.integers(6, size=n, dtype=np.int32),
            "churn": pl.Series(["No", "No", "Yes"]).gather(rng.integers(3, size=n)),
            "revenue": rng.lognormal(size=n),
        }
    )


def _keywords(frame: pl.DataFrame) -> list[list[str]]:
    return pk.Cluster(frame).keywords("text")["keywords"].to_list()


def _scikit_keywords(frame: pl.DataFrame, longest: int) -> list[list[str]]:
    vectorizer = CountVectorizer(binary=True, ngram_range=(1, longest))
    marks, labels = vectorizer.fit_transform(frame["text"].to_list()), frame["cluster"].to_numpy()
    members = csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    counts, sizes = (members @ marks).tocsr(), np.bincount(labels)
    totals, terms, found = counts.sum(axis=0), vectorizer.get_feature_names_out(), []
    for cluster, size in enumerate(sizes):
        own = counts[[cluster]]
        others = (totals[own.indices] - own.data + 0.5) / (len(labels) - size + 0.5)
        scores = own.data / size * np.log1p(own.data / size / others) ** 2
        found.append(terms[own.indices[np.argsort(-scores)[:8]]].tolist())
    return found


def _lead_alike(ours: list[list[str]], theirs: list[list[str]]) -> bool:
    return [each[0] for each in ours] == [each[0] for each in theirs]


def _growth(job: str, prepared: Callable[[int], Callable[[], object]], usual: int) -> Row:
    small = prepared(usual)
    before, large, times = min(once(small).seconds for _ in range(3)), prepared(10 * usual), []
    peak = extra_memory(lambda: times.append(once(large).seconds))
    return Row(
        f"{job}, {usual:,} to {10 * usual:,} rows",
        f"{duration(before)} to {duration(times[0])}",
        result=f"{times[0] / before:.1f}× the time; {peak / 1e6:.0f} MB",
    )


def run(folder: Path | None) -> Iterator[Row]:
    for n in (3_000, 100_000):
        frame = texts(n)
        for longest, peer in (2, "`CountVectorizer`"), (1, "`CountVectorizer`, without phrases"):
            peers = {peer: Peer(partial(_scikit_keywords, frame, longest), target=3)}
            job = f"`keywords`, {n:,} texts"
            contest = Contest(job, partial(_keywords, frame), peers, same=_lead_alike)
            yield contest.row(has_target=longest == 2)
    yield _growth("`keywords`", lambda n: partial(_keywords, texts(n)), 100_000)
    yield _growth(
        "`outcomes`",
        lambda n: partial(pk.Cluster(customers(n)).outcomes, "churn", "revenue"),
        10**6,
    )
    yield _growth(
        "`transitions`",
        lambda n: partial(pk.Cluster(customers(n)).transitions, customers(n, seed=1), "id"),
        10**6,
    )
