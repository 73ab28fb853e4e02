"""A batch against the training data, share by share."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import MOST_VALUES, Array, most_rows
from polars_kmeans._data.columns import key_names, numbered, read, side_by_side
from polars_kmeans._data.memory import cut
from polars_kmeans._evaluate.changes import cluster_changes, feature_changes, group_changes
from polars_kmeans._model.broken import Fault
from polars_kmeans._model.grouped import GroupedModel
from polars_kmeans._model.labels import Outputs
from polars_kmeans._model.model import KMeansModel, check_model
from polars_kmeans._model.predict import places_of, predict
from polars_kmeans._model.watch import Training
from polars_kmeans._prepare.census import Counts, add_counts
from polars_kmeans.errors import ClusterError

if TYPE_CHECKING:
    from polars_kmeans._charts.layout import Chart

_SHARES = ["then", "now", "drifted"]
_NAMED = 3  # columns in the reason


@dataclass(frozen=True, eq=False, repr=False)
class Drift:
    """Whether a batch is like the rows that a model was fitted on.

    Attributes
    ----------
    ok
        False if the batch looks broken, or if some share of its rows has changed by more than
        chance, and by enough to matter.
    reason
        The verdict in a sentence or two.
    features
        A row for each feature: its `column`, the kind of `rows` whose share changed most, that
        share `then` and `now`, and whether it `drifted`.
    clusters
        A row for each `cluster`: its share `then` and `now`, and whether it `drifted`. With a model
        for each group, the keys come first, and `now` is null for a group without rows.
    n_rows
        The rows in the batch.
    """

    ok: bool
    reason: str
    features: pl.DataFrame
    clusters: pl.DataFrame
    n_rows: int

    def plot(self) -> Chart:
        """Each share then and now, with those that drifted in colour."""
        from polars_kmeans._charts.drift import drift_chart

        features = self.features.select(*_SHARES, line=pl.format("{} {}", "column", "rows"))
        clusters = self.clusters.select(_SHARES).with_columns(line=pl.Series(_names(self.clusters)))
        clusters = clusters.drop_nulls("now")
        return drift_chart(features, clusters, ok=self.ok, reason=self.reason)

    def __repr__(self) -> str:
        return f"Drift: {self.reason}\n{self.features}"

    def _repr_html_(self) -> str:
        return f"<p>Drift: {escape(self.reason)}</p>{self.features._repr_html_()}"


class _Seen(NamedTuple):
    counts: Counts
    sizes: Array  # the rows in each cluster
    n_strays: int  # rows whose group has no model
    fault: Fault | None  # if every part of the batch shows one


def find_drift(frame: pl.DataFrame | pl.LazyFrame, model: KMeansModel | GroupedModel) -> Drift:
    """The verb `drift`."""
    if not isinstance(model, GroupedModel):
        check_model(model)
    counts, sizes, n_strays, fault = _read(frame, model)
    if not counts.n_rows:
        raise ClusterError("The batch has no rows. Check the filters and joins that made it.")
    features, clusters = feature_changes(_training(model).baseline, counts), _clusters(model, sizes)
    if n_strays and isinstance(model, GroupedModel):
        features.extend(group_changes(model._training, model.by, n_strays, counts.n_rows))
    if fault:
        features = features.with_columns(pl.col("drifted") | pl.col("column").is_in(fault.columns))
    ok = not (features["drifted"].any() or clusters["drifted"].any())
    reason = fault.message if fault else _reason(features, clusters, counts.n_rows)
    return Drift(ok, reason, features.drop("log_ratio"), clusters.drop("log_ratio"), counts.n_rows)


def _training(model: KMeansModel | GroupedModel) -> Training:
    return model._training if isinstance(model, GroupedModel) else model._fitted.training


def _read(frame: pl.DataFrame | pl.LazyFrame, model: KMeansModel | GroupedModel) -> _Seen:
    keys = key_names(frame.collect_schema(), getattr(model, "by", None))
    columns = [*model._recipe.inputs(frame.lazy()).columns, *keys]
    if isinstance(frame, pl.DataFrame):
        return _see(model, read(frame, columns))
    seen = _see(model, read(frame.clear(), columns))
    for batch in frame.select(numbered(columns)).collect_batches(
        chunk_size=most_rows(model._recipe.encoding.width)
    ):
        seen = _merge([seen, _see(model, batch)])
    return seen


def _see(model: KMeansModel | GroupedModel, frame: pl.DataFrame) -> _Seen:
    training, faults, n_strays = _training(model), list[Fault](), 0
    if isinstance(model, GroupedModel):
        (labels,) = model._predict(frame, Outputs(), None, lambda _: None, faults.append)
        groups, frame = model._find(frame[:, -len(model.by) :]), frame[:, : -len(model.by)]
        places, n_strays = model._places(groups, labels), int((groups < 0).sum())
    else:
        places = places_of(predict(model._fitted, Outputs(), frame, report=faults.append)[0])
    census = training.baseline.census
    counts = pool.feed(census.of_rows, map(census.encoding.numbers, cut(frame, census.encoding)))
    tally = partial(np.bincount, minlength=training.sizes.size)
    sizes = pool.run(tally, np.array_split(places, len(places) // MOST_VALUES * 8 + 1))
    return _Seen(add_counts([*counts]), np.sum(sizes, axis=0), n_strays, next(iter(faults), None))


def _clusters(model: KMeansModel | GroupedModel, sizes: Array) -> pl.DataFrame:
    changes = cluster_changes(_training(model), sizes, len(model._recipe.names))
    return side_by_side([*model.clusters[:, :-2], *changes])


def _merge(parts: list[_Seen]) -> _Seen:
    counts, sizes, strays, faults = zip(
        *([p for p in parts if p.counts.n_rows] or parts), strict=True
    )
    return _Seen(
        add_counts([*counts]),
        np.sum(sizes, axis=0),
        sum(strays),
        faults[0] if all(faults) else None,
    )


def _reason(features: pl.DataFrame, clusters: pl.DataFrame, n_rows: int) -> str:
    moved, grown = (
        t.filter("drifted").sort("log_ratio", descending=True, maintain_order=True)
        for t in (features, clusters)
    )
    sentences = []
    for row in moved.head(1).iter_rows(named=True):
        sentences.append(f"Rows with {row['column']!r} {row['rows']} {_went(row)}.")
    if others := moved["column"].to_list()[1:]:
        more = f" and {len(others) - _NAMED:,} more" * (len(others) > _NAMED)
        sentences.append(f"Also changed: {', '.join(map(repr, others[:_NAMED]))}{more}.")
    for row in grown.head(1).iter_rows(named=True):
        sentences.append(f"The share of {_names(grown.head(1))[0]} {_went(row)}.")
    batch = f"{n_rows:,} row{'s' * (n_rows != 1)}"
    return " ".join(sentences) or f"The batch of {batch} shows no change from the training data."


def _names(clusters: pl.DataFrame) -> list[str]:
    """Each cluster in words, with its group if it has one."""
    *keys, cluster = clusters[:, : clusters.columns.index("then")]
    groups = pl.DataFrame(keys).rows() or [()] * len(cluster)
    words = (", ".join(f"{k.name} {v}" for k, v in zip(keys, g, strict=True)) for g in groups)
    return [f"cluster {c}" + f" in {w}" * bool(w) for c, w in zip(cluster, words, strict=True)]


def _went(row: dict[str, Any]) -> str:
    return f"went from {row['then']:.1%} to {row['now']:.1%}"
