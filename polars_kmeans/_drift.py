"""The verb `drift`: a batch against the training data, share by share."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import MOST_VALUES, Array, most_rows
from polars_kmeans._data.frames import key_names, numbered, read, side_by_side
from polars_kmeans._model.checks import Fault, Training, evidence
from polars_kmeans._model.model import GroupedModel, KMeansModel, check_model
from polars_kmeans._model.predict import Outputs, places_of, predict
from polars_kmeans._model.reference import Bins, Histogram, Reference, add_histograms
from polars_kmeans._sources.memory import cut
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
    counts: Histogram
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
    return _Seen(
        add_histograms([*counts]), np.sum(sizes, axis=0), n_strays, next(iter(faults), None)
    )


def _clusters(model: KMeansModel | GroupedModel, sizes: Array) -> pl.DataFrame:
    changes = cluster_changes(_training(model), sizes, len(model._recipe.names))
    return side_by_side([*model.clusters[:, :-2], *changes])


def _merge(parts: list[_Seen]) -> _Seen:
    counts, sizes, strays, faults = zip(
        *([p for p in parts if p.counts.n_rows] or parts), strict=True
    )
    return _Seen(
        add_histograms([*counts]),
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


_FALSE_ALARMS = 0.01  # a bound on their chance, over all the shares together
_SMALL = 0.2  # Cohen's h, as from 50% to 60%, 5% to 10%, or none to 1%. Less does not matter.
_FEW = 0.01  # a share of zeros that is not worth a mention
_MISSING, _ZERO, _OUTSIDE, _MARK, _LEVEL = range(5)  # the kinds of share


def feature_changes(baseline: Reference, counts: Histogram) -> pl.DataFrame:
    """For each feature, the share that changed most surely."""
    census = baseline.census
    kinds, columns, places, then, n_then = _shares(census, baseline.counts)
    now, n_now = _shares(census, counts)[3:]
    # As many new rows will have a new level as training rows had one of their own (Good, 1953).
    singles = np.bincount(columns[kinds == _LEVEL], baseline.counts.levels == 1, len(census.low))
    new, allowed = kinds == _OUTSIDE, singles / np.maximum(baseline.counts.present, 1)
    then[new] += np.minimum(allowed, now[new]) * (census.kinds == "category")
    if not baseline.is_exact:
        then = np.minimum(then, now)
    names = [census.owners[j].name for j in columns]
    shares = pl.DataFrame({"column": names, "at": range(len(names))}).hstack(
        _judged(then, n_then, now, n_now)
    )
    surest = pl.all().sort_by("drifted", "log_ratio", maintain_order=True).last()
    found = shares.group_by("column", maintain_order=True).agg(surest)
    many_zeros = np.any([each.zeros > _FEW * each.present for each in (baseline.counts, counts)], 0)
    aside = (kinds == _MARK) & many_zeros[columns]
    words = [
        _words(census, kinds[i], columns[i], places[i]) + " (zeros aside)" * bool(aside[i])
        for i in found["at"]
    ]
    return found.drop("at").insert_column(1, pl.Series("rows", words))


def cluster_changes(training: Training, sizes: Array, width: int) -> pl.DataFrame:
    """Each cluster's share of its table."""
    sizes, kept = sizes.reshape(training.sizes.shape), training.sizes > 0
    n_rows, n_now = training.n_rows[:, None], sizes.sum(axis=1, keepdims=True)
    # Centres lean towards their own rows, so many numbers fitted to few rows make sizes unsure.
    n_then = n_rows**2.0 / (n_rows + kept.sum(axis=1, keepdims=True) * width)
    then = training.sizes / np.maximum(training.sizes.sum(axis=1, keepdims=True), 1e-300)
    each = np.broadcast_arrays(then, n_then, sizes / np.maximum(n_now, 1), n_now)
    found = _judged(*(array[kept] for array in each))
    found = found.with_columns(now=pl.when(pl.Series((kept & (n_now > 0))[kept])).then("now"))
    if training.sizes.dtype.kind == "f":  # shares of weight say nothing about shares of rows
        found = found.with_columns(drifted=pl.lit(None, pl.Boolean))
    return found


def group_changes(training: Training, by: list[str], n_strays: int, n_rows: int) -> pl.DataFrame:
    """The share of rows whose group has no model, as a row of `feature_changes`."""
    n_then, now = training.n_rows.sum(keepdims=True), np.array([n_strays / n_rows])
    then = np.minimum((training.n_rows == 1).sum() / n_then, now)  # as for new levels
    words = pl.DataFrame({"column": ", ".join(by), "rows": "in a group without a model"})
    return words.hstack(_judged(then, n_then, now, np.array([n_rows])))


def _judged(then: Array, n_then: Array, now: Array, n_now: Array) -> pl.DataFrame:
    log_ratio = evidence(then, n_then, now, n_now)
    change = 2 * np.abs(np.arcsin(np.sqrt(now)) - np.arcsin(np.sqrt(then)))
    # Chernoff's bound for two tails, divided among these shares and as many of the other table.
    drifted = (log_ratio > np.log(4 * len(log_ratio) / _FALSE_ALARMS)) & (change >= _SMALL)
    return pl.DataFrame({"then": then, "now": now, "drifted": drifted, "log_ratio": log_ratio})


def _shares(census: Bins, counts: Histogram) -> list[Array]:
    """Each share's kind, column, mark or level, and value, and the rows that it is a share of."""
    present, every = counts.present, np.arange(len(census.low))
    measured = np.flatnonzero(census.kinds != "category")
    marked = measured[census.kinds[measured] != "boolean"]
    n_marks, others = census.marks.shape[1], present - counts.zeros
    at, mark = marked.repeat(n_marks), np.tile(np.arange(n_marks), len(marked))
    n_levels = np.array([len(owner.levels) * bool(n_marks) for owner in census.owners])
    of, level = every.repeat(n_levels), np.concatenate([*map(np.arange, n_levels)])
    parts: list[tuple[ArrayLike, ...]] = [
        (_MISSING, every, 0, counts.n_rows - present, counts.n_rows),
        (_ZERO, measured, 0, counts.zeros[measured], present[measured]),
        (_OUTSIDE, every, 0, counts.outside, present),
        (_MARK, at, mark, census.up_to_marks(counts)[at, mark] * others[at], others[at]),
        (_LEVEL, of, level, counts.levels[: len(of)], present[of]),
    ]
    *which, rows, n = map(
        np.concatenate, zip(*(np.broadcast_arrays(*p) for p in parts), strict=True)
    )
    return [*which, np.clip(rows / np.maximum(n, 1), 0, 1), n]


def _words(census: Bins, kind: int, j: int, place: int) -> str:
    feature = census.owners[j]
    if kind == _MISSING:
        return "missing"
    if kind == _LEVEL:
        return f"equal to {feature.levels[place]!r}"
    if kind == _ZERO:
        words = "false" if feature.kind == "boolean" else f"equal to {census.text(j, 0)}"
    elif kind == _OUTSIDE:
        words = "at a new level" if feature.levels else f"outside {census.span(j)}"
    else:
        words = f"at most {census.text(j, census.marks[j, place])}"
    if feature.kind == "array":
        words += f" in element {census.columns[j] - census.columns[census.owners.index(feature)]}"
    return words
