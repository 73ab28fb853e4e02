"""The one way from a table, or from its groups, to points in the fitted space."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from polars_kmeans._data.blocks import Block
from polars_kmeans._data.passes import Rider, concatenate, span_as_rows
from polars_kmeans._methods.solver import Solver
from polars_kmeans._model.reference import Reference, learn_reference
from polars_kmeans._prepare.cleaned import Cleaned
from polars_kmeans._prepare.donors import donors_of, fill_gaps
from polars_kmeans._prepare.metrics import SPHERICAL
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.survey import survey

if TYPE_CHECKING:
    from polars_kmeans._data.groups import Layout
    from polars_kmeans._data.passes import Rows
    from polars_kmeans._options import Options
    from polars_kmeans._prepare.summary import Summary
    from polars_kmeans._sources.memory import Table


@dataclass(frozen=True)
class PreparedData:
    """A table in the fitted space, to be fitted with one k or several."""

    table: Table
    options: Options
    rows: Rows
    recipe: Recipe
    summary: Summary
    baseline: Rider[Reference] | None = None

    @cached_property
    def solver(self) -> Solver:
        shape, gaps = (self.summary.n_rows, len(self.recipe.names)), self.summary.n_gaps > 0
        return Solver(self.rows, *shape, self.options.settings, self.table.streaming, gaps)

    def blocks(self) -> list[Block]:
        """All of them at once, for a table in memory."""
        return self.rows.fold(lambda block: [block], concatenate)

    def alone(self, block: Block, group: int, count: int) -> PreparedData:
        """One group of the block, with `count` rows that have a weight, as far as a solver goes."""
        rows = span_as_rows(block, group, count)
        n_gaps = int(any(part.observed is not None for part in rows.parts))
        return replace(self, rows=rows, summary=self.summary._replace(n_rows=count, n_gaps=n_gaps))

    @property
    def layout(self) -> Layout | None:
        """Where the groups lie, if the table has any."""
        return self.table.layout

    @property
    def lightest(self) -> float:
        """The weight that counts as one row."""
        return float(self.summary.moments.lightest.min())


def prepare(table: Table, options: Options, remember: bool = False) -> PreparedData:
    """Learn a recipe from the table, or reuse an earlier one, and apply it to the rows.

    To `remember` is to count them too, for a model that will check new batches.
    """
    table, plan, raw, summary = survey(table, options)
    cleaned = Cleaned.of(raw, summary, plan, options.missing, options.earlier)
    if earlier := options.earlier:
        recipe = replace(earlier, **cleaned.findings)
    else:
        selection = table.inputs.selection
        recipe = replace(
            cleaned.recipe(), computed=selection.computed, considered=selection.considered
        )
    donors = donors_of(recipe.apply(cleaned.excerpt.copy())) if cleaned.summary.n_gaps else None
    rows, baseline = learn_reference(cleaned, table.streaming) if remember else (cleaned.rows, None)
    rows = rows.map(recipe.apply)
    if donors is not None:
        rows = rows.map(partial(fill_gaps, donors, recipe.metric in SPHERICAL))
    if options.settings.trim:  # wild rows have not shaped the scaling, and now count in the share
        rows = rows.map(Block.readmit)
        recipe = replace(recipe, fenced=recipe.fenced & False, n_wild=0 * recipe.n_wild)
    return PreparedData(table, options, rows, recipe, cleaned.summary, baseline)
