"""Shares of rows then and now, and which have changed. One test serves features and clusters."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from polars_kmeans._data.blocks import Array
from polars_kmeans._model.broken import evidence
from polars_kmeans._model.watch import Training
from polars_kmeans._prepare.baseline import Baseline
from polars_kmeans._prepare.census import Census, Counts

_FALSE_ALARMS = 0.01  # a bound on their chance, over all the shares together
_SMALL = 0.2  # Cohen's h, as from 50% to 60%, 5% to 10%, or none to 1%. Less does not matter.
_FEW = 0.01  # a share of zeros that is not worth a mention
_MISSING, _ZERO, _OUTSIDE, _MARK, _LEVEL = range(5)  # the kinds of share


def feature_changes(baseline: Baseline, counts: Counts) -> pl.DataFrame:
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


def _shares(census: Census, counts: Counts) -> list[Array]:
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


def _words(census: Census, kind: int, j: int, place: int) -> str:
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
