"""A user's script, which mypy and pyright must accept with these very types."""

from typing import assert_type

import polars as pl

import polars_kmeans as pk

frame = pl.read_csv("data/penguins.csv", null_values="NA")
bill = ["bill_length_mm", "bill_depth_mm"]

labelled = pk.Cluster(frame).kmeans(bill, k=3, scale="zscore", seed=1)
assert_type(labelled, pl.DataFrame)
assert_type(pk.Cluster(frame.lazy()).scale(pl.col(bill), method="robust"), pl.LazyFrame)

model = pk.Cluster(frame).choose_k(bill, methods=["gap"], scale="zscore").model()
assert_type(model, pk.KMeansModel)
assert_type(pk.Cluster(frame.lazy()).predict(model, distance=True), pl.LazyFrame)
assert_type(pk.Cluster(labelled).confusion("species").accuracy, float)
assert_type(pk.Cluster(frame).fit(bill, k=3).with_names({0: "short"}), pk.KMeansModel)
assert_type(pk.Cluster(frame).fit(bill, k=2, by="species"), pk.GroupedModel)
assert_type(pk.ClusterExpr(pl.col(bill)).kmeans(k=2), pl.Expr)
pk.Cluster(labelled).plot.box(bill).to_json()
