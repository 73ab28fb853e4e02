"""A table in the fitted space, ready for any k: survey it, learn its recipe and apply that."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import polars as pl

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import InMemory, Rows, SharedPass, concatenate, span_as_rows
from polars_kmeans._data.sampling import positions_of, systematic
from polars_kmeans._features.encode import Encoding
from polars_kmeans._features.feature import all_missing
from polars_kmeans._features.select import Inputs
from polars_kmeans._features.settle import may_be_left_out, needs_settling, settle
from polars_kmeans._methods.assign import nearest
from polars_kmeans._methods.solver import Solver
from polars_kmeans._model.reference import Reference, learn_reference
from polars_kmeans._options import Options
from polars_kmeans._prepare.donors import donors_of, fill_from_donors
from polars_kmeans._prepare.plan import SPHERICAL, check_metric
from polars_kmeans._prepare.recipe import Recipe, clean, learn_recipe
from polars_kmeans._prepare.steps import Fences, Whiten
from polars_kmeans._prepare.training import Summary, TrainingData
from polars_kmeans._tables.memory import MemoryTable, Table
from polars_kmeans.errors import NoRowsError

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
        shape, settings = (self.summary.n_rows, len(self.recipe.names)), self.options.settings
        return Solver(self.rows, *shape, settings, self.table.streaming, self.summary.has_missing)

    def blocks(self) -> list[Block]:
        """All of them at once, for a table in memory."""
        return self.rows.fold(lambda block: [block], concatenate)

    def alone(self, block: Block, group: int, count: int) -> Self:
        """One group of the block, with `count` rows that have a weight, as far as a solver goes."""
        rows = span_as_rows(block, group, count)
        has_missing = any(part.observed is not None for part in rows.parts)
        summary = self.summary._replace(n_rows=count, has_missing=has_missing)
        return replace(self, rows=rows, summary=summary)


def prepare(table: Table, options: Options, with_reference: bool = False) -> PreparedData:
    """Learn a recipe from the table, or reuse an earlier one, and apply it to the rows.

    If `with_reference`, also count the rows' values, for a model that will check new batches.
    """
    table, raw = survey(table, options)
    cleaned = clean(raw, options.missing, options.earlier)
    recipe, data = learn_recipe(cleaned, options.missing, options.earlier), cleaned.data
    if not options.earlier:
        selection = table.inputs.selection
        recipe = replace(recipe, computed=selection.computed, considered=selection.considered)
    if options.settings.trim:  # far values have not shaped the scaling, and now count in the share
        recipe = recipe.with_step(Fences, None)
    donors = donors_of(recipe.apply(data.sample.copy())) if data.summary.has_missing else None
    rows, reference = data.rows, None
    if with_reference:
        rows, reference = learn_reference(cleaned, table.streaming)
    rows = rows.map(recipe.apply)
    if donors is not None:
        rows = rows.map(partial(fill_from_donors, donors, recipe.metric in SPHERICAL))
    if options.settings.trim:
        rows = rows.map(Block.readmit)
    return PreparedData(table, options, rows, recipe, data.summary, reference)


def survey(
    table: Table, options: Options, encoding: Encoding | None = None
) -> tuple[Table, TrainingData]:
    """The first pass: the table without the columns that are no features, and its raw rows."""
    if needs_settling(table.inputs):
        table = _settled(table)
    given = options.earlier.encoding if options.earlier else encoding
    encoding = given or Encoding.of(table.inputs)
    data = TrainingData.of(options.plan(encoding), table.blocks(encoding))
    if table.layout:  # what follows has been settled for all groups at once
        return table, data
    # Most tables of numbers show here that they need no pass to settle them.
    if may_be_left_out(table.inputs, data.summary.extremes, data.summary.n_rows):
        table = _settled(table)
        if table.inputs.features != encoding.features:
            return survey(table, options)
    _check_usable(data.summary, encoding, table.is_group)
    check_metric(options.metric, encoding.width)
    rebased = encoding.rebased(table.inputs.selection.schema.dtypes(), data.summary.extremes)
    return (table, data) if given or rebased == encoding else survey(table, options, rebased)


def _settled(table: Table) -> Table:
    return table.with_inputs(settle(table.inputs, table.frames()))


def _check_usable(summary: Summary, encoding: Encoding, is_group: bool) -> None:
    """Refuse a table that has no row to fit, and say why. A group may lack a whole column."""
    if summary.n_rows == 0:
        raise NoRowsError("The frame has no rows. Check the filters and joins that made it.")
    if not (summary.seen.all() or is_group):
        raise all_missing(encoding.owners[summary.seen.argmin()].name)
    if not np.isfinite(summary.moments.low).any():
        raise NoRowsError(
            "Every weight is 0. Give some rows a positive weight."
            if summary.n_usable.any()
            else "No row is complete enough: each has nulls or NaN in its features or in its "
            "weight. Fill them, or leave out the columns that have most of them."
        )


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
    indicators = np.flatnonzero([owner.is_indicator for owner in data.recipe.encoding.owners])
    shaped = np.delete(np.arange(points.values.shape[1]), indicators)
    cluster = partial(_clustered, data, k)
    whiten = Whiten.for_clusters(points.values, points.weights, shaped, cluster)
    rows, recipe = data.rows.map(partial(_whitened, whiten)), data.recipe.with_step(Whiten, whiten)
    return replace(data, rows=rows, recipe=recipe, summary=data.summary._replace(has_missing=False))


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
