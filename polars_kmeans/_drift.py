"""The verb `drift`: a batch against the training data, share by share.

One test serves the features and the clusters: has a share of the rows changed by more than chance,
and by enough to matter?
"""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, most_rows
from polars_kmeans._data.frames import key_names, numbered, read, side_by_side
from polars_kmeans._model.checks import Fault, evidence, find_fault
from polars_kmeans._model.fitted import Model
from polars_kmeans._model.model import GroupedModel, KMeansModel, inner_model
from polars_kmeans._model.predict import Outputs, predict
from polars_kmeans._model.reference import Bins, Histogram, Reference, add_histograms
from polars_kmeans._tables.memory import cut
from polars_kmeans.errors import ClusterError, listed, plural, result

if TYPE_CHECKING:
    from polars_kmeans._charts.layout import Chart

_SHARES = ["then", "now", "drifted"]
_NAMED = 3  # columns in the reason
_FALSE_ALARMS = 0.01  # a bound on their chance, over all the shares together
_SMALL = 0.2  # Cohen's h, as from 50% to 60%, 5% to 10%, or none to 1%. Less does not matter.
_NEARLY_ALL = 0.9  # of the rows of a stream, whose parts must show a fault for it to count
_FEW = 0.01  # a share of zeros that is not worth a mention
_MISSING, _ZERO, _OUTSIDE, _DECILE, _LEVEL = range(5)  # the kinds of share


@result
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
        from polars_kmeans._charts.scores import drift_chart

        features = self.features.select(*_SHARES, line=pl.format("{} {}", "column", "rows"))
        clusters = self.clusters.select(_SHARES).with_columns(line=pl.Series(_names(self.clusters)))
        clusters = clusters.drop_nulls("now")
        return drift_chart(features, clusters, ok=self.ok, reason=self.reason)

    def __repr__(self) -> str:
        return f"Drift: {self.reason}\n{self.features}"

    def _repr_html_(self) -> str:
        return f"<p>Drift: {escape(self.reason)}</p>{self.features._repr_html_()}"


def find_drift(frame: pl.DataFrame | pl.LazyFrame, model: KMeansModel | GroupedModel) -> Drift:
    """The verb `drift`."""
    inner = inner_model(model)
    histogram, sizes, n_strays, n_broken, fault = _read(frame, inner)
    if not (n_rows := histogram.n_rows):
        raise ClusterError("The batch has no rows. Check the filters and joins that made it.")
    if n_broken < _NEARLY_ALL * n_rows:
        fault = None
    features = _feature_changes(inner.reference, histogram)
    if n_strays:
        features.extend(_stray_changes(inner, n_strays, n_rows))
    if fault:
        features = features.with_columns(pl.col("drifted") | pl.col("column").is_in(fault.columns))
    clusters = side_by_side([*inner.table(lambda run: []), *_cluster_changes(inner, sizes)])
    ok = not (features["drifted"].any() or clusters["drifted"].any())
    reason = fault.message if fault else _reason(features, clusters, n_rows)
    return Drift(ok, reason, features.drop("log_ratio"), clusters.drop("log_ratio"), n_rows)


class _Counts(NamedTuple):
    """What a batch holds, or a part of it."""

    histogram: Histogram
    sizes: Array  # the rows in each group's clusters
    n_strays: int  # rows whose group has no model
    n_broken: int  # rows in the parts that show a fault
    fault: Fault | None  # the first of those

    def plus(self, other: _Counts) -> _Counts:
        if not (self.histogram.n_rows and other.histogram.n_rows):
            return self if self.histogram.n_rows else other
        return _Counts(
            add_histograms([self.histogram, other.histogram]),
            self.sizes + other.sizes,
            self.n_strays + other.n_strays,
            self.n_broken + other.n_broken,
            self.fault or other.fault,
        )


def _read(frame: pl.DataFrame | pl.LazyFrame, model: Model) -> _Counts:
    keys = key_names(frame.collect_schema(), model.by)
    columns = [*model.recipe.inputs(frame.lazy()).columns, *keys]
    if isinstance(frame, pl.DataFrame):
        return _count(model, read(frame, columns))
    counts, size = _count(model, read(frame.clear(), columns)), most_rows(len(model.recipe.names))
    for batch in frame.select(numbered(columns)).collect_batches(chunk_size=size):
        counts = counts.plus(_count(model, batch))
    return counts


