"""## Charts and the report

A chart's time is that to build it and its specification, on 10M×8 blobs with a text column.
"""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

import polars_kmeans as pk
from benchmarks.data import blobs, embedding, frame_of
from benchmarks.harness import Row, duration, race

_TENTH = 2.8  # seconds: a tenth of the 57 s of CPU that release 0.1 took, on two cores


def _charts() -> Iterator[Row]:
    frame = frame_of(blobs(10**7, 8, 6)).with_columns(
        side=pl.when(pl.col("x0") > 0).then(pl.lit("up")).otherwise(pl.lit("down"))
    )
    model = pk.Cluster(frame.head(10**5)).fit(k=6, scale="zscore")
    verbs = pk.Cluster(pk.Cluster(frame).predict(model))
    charts = {
        "scatter, 2 columns": lambda: verbs.plot.scatter("x0", "x1"),
        "scatter, 8 columns": verbs.plot.scatter,
        "scatter, in a model's space": lambda: verbs.plot.scatter(model=model),
        "scatter3d": lambda: verbs.plot.scatter3d("x0", "x1", "x2"),
        "box": verbs.plot.box,
        "bar": lambda: verbs.plot.bar("side"),
        "profile": verbs.plot.profile,
        "silhouette": lambda: verbs.plot.silhouette(model=model),
        "steps": lambda: verbs.plot.steps("x0", "x1", k=4, scale="none"),
        "confusion": lambda: verbs.confusion("side").plot(),
    }
    for name, chart in charts.items():
        seconds, text = race({name: lambda chart=chart: chart().to_json(indent=None)}, rounds=2)[
            name
        ]
        yield Row(
            name,
            duration(seconds),
            "",
            f"{len(text) / 1e6:.2f} MB",
            "2 s, 1 MB",
            seconds < 2 and len(text) < 1e6,
        )


def _report() -> Row:
    verbs = pk.Cluster(frame_of(blobs(10**6, 8, 6)))
    times = race(
        {
            "report": lambda: verbs.report(scale="zscore").to_html(),
            "parts": lambda: verbs.stability(k=verbs.choose_k(scale="zscore").k, scale="zscore"),
        },
        rounds=2,
        budget=20,
    )
    (seconds, page), parts = times["report"], times["parts"].seconds
    result = f"{seconds / parts:.2f}× the time, {len(page.encode()) / 1e6:.1f} MB"
    met = seconds <= 2 * parts and len(page.encode()) < 5e6
    return Row(
        "`report`, 1M×8",
        duration(seconds),
        f"{duration(parts)} (our `choose_k` and `stability`)",
        result,
        "2×, 5 MB",
        met,
    )


def _embeddings(folder: Path) -> Row:
    vectors = embedding(folder, "sentences")[:20_000]
    verbs = pk.Cluster(pl.DataFrame({"emb": vectors}).with_row_index("id"))
    job = {"report": lambda: verbs.report(metric="cosine").to_html()}
    seconds, _ = race(job, rounds=2, budget=20)["report"]
    return Row(
        "`report`, 20,000×384, cosine", duration(seconds), "", "", f"{_TENTH} s", seconds <= _TENTH
    )


def run(folder: Path | None) -> Iterator[Row]:
    yield from _charts()
    yield _report()
    if folder:
        yield _embeddings(folder)
