"""The label columns of a new fit, on a whole frame or on each of its groups."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal

import numpy as np
import polars as pl

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Block
from polars_kmeans._data.groups import Groups, Layout
from polars_kmeans._data.memory import MemoryTable
from polars_kmeans._data.passes import InMemory
from polars_kmeans._evaluate.choose_k import fitted
from polars_kmeans._fit import Study, no_direction, warn_unconverged
from polars_kmeans._methods.groups import GroupFits, fit_groups
from polars_kmeans._model.labels import LabelColumns, with_nulls
from polars_kmeans._options import Options
from polars_kmeans._prepare.encode import Encoding
from polars_kmeans._prepare.inputs import Inputs
from polars_kmeans._prepare.prepare import check_usable, learn_scaling
from polars_kmeans._prepare.space import Space
from polars_kmeans._prepare.summary import summarize
from polars_kmeans.errors import ClusterError, warn


@dataclass(frozen=True)
class Labelling:
    """One call of `kmeans`. Its methods take a frame that holds the inputs."""

    inputs: Inputs
    k: int | Literal["auto"]
    options: Options
    distance: bool = False

    def whole(self, values: pl.DataFrame) -> list[pl.Series]:
        study = Study.of(MemoryTable(values, self.inputs), self.options)
        if self.k == "auto":
            return fitted(study, self.k)._predict(self.inputs.features_of(values), self.distance)
        model, solution = study.fit(self.k, keep_labels=True)
        blocks, numbers = Space.of(study.prepared).blocks, model.precedence.copy()
        output = LabelColumns(values.height, self.distance)
        starts = [0, *accumulate(block.n_rows for block in blocks)]

        def fill(i: int) -> None:
            output.fill(starts[i], blocks[i], solution.centers, solution.labels[i], numbers)

        pool.run(fill, range(len(blocks)))
        return output.series()

    def by_group(self, values: pl.DataFrame, groups: Groups) -> list[pl.Series]:
        if values.is_empty():
            return self.whole(values)
        if self.k == "auto" or not isinstance(self.options.init, str):
            return self._one_by_one(values, groups)
        block, layout = self._prepared(self.inputs.checked(values), groups)
        usable = block.usable()[layout.slots]
        if self.options.missing == "raise" and not usable.all():
            raise no_direction(self.options)
        fits = fit_groups(block, self.k, self.options.settings)
        self._warn_about(fits, groups, self.k)
        usable[groups.rows[(fits.ks == 0).repeat(groups.counts)]] = False
        labels, squared = fits.label(block)
        columns = [labels, np.sqrt(squared)] if self.distance else [labels]
        return [with_nulls(each.take(layout.slots), np.flatnonzero(~usable)) for each in columns]

    def _prepared(self, values: pl.DataFrame, groups: Groups) -> tuple[Block, Layout]:
        """One block with a span for each group, scaled within the groups."""
        options, encoding = self.options, Encoding.learn(self.inputs, lambda: InMemory([values]))
        layout = Layout(groups.counts, groups.rows)
        block = layout.block(encoding.numbers(values, options.missing), encoding.block)
        summary = summarize(options.scale, block)._replace(n_rows=values.height)
        check_usable(summary, encoding)
        rows = InMemory([block])
        scaling = learn_scaling(rows, summary, encoding, self.inputs, options.scale, options.metric)
        scaling.check_range(np.array([summary.moments.low, summary.moments.high]), encoding)
        return scaling.apply(block), layout

    def _warn_about(self, fits: GroupFits, groups: Groups, k: int) -> None:
        if small := np.flatnonzero(fits.ks < k).tolist():
            names = "; ".join(map(groups.name, small[:5])) + "; ..." * (len(small) > 5)
            warn(
                f"{len(small):,} of {len(groups.counts):,} groups have fewer than k={k} distinct "
                f"usable rows, and get one cluster for each: {names}."
            )
        if not fits.converged.all():
            warn_unconverged(self.options)

    def _one_by_one(self, values: pl.DataFrame, groups: Groups) -> list[pl.Series]:
        """For fits that cannot share a batch: with a k of their own, or from given centres."""
        # The first group gives the advice that would be the same for all.
        quiet = replace(self.options, scale=self.options.scale or "none")
        later, parts = replace(self, inputs=self.inputs.advised(), options=quiet), []
        for group, rows in enumerate(groups.each()):
            try:
                parts.append((later if group else self).whole(values[rows]))
            except ClusterError as error:
                raise ClusterError(f"In the group {groups.name(group)}: {error}") from error
        return [groups.in_place(column) for column in zip(*parts, strict=True)]
