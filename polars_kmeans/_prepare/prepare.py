"""The one way from a table, or from its groups, to points in the fitted space."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from polars_kmeans._data.memory import MemoryTable
from polars_kmeans._methods.solver import Solver
from polars_kmeans._prepare import advice
from polars_kmeans._prepare.encode import Encoding, all_missing
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.scale import learn_steps
from polars_kmeans._prepare.summary import Summary, merge_summaries, summarize
from polars_kmeans.errors import ClusterError, NoRowsError

if TYPE_CHECKING:
    from polars_kmeans._data.groups import Layout
    from polars_kmeans._data.passes import Rows
    from polars_kmeans._data.table import Table
    from polars_kmeans._options import Options


@dataclass(frozen=True)
class PreparedData:
    """A table in the fitted space, to be fitted with one k or several."""

    table: Table
    options: Options
    rows: Rows
    recipe: Recipe
    summary: Summary

    @cached_property
    def solver(self) -> Solver:
        shape = self.summary.n_rows, self.recipe.encoding.width
        return Solver(self.rows, *shape, self.options.settings, self.table.streaming)

    @property
    def layout(self) -> Layout | None:
        """Where the groups lie, if the table has any."""
        return getattr(self.table, "layout", None)

    @property
    def lightest(self) -> float:
        """The weight that counts as one row."""
        return float(self.summary.moments.lightest.min())


def prepare(table: Table, options: Options) -> PreparedData:
    """Learn a recipe from the table, or reuse an earlier one, and apply it to the rows."""
    if not options.settings.method.streams and not isinstance(table, MemoryTable):
        raise ClusterError(
            f"`algorithm` is {options.algorithm!r}, which needs all rows in memory. "
            "Use 'auto' or 'lloyd' here."
        )
    encoding, raw, summary = survey(table, options)
    extremes = np.stack([summary.moments.low, summary.moments.high], axis=1)
    if earlier := options.earlier:
        advice.about_range(encoding, earlier.extremes[0], extremes[0], summary.n_rows)
        recipe = replace(earlier, extremes=extremes)
    else:
        steps = learn_steps(raw, summary, encoding, options.scale, options.metric)
        scale, computed = options.scale or "none", table.inputs.selection.computed
        recipe = Recipe(encoding, steps, scale, options.metric, extremes, computed)
    return PreparedData(table, options, raw.map(recipe.apply), recipe, summary)


def survey(table: Table, options: Options) -> tuple[Encoding, Rows, Summary]:
    """Encode the columns, and summarise them in one pass."""
    inputs, earlier = table.inputs, options.earlier
    encoding = earlier.encoding if earlier else Encoding.learn(inputs, table.frames)
    while True:
        raw = table.blocks(encoding)
        summary = raw.fold(
            partial(summarize, "none" if earlier else options.scale), merge_summaries
        )
        if getattr(table, "layout", None):  # the whole table has been surveyed
            return encoding, raw, summary
        check_usable(summary, encoding)
        rebased = encoding.rebased(inputs.selection.schema.dtypes(), summary.extremes)
        if earlier or rebased == encoding:
            break
        encoding = rebased
    advice.about_row_numbers(inputs.selection, summary)
    if options.scale is None and not earlier:
        advice.about_spreads(encoding, summary)
    return encoding, raw, summary


def check_usable(summary: Summary, encoding: Encoding) -> None:
    """Refuse a table that has no row to fit, and say why."""
    if summary.n_rows == 0:
        raise NoRowsError("The frame has no rows. Check the filters and joins that made it.")
    for j in np.flatnonzero(~summary.seen):
        raise all_missing(encoding.owners[j].name)
    if not np.isfinite(summary.moments.low).any():
        raise NoRowsError(
            "Every weight is 0. Give some rows a positive weight."
            if summary.n_usable.any()
            else "No row is complete: each has a null or NaN in some feature or in its weight. "
            "Fill the gaps, or leave out the columns that have most of them."
        )
