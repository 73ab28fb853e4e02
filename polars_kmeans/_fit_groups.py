"""A fit for each group. Where the method allows, many groups share one block."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import cast

import numpy as np
import polars as pl

from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import MOST_VALUES, Array
from polars_kmeans._data.groups import Groups, Layout
from polars_kmeans._features.encode import Encoding
from polars_kmeans._features.feature import Feature
from polars_kmeans._features.select import Inputs
from polars_kmeans._fit import Chooser, Chosen, Fit, fit, warn_of_unlabelled, warn_unless_converged
from polars_kmeans._methods.solution import too_few_rows
from polars_kmeans._model.fitted import Model
from polars_kmeans._model.model import GroupedModel
from polars_kmeans._model.predict import Outputs
from polars_kmeans._model.reference import learn_reference
from polars_kmeans._options import Options
from polars_kmeans._prepare.recipe import clean
from polars_kmeans._prepare.training import TrainingData
from polars_kmeans._space import PreparedData, survey
from polars_kmeans._tables.memory import MemoryTable
from polars_kmeans.errors import ClusterError, NoRowsError, listed, warn

Runs = Iterator[tuple[slice, Fit | None]]  # consecutive groups, and None if no row is usable

_AT_ONCE = 3  # batches of groups that together fill a block, as so many are held at once
_NAMED = 5  # groups in a warning


def label_groups(
    table: MemoryTable, groups: Groups, options: Options, k: int | Chooser, outputs: Outputs
) -> list[pl.Series]:
    """The label columns of a fit for each group."""
    table, pooled = _pooled(table, groups, options)
    parts = [
        found.columns(outputs) if found else outputs.nulls(int(groups.counts[some].sum()))
        for some, found in _fit_each(table, pooled.plan.encoding, groups, options, k)
    ]
    return [groups.in_place(column) for column in zip(*parts, strict=True)]


def model_groups(
    table: MemoryTable, by: list[str], groups: Groups, options: Options, k: int | Chooser
) -> GroupedModel:
    """The model of a fit for each group. A group without a usable row is left out."""
    table, pooled = _pooled(table, groups, options)
    runs, kept = [], []
    for some, found in _fit_each(table, pooled.plan.encoding, groups, options, k):
        if found and len(usable := np.flatnonzero(found.fitted.assigner.ks)):
            runs.append(found.fitted.take(usable))
            kept.append(some.start + usable)
    if not runs:
        raise too_few_rows(1, 0)
    keys = pl.DataFrame([*map(pl.Series.alias, groups.keys[np.concatenate(kept)], by)])
    _, reference = learn_reference(clean(pooled, options.missing))
    return GroupedModel(Model(tuple(runs), reference.result(), keys))


def _pooled(
    table: MemoryTable, groups: Groups, options: Options
) -> tuple[MemoryTable, TrainingData]:
    """All groups as one table, which settles the columns."""
    table = replace(table, inputs=table.inputs.for_groups(len(groups.counts)))
    settled, raw = survey(table, replace(options, scale="none", outliers="keep"))
    return cast(MemoryTable, settled), raw


def _fit_each(
    table: MemoryTable, encoding: Encoding, groups: Groups, options: Options, k: int | Chooser
) -> Runs:
    """Fit every group, and then give each warning once for all of them."""
    together = _can_share_block(options, k, encoding.features)
    inputs = table.inputs.settled(encoding.features if together else table.inputs.features)
    fitter = _Fitter(table.frame, inputs, encoding, groups, k, together)
    ks, n_rows = np.zeros((2, len(groups.counts)), int)
    converged = np.ones(len(ks), bool)
    # On the pool's threads, each batch would open a progress bar of its own.
    for some, found in fitter.fit_all(replace(options, progress=False)):
        progress.advance("Groups", some.stop, len(ks))
        if found:
            ks[some], n_rows[some] = found.fitted.assigner.ks, found.fitted.statistics.n_rows
            converged[some] = found.fitted.statistics.converged
        yield some, found
    _check_ks(groups, ks, 1 if callable(k) else k, options)
    warn_unless_converged(converged, options.max_iter)
    warn_of_unlabelled(int((groups.counts - n_rows)[ks > 0].sum()), int(n_rows.sum()))


def _can_share_block(options: Options, k: int | Chooser, features: tuple[Feature, ...]) -> bool:
    if options.earlier or options.limits or options.settings.trim:
        return False
    # A level that a group lacks would still count in each row's mean, and in the choice of k.
    counts_levels = options.metric == "correlation" or callable(k)
    if counts_levels and any(feature.levels for feature in features):
        return False
    return options.metric != "mahalanobis"


@dataclass(frozen=True)
class _Fitter:
    """Fits consecutive groups: `together` as the spans of one block, or else one at a time."""

    frame: pl.DataFrame
    inputs: Inputs
    encoding: Encoding
    groups: Groups
    k: int | Chooser
    together: bool

    def fit_all(self, options: Options) -> Runs:
        batches = self.groups.batches(self.encoding.width * _AT_ONCE if self.together else None)
        tables = ((some, self._table(some)) for some, _ in batches)
        # Only short fits of one block go to the pool, where none may call Polars or be stopped.
        reads_columns = not isinstance(options.init, str) or options.missing_values
        is_short = self.groups.counts.max() * self.encoding.width <= MOST_VALUES
        in_pool = self.together and is_short and not (reads_columns or callable(self.k))

        def fit_batch(batch: tuple[slice, MemoryTable]) -> tuple[slice, Fit | None]:
            return batch[0], self._fit(*batch, options)

        fits = pool.feed(fit_batch, tables) if in_pool else map(fit_batch, tables)
        for some, found in fits:
            yield from self._with_all_clusters(some, found, options)

    def _with_all_clusters(self, some: slice, found: Fit | None, options: Options) -> Runs:
        """As for a table alone, a group's outliers count after all if k needs them."""
        short = np.zeros(0, int)
        if found and not callable(self.k):
            has_outliers = found.fitted.recipe.has_outliers
            short = np.flatnonzero((found.fitted.assigner.ks < self.k) & has_outliers)
        if not len(short):
            yield some, found
            return
        # Each such group is fitted again alone, and so is each run of groups between them.
        cuts = np.union1d([0, some.stop - some.start], [short, short + 1]).tolist()
        for first, last in pairwise(cuts):
            part = slice(some.start + first, some.start + last)
            own = replace(options, outliers="keep") if first in short else options
            yield part, self._fit(part, self._table(part), own)

    def _table(self, some: slice) -> MemoryTable:
        frame = self.frame[self.groups.rows_of(some)]
        if not self.together:
            return MemoryTable(frame, self.inputs.with_levels_in(frame), is_group=True)
        layout, numbers = Layout(self.groups.counts[some]), self.encoding.numbers(frame)
        return MemoryTable(frame, self.inputs, True, layout, numbers)

    def _fit(self, some: slice, table: MemoryTable, options: Options) -> Fit | None:
        k, at_most = self.k, isinstance(options.init, str) and not self.together
        if callable(k) and self.together:
            k = partial(self._choose_each, k, some.start)
        try:
            return fit(table, options, k, keep_labels=True, at_most=at_most)
        except NoRowsError:
            return None
        except ClusterError as error:
            if self.together:
                raise
            raise _in_group(self.groups, some.start, error) from None

    def _choose_each(self, k: Chooser, first: int, data: PreparedData) -> Chosen:
        """The k of each group, found on all cores."""
        (block,) = data.blocks()
        counts = block.counts(block.spans).tolist()

        def choose(group: int) -> Chosen:
            try:
                return k(data.alone(block, group, counts[group])) if counts[group] else Chosen(0)
            except ClusterError as error:
                raise _in_group(self.groups, first + group, error) from None

        return Chosen(*np.transpose(pool.run(choose, range(len(counts)), title="Choosing each k")))


def _in_group(groups: Groups, group: int, error: ClusterError) -> ClusterError:
    return ClusterError(f"In the group {groups.name(group)}: {error}")


def _check_ks(groups: Groups, ks: Array, k: int, options: Options) -> None:
    small, empty = np.flatnonzero((ks > 0) & (ks < k)).tolist(), np.flatnonzero(ks == 0).tolist()
    if small and not isinstance(options.init, str):  # each given centre must get its cluster
        raise _in_group(groups, small[0], too_few_rows(k, int(ks[small[0]])))

    def sentence(some: list[int], fate: str) -> str:
        names = [groups.name(group) for group in some[:_NAMED]]
        if groups.keys.width > 1:
            names = [f"({name})" for name in names]
        unnamed = [""] * (len(some) - len(names))  # only counted, so not worth looking up
        return f"{len(some):,} of {len(ks):,} groups {fate}: {listed(names + unnamed, _NAMED)}."

    sentences = []
    if small:
        fate = f"have fewer than k={k} distinct usable rows, and get one cluster for each"
        sentences.append(sentence(small, fate))
    if empty:
        sentences.append(sentence(empty, "have no usable row, and get null labels"))
    if sentences:
        warn(" ".join(sentences))