def _count(model: Model, frame: pl.DataFrame) -> _Counts:
    bins, (features, keys) = model.reference.bins, model.split(frame)
    parts = pool.feed(bins.count_rows, map(bins.encoding.numbers, cut(features, bins.encoding)))
    histogram, (labels,) = add_histograms([*parts]), predict(model, frame, Outputs())
    n_strays = int((model.find(keys.filter(labels.is_null())) < 0).sum()) if model.by else 0
    sizes, fault = model.count_labels(frame, labels), find_fault(model, frame, labels)
    return _Counts(histogram, sizes, n_strays, frame.height if fault else 0, fault)


def _judged(then: Array, n_then: Array, now: Array, n_now: Array) -> pl.DataFrame:
    """Shares of so many rows then and now, and whether each has drifted."""
    log_ratio = evidence(then, n_then, now, n_now)
    change = 2 * np.abs(np.arcsin(np.sqrt(now)) - np.arcsin(np.sqrt(then)))
    # Chernoff's bound for two tails, divided among these shares and as many of the other table.
    drifted = (log_ratio > np.log(4 * len(log_ratio) / _FALSE_ALARMS)) & (change >= _SMALL)
    return pl.DataFrame({"then": then, "now": now, "drifted": drifted, "log_ratio": log_ratio})


def _cluster_changes(model: Model, sizes: Array) -> pl.DataFrame:
    """Each cluster's share of its group."""
    expected, n_fitted = model.statistic("predicted_sizes"), model.statistic("n_rows")[:, None]
    exists, n_now = model.statistic("sizes") > 0, sizes.sum(axis=1, keepdims=True)
    # Centres lean towards their own rows, so many numbers fitted to few rows make sizes unsure.
    n_numbers = exists.sum(axis=1, keepdims=True) * len(model.recipe.names)
    n_then = n_fitted**2.0 / (n_fitted + n_numbers)
    then, now = expected / expected.sum(axis=1, keepdims=True), sizes / np.maximum(n_now, 1)
    then, n_then, now, n_now = (a[exists] for a in np.broadcast_arrays(then, n_then, now, n_now))
    found = _judged(then, n_then, now, n_now).with_columns(now=pl.when(n_now > 0).then("now"))
    if expected.dtype.kind == "f":  # shares of weight say nothing about shares of rows
        found = found.with_columns(drifted=pl.lit(None, pl.Boolean))
    return found


def _stray_changes(model: Model, n_strays: int, n_rows: int) -> pl.DataFrame:
    """The share of rows whose group has no model, as a row of the features' table."""
    n_fitted, now = model.statistic("n_rows"), np.array([n_strays / n_rows])
    then = np.minimum((n_fitted == 1).sum() / n_fitted.sum(), now)  # as for new levels
    words = pl.DataFrame({"column": ", ".join(model.by), "rows": "in a group without a model"})
    return words.hstack(_judged(then, n_fitted.sum(keepdims=True), now, np.array([n_rows])))


class _Shares(NamedTuple):
    """All the shares of a histogram that are compared."""

    kinds: Array
    columns: Array
    places: Array  # among the column's deciles or levels
    values: Array
    n_rows: Array  # that each is a share of


def _shares(bins: Bins, histogram: Histogram) -> _Shares:
    present, nonzero, every = histogram.present, histogram.nonzero, np.arange(len(bins.low))
    uncoded = np.flatnonzero(~bins.is_category)
    parts: list[tuple[ArrayLike, ...]] = [
        (_MISSING, every, 0, histogram.missing, histogram.n_rows),
        (_ZERO, uncoded, 0, histogram.zeros[uncoded], present[uncoded]),
        (_OUTSIDE, every, 0, histogram.outside, present),
    ]
    if bins.edges.size:
        up_to_edges = bins.distribution(histogram) * nonzero[:, None]
        j, decile = np.nonzero(np.broadcast_to(bins.is_measured[:, None], bins.edges.shape))
        parts.append((_DECILE, j, decile, up_to_edges[j, decile], nonzero[j]))
        n_levels = [len(feature.levels) for feature in bins.features]
        j, level = every.repeat(n_levels), np.concatenate([*map(np.arange, n_levels)])
        parts.append((_LEVEL, j, level, histogram.levels, present[j]))
    fields = zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    kinds, columns, places, counts, n_rows = map(np.concatenate, fields)
    return _Shares(kinds, columns, places, np.clip(counts / np.maximum(n_rows, 1), 0, 1), n_rows)


