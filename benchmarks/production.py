"""## Production

Rules describe the clusters of a z-scored fit (digits and letter: unscaled). Their target is the
share of labels that the better of CART and ExShallow (at k leaves) or ExKMC (at 4k) keeps, as
measured with the authors' programs. The peer is CART on our own labels.
SQL is timed in DuckDB against `predict`.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.tree import DecisionTreeClassifier

import polars_kmeans as pk
from benchmarks.data import AS_GIVEN, blobs, frame_of, published, zscored
from benchmarks.harness import Row, agree, duration, race, size, versus

# For each table: k, and the percent to keep with k leaves and with 4k.
KEPT = {
    "wine": (3, 93, 100),
    "statlog": (7, 93, 99),
    "digits": (10, 73, 88),
    "letter": (26, 66, 81),
}
LETTER_ROWS = 4000


def run(folder: Path | None) -> Iterator[Row]:
    for name in KEPT if folder else ["digits"]:
        yield from _labels_kept(name, _values(folder, name))
    yield _rules_speed(10**6, 10, 8)
    yield _groups(10_000, 200, 3)
    yield _sql(10**6, 10, 8)


def _values(folder: Path | None, name: str) -> np.ndarray:
    if name == "digits":
        return load_digits().data
    values = published(folder, name)[0]
    return values[:LETTER_ROWS] if name == "letter" else zscored(values[:, values.std(axis=0) > 0])


def _labels_kept(name: str, values: np.ndarray) -> Iterator[Row]:
    k, *targets = KEPT[name]
    frame = frame_of(values).cluster.kmeans(pl.all(), k=k, **AS_GIVEN)
    for n_leaves, target in zip([k, 4 * k], targets, strict=True):
        rules = frame.cluster.rules(pl.exclude("cluster"), max_leaves=n_leaves)
        cart = DecisionTreeClassifier(max_leaf_nodes=n_leaves, random_state=0)
        described = rules.table["cluster"].n_unique()
        yield Row(
            f"Labels kept by {n_leaves} rules, {name}, k={k}",
            f"{rules.agreement:.1%}",
            f"{cart.fit(values, frame['cluster']).score(values, frame['cluster']):.1%} (CART)",
            f"{described} of {k} clusters have a rule",
            f"{target}%",
            100 * rules.agreement >= target and described == k,
        )


def _rules_speed(n: int, d: int, k: int) -> Row:
    values = blobs(n, d, k)
    frame = frame_of(values).cluster.kmeans(k=k, **AS_GIVEN)
    labels, cart = frame["cluster"].to_numpy(), DecisionTreeClassifier(max_leaf_nodes=2 * k)
    times = race({"ours": frame.cluster.rules, "scikit-learn": lambda: cart.fit(values, labels)})
    ours, theirs = times["ours"].result.agreement, cart.score(values, labels)
    note = f"keeps {ours:.1%} of the labels against {theirs:.1%}"
    return versus(f"`rules`, {size(n, d)}, {2 * k} leaves", times, note=note)


def _groups(n_groups: int, n: int, k: int) -> Row:
    frame = frame_of(blobs(n_groups * n, 3, k))
    features = frame.columns
    frame = frame.with_columns(group=np.random.default_rng(0).permutation(frame.height) // n)

    def through_a_file() -> pl.DataFrame:
        with tempfile.TemporaryDirectory() as folder:
            frame.cluster.fit(features, k=k, by="group").save(path := Path(folder, "models.json"))
            return frame.cluster.predict(pk.GroupedModel.load(path))

    ours, direct = race(
        {"ours": through_a_file, "direct": lambda: frame.cluster.kmeans(features, k=k, by="group")},
        budget=8,
    ).values()
    job = f"Fit, save, load and predict, {n_groups:,} groups of {size(n, 3)}, k={k}"
    agree(ours.result.equals(direct.result), job)
    ratio, peer = ours.seconds / direct.seconds, f"{duration(direct.seconds)} (`kmeans(by=)`)"
    return Row(job, duration(ours.seconds), peer, f"{ratio:.2f}× the time")


def _sql(n: int, d: int, k: int) -> Row:
    frame, database = frame_of(blobs(n, d, k)), duckdb.connect()
    model = frame.cluster.fit(k=k)
    database.register("frame", frame.to_arrow()).execute("CREATE TABLE rows AS FROM frame")
    query = f"SELECT cluster FROM ({model.to_sql('rows')})"
    times = race(
        {
            "ours": lambda: database.sql(query).pl(),
            "`predict`": lambda: frame.cluster.predict(model).select("cluster"),
        }
    )
    job = f"`to_sql` in DuckDB, {size(n, d)}, k={k}"
    agree(times["ours"].result.equals(times["`predict`"].result), job)
    return versus(job, times, note="the same labels")
