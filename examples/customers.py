"""Segment customers from a table as it comes: an id, skewed money, a typo and some nulls.

It writes output/segments.html and output/segments.json, and needs the `export` extra.
"""

from pathlib import Path

import polars as pl

import polars_kmeans  # noqa: F401

customers = pl.read_csv(Path(__file__).parent.parent / "data/customers.csv")

model = customers.cluster.fit(k="auto")
print(model.preparation)

model = model.with_names({0: "Occasional", 1: "Loyal", 2: "Lapsed"})
report = customers.cluster.report(model=model)
print(report, customers.cluster.rules(model=model, max_leaves=3), sep="\n\n")

Path("output").mkdir(exist_ok=True)
report.save("output/segments.html")
model.save("output/segments.json")