def _feature_changes(reference: Reference, histogram: Histogram) -> pl.DataFrame:
    """For each feature, the share that changed most surely."""
    bins, training = reference
    then, now = _shares(bins, training), _shares(bins, histogram)
    # As many new rows will have a new level as training rows had one of their own (Good, 1953).
    singles = np.bincount(then.columns[then.kinds == _LEVEL], training.levels == 1, len(bins.low))
    expected, outside = then.values, then.kinds == _OUTSIDE
    expected[outside] += np.minimum(singles / np.maximum(training.present, 1), now.values[outside])
    if not reference.is_exact:
        expected = np.minimum(expected, now.values)
    names = pl.Series("column", [bins.features[j].name for j in then.columns])
    shares = _judged(expected, then.n_rows, now.values, now.n_rows).with_row_index()
    surest = pl.all().sort_by("drifted", "log_ratio", maintain_order=True).last()
    found = shares.with_columns(names).group_by("column", maintain_order=True).agg(surest)
    has_zeros = np.any([each.zeros > _FEW * each.present for each in (training, histogram)], 0)
    words = [
        _words(bins, then.kinds[i], then.columns[i], then.places[i], has_zeros[then.columns[i]])
        for i in found["index"]
    ]
    return found.drop("index").insert_column(1, pl.Series("rows", words))


def _words(bins: Bins, kind: int, j: int, place: int, has_zeros: bool) -> str:
    """Which rows a share is of."""
    feature = bins.features[j]
    if kind == _MISSING:
        return "missing"
    if kind == _LEVEL:
        return f"equal to {feature.levels[place]!r}"
    if kind == _ZERO:
        words = "false" if feature.kind == "boolean" else f"equal to {bins.text(j, 0)}"
    elif kind == _OUTSIDE:
        words = "at a new level" if feature.levels else f"outside {bins.range_text(j)}"
    else:
        words = f"at most {bins.text(j, bins.edges[j, place])}"
    if feature.kind == "array":
        words += f" in element {bins.columns[j] - bins.columns[bins.features.index(feature)]}"
    if kind == _DECILE and has_zeros:
        words += " (zeros aside)"
    return words


def _reason(features: pl.DataFrame, clusters: pl.DataFrame, n_rows: int) -> str:
    features, clusters = (
        table.filter("drifted").sort("log_ratio", descending=True, maintain_order=True)
        for table in (features, clusters)
    )
    sentences = []
    if len(features):
        row = features.row(0, named=True)
        sentences.append(f"Rows with {row['column']!r} {row['rows']} {_went(row)}.")
    if len(features) > 1:
        sentences.append(f"Also changed: {listed([*map(repr, features['column'][1:])], _NAMED)}.")
    if len(clusters):
        name = _names(clusters.head(1))[0]
        sentences.append(f"The share of {name} {_went(clusters.row(0, named=True))}.")
    if not sentences:
        return f"The batch of {plural(n_rows, 'row')} shows no change from the training data."
    return " ".join(sentences)


def _names(clusters: pl.DataFrame) -> list[str]:
    """Each cluster in words, with its group if it has one."""
    labelled = clusters[:, : clusters.columns.index("then")]
    names = []
    for *keys, cluster in labelled.rows():
        group = ", ".join(f"{by} {key}" for by, key in zip(labelled.columns, keys, strict=False))
        names.append(f"cluster {cluster} in {group}" if keys else f"cluster {cluster}")
    return names


def _went(row: dict[str, Any]) -> str:
    return f"went from {row['then']:.1%} to {row['now']:.1%}"
