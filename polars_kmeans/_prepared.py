"""A table in the fitted space, to be fitted with one k or several."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import InMemory, SharedPass, concatenate, span_as_rows
from polars_kmeans._data.sampling import positions_of, systematic
from polars_kmeans._features.select import Inputs
from polars_kmeans._methods.assign import nearest
from polars_kmeans._methods.solver import Solver
from polars_kmeans._model.reference import Reference, learn_reference
from polars_kmeans._prepare.donors import donors_of, fill_from_donors
from polars_kmeans._prepare.metrics import SPHERICAL
from polars_kmeans._prepare.prepare import clean, learn_recipe
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.steps import Fences, Whiten
from polars_kmeans._prepare.survey import survey
from polars_kmeans._prepare.training import TrainingData
from polars_kmeans._sources.memory import MemoryTable

if TYPE_CHECKING:
    from polars_kmeans._data.groups import Layout
    from polars_kmeans._data.passes import Rows
    from polars_kmeans._options import Options
    from polars_kmeans._prepare.summary import Summary
    from polars_kmeans._sources.memory import Table

_SHAPE_ROWS = 20_000  # enough to know the clusters' shape


@dataclass(frozen=True)
class PreparedData:
    """A table in the fitted space, to be fitted with one k or several."""

    table: Table
    options: Options
    rows: Rows
    recipe: Recipe
    summary: Summary
    reference: SharedPass[Reference] | None = None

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

    If `remember`, also count the rows' values, for a model that will check new batches.
    """
    encoding = options.earlier.encoding if options.earlier else None
    table, plan, raw, summary = survey(table, options.plan, encoding)
    cleaned = clean(TrainingData(plan, raw, summary), options.missing, options.earlier)
    recipe, data = learn_recipe(cleaned, options.earlier), cleaned.data
    if not options.earlier:
        selection = table.inputs.selection
        recipe = replace(recipe, computed=selection.computed, considered=selection.considered)
    if options.settings.trim:  # far values have not shaped the scaling, and now count in the share
        recipe = recipe.with_steps(Fences, [])
    donors = donors_of(recipe.apply(data.sample.copy())) if data.summary.n_gaps else None
    rows, reference = learn_reference(cleaned, table.streaming) if remember else (data.rows, None)
    rows = rows.map(recipe.apply)
    if donors is not None:
        rows = rows.map(partial(fill_from_donors, donors, recipe.metric in SPHERICAL))
    if options.settings.trim:
        rows = rows.map(Block.readmit)
    return PreparedData(table, options, rows, recipe, data.summary, reference)


@dataclass(frozen=True)
class Space:
    """The usable rows of a frame, in the fitted space."""

    blocks: list[Block]

    @cached_property
    def rows(self) -> Array:
        """Which of the frame's rows they are."""
        return np.flatnonzero(np.concatenate([block.usable() for block in self.blocks]))

    def without_outliers(self) -> Self:
        """The space of the rows that shaped it."""
        blocks = [replace(block) for block in self.blocks]
        for block in blocks:
            block.leave_out(block.outliers.rows)
        return replace(self, blocks=blocks)

    def positions(self) -> Array:
        """Numbers that order the points by their values."""
        parts = pool.run(lambda block: positions_of(block)[: block.n_rows], self.blocks)
        return np.concatenate(parts)[self.rows]

    def take(self, points: Array) -> Array:
        """Some of the points, given in rising order, as a matrix."""
        rows, starts = self.rows[points], np.cumsum([0, *(block.n_rows for block in self.blocks)])
        parts = np.split(rows, rows.searchsorted(starts[1:-1]))
        return np.concatenate(
            [
                block.take(part - start)
                for block, part, start in zip(self.blocks, parts, starts, strict=False)
            ]
        )


def embed(values: pl.DataFrame, inputs: Inputs, options: Options) -> Space:
    """Prepare a frame that holds the inputs, as a fit would."""
    return Space(prepare(MemoryTable(values, inputs), options).blocks())


def with_shape(data: PreparedData, k: int) -> PreparedData:
    """The data in a space where k clusters are round. The shape comes from a sample."""
    points = data.solver.sample(k).points
    if len(points.weights) > (enough := max(_SHAPE_ROWS, 64 * k)):
        points = points.take(systematic(np.ones(len(points.weights)), enough))
    indicators = [
        j for j, feature in enumerate(data.recipe.encoding.owners) if feature.is_indicator
    ]
    shaped = np.delete(np.arange(points.values.shape[1]), indicators)
    whiten = Whiten.for_clusters(
        points.values, points.weights, shaped, partial(_clustered, data, k)
    )
    rows, summary = data.rows.map(partial(_whitened, whiten)), data.summary._replace(n_gaps=0)
    return replace(
        data, rows=rows, recipe=data.recipe.with_steps(Whiten, [whiten]), summary=summary
    )


def _whitened(whiten: Whiten, block: Block) -> Block:
    block = replace(block, notes={})
    whiten.apply(block)
    return block


def _clustered(data: PreparedData, k: int, block: Block) -> tuple[Array, Array]:
    """The rows' labels, and their weights unless they are trimmed."""
    settings = replace(data.options.settings, refit=False)
    solution = Solver(InMemory([block]), block.n_rows, block.tiles.shape[1], settings).fit(k)
    labels = nearest(block, solution.centers)
    kept = block.weights * (block.measure(solution.centers, labels)[0] <= solution.limit)
    return labels.ravel()[: block.n_rows], kept.ravel()[: block.n_rows]
