"""A fit for each group. Where the method allows, many groups share one workload."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import cast

import numpy as np
import polars as pl

from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.groups import Groups, Layout
from polars_kmeans._features.select import Inputs
from polars_kmeans._fit import Chooser, Fit, fillable_k, fit
from polars_kmeans._methods.solution import too_few_rows
from polars_kmeans._model.model import GroupedModel
from polars_kmeans._model.predict import Outputs
from polars_kmeans._model.reference import Reference, learn_reference
from polars_kmeans._options import Options
from polars_kmeans._prepare.prepare import clean
from polars_kmeans._prepare.survey import Survey, survey
from polars_kmeans._prepare.training import TrainingData
from polars_kmeans._prepared import PreparedData
from polars_kmeans._sources.memory import MemoryTable
from polars_kmeans.errors import ClusterError, NoRowsError, warn

_NAMED = 5  # groups in a warning


def fit_by(
    surveyed: Survey, groups: Groups, options: Options, k: int | Chooser, strict: bool = False
) -> Iterator[tuple[slice, Fit | None]]:
    """Fits for runs of groups, or None for a group without a usable row.

    A group with too few distinct rows gets fewer clusters or, if `strict`, is an error.
    """
    table, encoding = cast(MemoryTable, surveyed.table), surveyed.plan.encoding
    # A level that a group lacks would still count in each row's mean, and in the choice of k.
    counts_levels = options.metric == "correlation" or callable(k)
    own_levels = counts_levels and any(f.levels for f in encoding.features)
    own_steps = options.earlier or options.metric == "mahalanobis" or options.settings.trim
    together = not (own_steps or own_levels or options.limits)
    inputs = table.inputs.settled(encoding.features if together else table.inputs.features)
    strict, ks = strict or not isinstance(options.init, str), np.zeros(len(groups.counts), int)
    runs = _Runs(table.inputs.checked(table.frame), inputs, groups, k, together, strict)
    for batch, _ in groups.batches(encoding.width if together else None):
        progress.advance("Groups", batch.start, len(ks))
        for some, found in runs.fits(batch, options):
            ks[some] = found.fitted.ks if found else 0
            yield some, found
    _check_sizes(groups, ks, 1 if callable(k) else k, strict)


@dataclass(frozen=True)
class _Runs:
    """Fits consecutive groups: `together` as the spans of one block, or else a single one."""

    frame: pl.DataFrame
    inputs: Inputs
    groups: Groups
    k: int | Chooser
    together: bool
    strict: bool

    def fits(self, some: slice, options: Options) -> Iterator[tuple[slice, Fit | None]]:
        """As for a table alone, a group's wild rows count after all if k needs them."""
        found = self._fit(some, options)
        short = np.zeros(0, int)
        if found and not callable(self.k):
            short = np.flatnonzero((found.fitted.ks < self.k) & found.fitted.recipe.has_outliers)
        if not len(short):
            yield some, found
        elif some.stop - some.start == 1:
            yield some, self._fit(some, replace(options, outliers="keep"))
        else:
            cuts = np.union1d([some.start, some.stop], some.start + np.append(short, short + 1))
            for first, last in pairwise(cuts.tolist()):
                yield from self.fits(slice(first, last), options)

    def _fit(self, some: slice, options: Options) -> Fit | None:
        layout = Layout(self.groups.counts[some]) if self.together else None
        table = MemoryTable(self.frame[self.groups.rows_of(some)], self.inputs, layout)
        try:
            return fit(table, options, partial(self._own_k, some.start), keep_labels=True)
        except NoRowsError:
            return None
        except ClusterError as error:
            raise error if self.together else self._within(some.start, error) from None

    def _own_k(self, first: int, data: PreparedData) -> int | Array:
        if not callable(self.k):
            return self.k if self.together or self.strict else fillable_k(self.k, data)
        return self._choose_each(self.k, first, data) if self.together else self.k(data)

    def _choose_each(self, k: Chooser, first: int, data: PreparedData) -> Array:
        """The k of each group, found on all cores."""
        (block,) = data.blocks()
        counts = block.counts(block.spans).tolist()

        def choose(group: int) -> int:
            try:
                return k(data.alone(block, group, counts[group])) if counts[group] else 0
            except ClusterError as error:
                raise self._within(first + group, error) from None

        return np.array(pool.run(choose, range(len(counts)), title="Choosing each k"))

    def _within(self, group: int, error: ClusterError) -> ClusterError:
        return ClusterError(f"In the group {self.groups.name(group)}: {error}")


def label_groups(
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


def model_groups(
    table: MemoryTable, by: list[str], groups: Groups, options: Options, k: int | Chooser
) -> GroupedModel:
    """Those fits as a model. A group without a usable row is left out."""
    runs, kept, pooled = [], [], _pooled(table, options)
    for some, found in fit_by(pooled, groups, options, k):
        if found and len(fitted := np.flatnonzero(found.fitted.ks)):
            runs.append(found.fitted.take(fitted))
            kept.append(some.start + fitted)
    if not runs:
        raise too_few_rows(1, 0)
    keys = map(pl.Series.alias, groups.keys[np.concatenate(kept)], by)
    return GroupedModel(pl.DataFrame([*keys]), tuple(runs), _baseline(pooled))


def _pooled(table: MemoryTable, options: Options) -> Survey:
    """All groups as one table, which settles the columns."""
    return survey(table, replace(options, scale="none", outliers="keep"))


def _baseline(pooled: Survey) -> Reference:
    cleaned = clean(
        TrainingData(pooled.plan, pooled.raw, pooled.summary), pooled.table.inputs.missing
    )
    return learn_reference(cleaned)[1].result()


def _check_sizes(groups: Groups, ks: Array, k: int, strict: bool) -> None:
    small, empty = np.flatnonzero((ks > 0) & (ks < k)).tolist(), np.flatnonzero(ks == 0).tolist()
    if small and strict:
        error = too_few_rows(k, int(ks[small[0]]))
        raise ClusterError(f"In the group {groups.name(small[0])}: {error}")
    fates = {
        f"have fewer than k={k} distinct usable rows, and get one cluster for each": small,
        "have no usable row, or a feature without any value, and get null labels": empty,
    }
    told = (
        f"{len(own):,} of {len(ks):,} groups {fate}: {_names(groups, own)}."
        for fate, own in fates.items()
        if own
    )
    if message := " ".join(told):
        warn(message)


def _names(groups: Groups, some: list[int]) -> str:
    return "; ".join(map(groups.name, some[:_NAMED])) + "; ..." * (len(some) > _NAMED)
