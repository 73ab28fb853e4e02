"""## Charts and the report

A chart's time is that to build it and its specification, on 10M×8 blobs with a text column.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

import polars_kmeans as pk
from benchmarks.data import blobs, embedding, frame_of
from benchmarks.harness import Row, duration, race


def _row(job: str, write: Callable[[], str]) -> Row:
    seconds, text = race({job: write}, rounds=2, budget=20)[job]
    return Row(job, duration(seconds), "", f"{len(text.encode()) / 1e6:.2f} MB")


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
        yield _row(name, lambda chart=chart: chart().to_json(indent=None))


def run(folder: Path | None) -> Iterator[Row]:
    yield from _charts()
    table = pk.Cluster(frame_of(blobs(10**6, 8, 6)))
    yield _row("`report`, 1M×8", lambda: table.report(scale="zscore").to_html())
    if folder:
        vectors = embedding(folder, "sentences")[:20_000]
        texts = pk.Cluster(pl.DataFrame({"emb": vectors}).with_row_index("id"))
        yield _row("`report`, 20,000×384, cosine", lambda: texts.report(metric="cosine").to_html())
