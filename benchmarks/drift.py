"""## Drift

A fresh sample comes from the source of the training rows, which has long tails, zeros and nulls.
The real tables are halved: one half is fitted, and the other is broken but for one row, or split
into its segments. The checks were tuned on every other table, and the rest were held out.
"""

import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

import polars_kmeans as pk
from benchmarks.harness import Row

FACTORS = {"null": None, "0": 0, "a thousandth": 1e-3, "a tenth": 0.1, "times 100": 100}
TUNED_ON = {
    *("crabs", "dermatology", "fish", "hpc", "iris", "musk", "penguins", "seeds", "shuttle"),
    *("vowel", "wholesale", "wisconsin"),
}

Case = tuple[str, pl.DataFrame, pk.KMeansModel, list[str]]  # with the columns to be named


def run(folder: Path | None) -> Iterator[Row]:
    for n_rows in (1, 30, 1000, 10**6):
        yield _false_alarms(n_rows)
    if folder:
        paths = sorted(folder.glob("labelled/*.parquet"))
        yield from _real_tables("Tuned", [path for path in paths if path.stem in TUNED_ON])
        yield from _real_tables("Held out", [path for path in paths if path.stem not in TUNED_ON])


def _sample(n_rows: int, rng: np.random.Generator) -> pl.DataFrame:
    group = rng.integers(3, size=n_rows)
    columns = {
        "spend": rng.lognormal(3 + group, 1),
        "orders": rng.poisson(1 + 3 * group),
        "refunds": rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.2),
        "age": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(30 + 10 * group, 8)),
    }
    return pl.DataFrame(columns)


def _warning(batch: pl.DataFrame, model: pk.KMeansModel) -> str:
    with warnings.catch_warnings(record=True, action="always") as caught:
        batch.cluster.predict(model)
    return "".join(str(each.message) for each in caught)


def _false_alarms(n_rows: int, n_tries: int = 100) -> Row:
    rng, alarms = np.random.default_rng(n_rows), 0
    for attempt in range(n_tries):
        model = _sample((100, 1000, 10_000)[attempt % 3], rng).cluster.fit(k=4, n_init=1)
        batch = _sample(n_rows, rng)
        alarms += bool(_warning(batch, model)) or not batch.cluster.drift(model).ok
    job = f"False alarms on fresh batches of {n_rows:,}"
    return Row(job, f"{alarms} of {n_tries}", "", "", "1 in 100", alarms <= n_tries / 100)


def _real_tables(title: str, paths: list[Path]) -> Iterator[Row]:
    tried, warned, drifted = Counter[str](), Counter[str](), Counter[str]()
    frames = (pl.read_parquet(path).sample(fraction=1, shuffle=True, seed=0) for path in paths)
    for frame in (frame.head(4000) for frame in frames if frame.height >= 140):
        for job, batch, model, names in _cases(frame[::2], frame[1::2]):
            message = _warning(batch, model)
            tried[job] += 1
            warned[job] += any(repr(name) in message for name in names) if names else bool(message)
            drifted[job] += not batch.cluster.drift(model).ok
    for job, n in tried.items():
        yield Row(f"{title}: {job}", f"{warned[job]} of {n} warn, {drifted[job]} drift", "", "")


def _cases(old: pl.DataFrame, new: pl.DataFrame) -> Iterator[Case]:
    model = old.drop("label").cluster.fit(k=4, n_init=1)
    features = model.features
    new = new.cast(dict.fromkeys(features, pl.Float64))

    def broken(*columns: pl.Series) -> pl.DataFrame:
        return pl.concat([new[:1], new.with_columns(columns)[1:]])

    yield "the other half", new, model, []
    for segment in new.cluster.predict(model).drop_nulls("cluster").partition_by("cluster"):
        yield "one segment", segment, model, []
    names = [name for name in features if new[name].n_unique() > 4][:3]
    for name in names:
        for change, factor in FACTORS.items():
            yield f"one column {change}", broken(new[name] * factor), model, [name]
    for a, b in combinations(names, 2):
        yield "two columns swapped", broken(new[a].alias(b), new[b].alias(a)), model, [a, b]
    scaled = old.cluster.scale(features).cluster.fit(features, k=4, n_init=1)
    yield "raw rows for a scaled model", new, scaled, features
    yield "scaled twice", new.cluster.scale(features), model, features
    old, new = (half.with_columns(kind=pl.format("class {}", "label")) for half in (old, new))
    mixed = old.cluster.fit(*names, "kind", k=4, n_init=1)
    yield "levels in upper case", broken(new["kind"].str.to_uppercase()), mixed, ["kind"]
