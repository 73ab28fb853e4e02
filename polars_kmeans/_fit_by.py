"""A fit for each group. Where the method allows, many groups share one workload."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.groups import Groups, Layout
from polars_kmeans._data.memory import MemoryTable
from polars_kmeans._fit import Chooser, Choosers, Fit, fit
from polars_kmeans._methods.sized.fit import counted_weights
from polars_kmeans._methods.solution import too_few_rows
from polars_kmeans._model.grouped import GroupedModel
from polars_kmeans._model.labels import Outputs
from polars_kmeans._options import Options
from polars_kmeans._prepare.baseline import Baseline, learn_baseline
from polars_kmeans._prepare.cleaned import Cleaned
from polars_kmeans._prepare.prepare import PreparedData
from polars_kmeans._prepare.space import Space
from polars_kmeans._prepare.survey import Survey, survey
from polars_kmeans.errors import ClusterError, NoRowsError, warn

_NAMED = 5  # groups in a warning


def fit_by(
    surveyed: Survey, groups: Groups, options: Options, k: int | Chooser, strict: bool = False
) -> Iterator[tuple[slice, Fit | None]]:
    """Fits for runs of groups, or None for a group without a usable row.

    A group with too few distinct rows gets fewer clusters or, if `strict`, is an error.
    """
    table, encoding = cast(MemoryTable, surveyed.table), surveyed.plan.encoding
    frame = table.inputs.checked(table.frame)
    # A level that a group lacks would still count in each row's mean, and in the choice of k.
    counts_levels = options.metric == "correlation" or callable(k)
    own_levels = counts_levels and any(f.levels for f in encoding.features)
    own_steps = options.earlier or options.metric == "mahalanobis" or options.settings.trim
    together = not (own_steps or own_levels or options.limits)
    inputs = table.inputs.settled(encoding.features if together else table.inputs.features)
    strict, ks = strict or not isinstance(options.init, str), np.zeros(len(groups.counts), int)
    for some, rows in groups.batches(encoding.width if together else None):
        progress.advance("Groups", some.start, len(ks))
        part = MemoryTable(frame[rows], inputs, Layout(groups.counts[some]) if together else None)
        own_k: int | Chooser | Choosers = k if together or strict else partial(at_most, k)
        if together and callable(k):
            own_k = partial(_choose_each, k, groups, some.start)
        try:
            found = fit(part, options, own_k, True)
            ks[some] = found.fitted.ks
        except NoRowsError:
            found = None
        except ClusterError as error:
            where = "" if together else f"In the group {groups.name(some.start)}: "
            raise ClusterError(f"{where}{error}") from error
        yield some, found
    _check_sizes(groups, ks, 1 if callable(k) else k, strict)


def labels_by(
    table: MemoryTable,
    groups: Groups,
    options: Options,
    k: int | Chooser,
    outputs: Outputs,
    strict: bool = False,
) -> list[pl.Series]:
    """The label columns of those fits."""
    parts = [
        found.columns(outputs) if found else outputs.nulls(int(groups.counts[some].sum()))
        for some, found in fit_by(_pooled(table, options), groups, options, k, strict)
    ]
    return [groups.in_place(column) for column in zip(*parts, strict=True)]


def models_by(
    table: MemoryTable, by: list[str], groups: Groups, options: Options, k: int | Chooser
) -> GroupedModel:
    """Those fits as a model. A group without a usable row is left out."""
    runs, kept, pooled = [], [], _pooled(table, options)
    for some, found in fit_by(pooled, groups, options, k):
        if found and len(fitted := np.flatnonzero(found.fitted.ks)):
            runs.append(found.fitted.take(fitted))
            kept.append(some.start + fitted)
    keys = map(pl.Series.alias, groups.keys[np.concatenate(kept)], by)
    return GroupedModel(pl.DataFrame([*keys]), tuple(runs), _baseline(pooled))


def _pooled(table: MemoryTable, options: Options) -> Survey:
    """All groups as one table, which settles the columns."""
    return survey(table, replace(options, scale="none", outliers="keep"))


def _baseline(pooled: Survey) -> Baseline:
    cleaned = Cleaned.of(pooled.raw, pooled.summary, pooled.plan, pooled.table.inputs.missing)
    return learn_baseline(cleaned)[1].result()


def _choose_each(k: Chooser, groups: Groups, first: int, data: PreparedData) -> Array:
    """The k of each of a run of groups, found on all cores."""
    block = Space.of(data).blocks[0]
    counts = block.counts(block.spans).tolist()

    def choose(group: int) -> int:
        try:
            return int(k(data.alone(block, group, counts[group]))) if counts[group] else 0
        except ClusterError as error:
            raise ClusterError(f"In the group {groups.name(first + group)}: {error}") from error

    return np.array(pool.run(choose, range(len(counts)), title="Choosing each k"))


def at_most(k: int | Chooser, data: PreparedData) -> int:
    """k, or as many clusters as the rows can fill. Size limits share out copies of a row."""
    if callable(k):
        return k(data)
    return min(k, len(counted_weights(data.rows) if data.options.limits else data.solver.sample(k)))


def _check_sizes(groups: Groups, ks: Array, k: int, strict: bool) -> None:
    small = np.flatnonzero(ks < k).tolist()
    for group in (group for group in small if strict and ks[group]):
        raise ClusterError(f"In the group {groups.name(group)}: {too_few_rows(k, int(ks[group]))}")
    if small:
        names = "; ".join(map(groups.name, small[:_NAMED])) + "; ..." * (len(small) > _NAMED)
        warn(
            f"{len(small):,} of {len(ks):,} groups have fewer than k={k} distinct usable rows, "
            f"and get one cluster for each: {names}."
        )
