"""## Drift

A fresh sample comes from the source of the training rows, which has long tails, zeros and nulls.
The real tables are halved: one half is fitted, and the other is broken in one column or split into
its segments.
"""

import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import polars_kmeans as pk
from benchmarks.harness import Row, duration, race, size

FACTORS = {"null": None, "0": 0, "a thousandth": 1e-3, "a tenth": 0.1, "times 100": 100}


def run(folder: Path | None) -> Iterator[Row]:
    for n_rows in (300, 10**7):
        yield from _speed(n_rows)
    for n_rows in (1, 30, 1000, 10**6):
        yield _false_alarms(n_rows)
    if folder:
        yield from _real_tables(sorted(folder.glob("labelled/*.parquet")))


def _speed(n_rows: int) -> Iterator[Row]:
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(8, n_rows)), orient="col")
    model = frame.head(10_000).cluster.fit(k=8)

    def unchecked() -> None:
        with patch("polars_kmeans._model.watch.Batch.fault", lambda _: None):
            predict()

    def predict() -> None:
        for _ in range(calls):
            frame.cluster.predict(model)

    calls = max(10**6 // n_rows, 1)
    times = race({"predict": predict, "unchecked": unchecked})
    checked, plain = (timed.seconds / calls for timed in times.values())
    job = f"`predict` of {size(n_rows, 8)}, with and without its check"
    yield Row(
        job,
        duration(checked),
        duration(plain),
        f"{checked / plain - 1:+.0%}",
        "+10%",
        checked <= 1.1 * plain,
    )
    if calls == 1:
        drift = race({"drift": lambda: frame.cluster.drift(model)})["drift"].seconds
        job = f"`drift` of {size(n_rows, 8)}, against `predict`"
        yield Row(
            job,
            duration(drift),
            duration(checked),
            f"{drift / checked:.1f}×",
            "3×",
            drift <= 3 * checked,
        )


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


def _real_tables(paths: list[Path]) -> Iterator[Row]:
    tried, warned, drifted = Counter[str](), Counter[str](), Counter[str]()
    for path in paths:
        frame = pl.read_parquet(path).sample(fraction=1, shuffle=True, seed=0).head(6000)
        if frame.height < 140:
            continue
        model = frame[::2].cluster.fit(k=4)
        for job, batch, name in _batches(frame[1::2], model):
            tried[job] += 1
            warned[job] += name in (message := _warning(batch, model)) and bool(message)
            drifted[job] += not batch.cluster.drift(model).ok
    for job, n in tried.items():
        yield Row(job, f"{warned[job]} of {n} warn, {drifted[job]} drift", "", "")


def _batches(rows: pl.DataFrame, model: pk.KMeansModel) -> Iterator[tuple[str, pl.DataFrame, str]]:
    yield "Real tables: the other half", rows, ""
    for segment in rows.cluster.predict(model).drop_nulls("cluster").partition_by("cluster"):
        yield "Real tables: one segment", segment, ""
    for name in [name for name in model.features if rows[name].n_unique() > 4][:3]:
        for change, factor in FACTORS.items():
            broken = rows.with_columns(rows[name].cast(float) * factor)
            yield f"Real tables: one column {change}", broken, repr(name)
