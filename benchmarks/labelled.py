"""## Real tables with published classes

The adjusted Rand index against the classes, as a mean over the tables in the folder `labelled`.
It is 1 for a perfect match and 0 for chance, and several tables have classes that no clustering
finds. A null label counts as one more cluster. scikit-learn gets median filling and ten starts.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.impute import SimpleImputer
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import scale

import polars_kmeans as pk
from benchmarks.data import Array
from benchmarks.harness import Row

MOST_BELOW = 0.15
Scores = dict[str, float]


class Labelled(NamedTuple):
    frame: pl.DataFrame
    classes: Array

    @property
    def k(self) -> int:
        return int(self.classes.max()) + 1


def read(path: Path) -> Labelled:
    frame = pl.read_parquet(path)
    return Labelled(frame.drop("label"), np.unique(frame["label"], return_inverse=True)[1])


def ours(table: Labelled, **options: Any) -> Array:
    labelled = pk.Cluster(table.frame).kmeans(**{"k": table.k, **options})
    return labelled["cluster"].fill_null(-1).to_numpy()


def peer(table: Labelled, zscore: bool = True, choose: bool = False) -> Array:
    """If `choose`, take the k from 2 to 10 that has the greatest silhouette."""
    values = SimpleImputer(strategy="median").fit_transform(table.frame.to_numpy())
    values = scale(values) if zscore else values
    ks = range(2, 11) if choose else [table.k]
    found = [KMeans(k, n_init=10, random_state=0).fit_predict(values) for k in ks]
    return max(found, key=partial(silhouette_score, values)) if choose else found[0]


def _scores(tables: dict[str, Labelled], method: Callable[..., Array], **options: Any) -> Scores:
    return {
        name: adjusted_rand_score(table.classes, method(table, **options))
        for name, table in tables.items()
    }


def _mean(job: str, own: Scores, peers: Scores | None = None, target: float | None = None) -> Row:
    mean = float(np.mean([*own.values()]))
    theirs = f"{np.mean([*peers.values()]):.3f} (scikit-learn)" if peers else ""
    return Row(job, f"{mean:.3f}", theirs, "", str(target or ""), target and mean >= target)


def _count(job: str, holds: dict[str, bool], share: float) -> Row:
    missed = [name for name, held in holds.items() if not held]
    count = len(holds) - len(missed)
    note = f"not {', '.join(missed)}" if missed else ""
    met = count >= share * len(holds)
    return Row(job, f"{count} of {len(holds)}", "", note, f"{share:.0%}", met)


def _at_the_true_k(tables: dict[str, Labelled]) -> Iterator[Row]:
    scores = partial(_scores, tables)
    bare, zscores, unscaled = scores(ours), scores(peer), scores(peer, zscore=False)
    yield _mean("The bare call, at the true k", bare, zscores, 0.43)
    yield _mean('`scale="zscore"`', scores(ours, scale="zscore"), zscores)
    yield _mean('`scale="none"`', scores(ours, scale="none"), unscaled)
    near = {name: bare[name] >= min(zscores[name], unscaled[name]) - MOST_BELOW for name in tables}
    yield _count(f"Never {MOST_BELOW} below both plain z-scores and no scaling", near, 1)
    shaped = scores(ours, metric="mahalanobis")
    yield _mean('`metric="mahalanobis"`', shaped, target=0.46)
    for name in sorted({"iris", "penguins"} & {*tables}):
        yield _mean(f"The same on {name}", {name: shaped[name]}, target=0.88)


def _with_k_chosen(tables: dict[str, Labelled]) -> Iterator[Row]:
    @cache
    def chosen(name: str, copies: int = 1, **options: Any) -> int:
        return pk.Cluster(pl.concat([tables[name].frame] * copies)).fit(k="auto", **options).k

    def agreeing(name: str) -> int:
        return max(Counter(chosen(name, seed=seed) for seed in range(10)).values())

    auto, by_silhouette = _scores(tables, ours, k="auto"), _scores(tables, peer, choose=True)
    yield _mean('`k="auto"`, against z-scores and the silhouette', auto, by_silhouette, 0.4)
    yield _mean("The same with `k_min=1`", _scores(tables, ours, k="auto", k_min=1))
    yield _mean("The bare call, always with k=3", _scores(tables, ours, k=3))
    yield _count("The same k for 9 of 10 seeds", {n: agreeing(n) >= 9 for n in tables}, 0.85)
    longer = {name: chosen(name, k_max=20) == chosen(name) for name in tables}
    yield _count("The same k for `k_max` 10 and 20", longer, 0.85)
    copied = {name: chosen(name, copies=3) == chosen(name) for name in tables}
    yield _count("The same k for three copies of the table", copied, 1)


def run(folder: Path | None) -> Iterator[Row]:
    if folder:
        tables = {path.stem: read(path) for path in sorted(folder.glob("labelled/*.parquet"))}
        yield from _at_the_true_k(tables)
        yield from _with_k_chosen(tables)
