"""## A scored view in Spark

Queries on a view of `to_sql`, over 100,000 rows of Parquet, against a plain count by cluster on the
same view. Spark runs locally. Its optimiser can take minutes over a formula that has many stages.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pyspark.sql import SparkSession

import polars_kmeans as pk
from benchmarks.data import blobs, frame_of
from benchmarks.harness import Row, agree, duration, race, ratio

N_ROWS, K, MOST = 100_000, 5, 5
MODELS = {
    "20 unscaled columns": (20, {"scale": "none"}),
    "16 columns, cosine": (16, {"metric": "cosine"}),
    "8 columns, Mahalanobis": (8, {"metric": "mahalanobis"}),
    "8 columns, 20 groups": (8, {"by": "store"}),
}
QUERIES = {
    "count": "SELECT cluster, count(*) FROM scored GROUP BY cluster",
    "filter": "SELECT count(*) FROM scored WHERE cluster = 1",
    "join on an id": "SELECT count(*) FROM scored JOIN rows USING (id) WHERE cluster = 1",
    "join on the label": "SELECT count(*) FROM scored JOIN range(1, 2) r ON cluster = r.id",
}


def _queries(spark: SparkSession, file: Path, name: str) -> Iterator[Row]:
    width, options = MODELS[name]
    frame = frame_of(blobs(N_ROWS, width, K)).with_row_index("id").cast({"id": int})
    frame = frame.with_columns(store=frame["id"] % 20)
    model = pk.Cluster(frame).fit("^x.*$", k=K, **options)
    frame.write_parquet(file)
    spark.read.parquet(str(file)).createOrReplaceTempView("rows")
    spark.sql(f"CREATE OR REPLACE TEMP VIEW scored AS {model.to_sql('rows', 'spark')}")

    calls = {job: lambda query=query: spark.sql(query).collect() for job, query in QUERIES.items()}
    times = race(calls, rounds=2, pause=0)
    count = times.pop("count")
    predicted = pk.Cluster(frame).predict(model)["cluster"]
    agree(dict(count.result) == dict(predicted.value_counts().rows()), name)
    for job, (seconds, [(found,)]) in times.items():
        agree(found == (predicted == 1).sum(), f"{name}, {job}")
        peer, cost = f"{duration(count.seconds)} (the count)", seconds / count.seconds
        result, target = f"{ratio(cost)} the time", f"at most {MOST}×"
        yield Row(f"{name}: {job}", duration(seconds), peer, result, target, cost <= MOST)


def run(folder: Path | None) -> Iterator[Row]:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as scratch:
        settings = {
            "spark.master": "local[*]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
            "spark.sql.warehouse.dir": scratch,
        }
        with SparkSession.builder.config(map=settings).getOrCreate() as spark:
            for number, name in enumerate(MODELS):
                yield from _queries(spark, Path(scratch, f"{number}.parquet"), name)
