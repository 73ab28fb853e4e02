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
from polars_kmeans._data.sampling import positions_of
from polars_kmeans._data.statistics import steady
from polars_kmeans._features.select import Inputs
from polars_kmeans._methods.solver import Solver
from polars_kmeans._model.reference import Reference, learn_reference
from polars_kmeans._prepare.cleaned import Cleaned
from polars_kmeans._prepare.donors import donors_of, fill_gaps
from polars_kmeans._prepare.metrics import SPHERICAL
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.steps import Whiten
from polars_kmeans._prepare.survey import survey
from polars_kmeans._sources.memory import MemoryTable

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
    baseline: SharedPass[Reference] | None = None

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
            block.leave_out(block.aside.rows)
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


def embed(values: pl.DataFrame, inputs: Inputs, options: "Options") -> Space:
    """Prepare a frame that holds the inputs, as a fit would."""
    return Space(prepare(MemoryTable(values, inputs), options).blocks())


_ROUNDS = 6  # on real tables the clusters have settled by then
_RIDGE = 0.01  # of the mean variance, or a column that hardly varies would decide everything
_ROWS = 20_000  # enough to know the shape


def with_shape(data: PreparedData, k: int) -> PreparedData:
    """The data in a space where k clusters are round. The shape comes from a sample."""
    points = data.solver.sample(k).points
    points = points.take(
        np.arange(0, len(points.weights), len(points.weights) // max(_ROWS, 64 * k) + 1)
    )
    values, weights = points.values.astype(float), points.weights
    indicators = [feature.is_indicator for feature in data.recipe.encoding.owners]
    shaped = np.flatnonzero(
        ~np.append(indicators, [False] * (values.shape[1] - len(indicators))).astype(bool)
    )
    whiten = Whiten(np.eye(values.shape[1])[None], *_regression(values, weights))
    residuals = np.empty(0)
    for _ in range(_ROUNDS * bool(len(shaped))):
        block = _whitened(whiten, Block.of(points.values, weights))
        labels, kept = _clustered(block, k, data)
        before, residuals = residuals, _residuals(values[:, shaped], kept, labels)
        if np.array_equal(before, residuals):
            break
        whiten.matrix[0][np.ix_(shaped, shaped)] = _inverse_root(_covariance(residuals, kept))
    recipe = replace(data.recipe, steps=(*data.recipe.steps, whiten))
    rows, summary = data.rows.map(partial(_whitened, whiten)), data.summary._replace(n_gaps=0)
    return replace(data, rows=rows, recipe=recipe, summary=summary)


def _whitened(whiten: Whiten, block: Block) -> Block:
    whiten.apply(block := replace(block, notes={}))
    return block


def _clustered(block: Block, k: int, data: PreparedData) -> tuple[Array, Array]:
    """The rows' labels, and their weights unless they are trimmed."""
    settings = replace(data.options.settings, refit=False)
    solution = Solver(InMemory([block]), block.n_rows, block.tiles.shape[1], settings).fit(k)
    labels = block.label(solution.centers)[0]
    kept = block.weights * (block.measure(solution.centers, labels)[0] <= solution.limit)
    return labels.ravel()[: block.n_rows], kept.ravel()[: block.n_rows]


def _residuals(values: Array, weights: Array, labels: Array) -> Array:
    sums = np.column_stack([np.bincount(labels, weights * column) for column in values.T])
    return np.asarray(
        values - sums[labels] / np.bincount(labels, weights).clip(1e-300)[labels, None]
    )


def _covariance(residuals: Array, weights: Array) -> Array:
    """In units of its mean variance. With few rows for its size, it leans on its diagonal."""
    (n, width), products = residuals.shape, steady((residuals.T * weights) @ residuals)
    trust = max(1 - 2 * width / n, 0)
    shrunk = trust * products + (1 - trust) * np.diag(products.diagonal())
    return np.asarray(shrunk / (products.trace() / width or 1) + _RIDGE * np.eye(width))


def _inverse_root(covariance: Array) -> Array:
    variances, axes = np.linalg.eigh(covariance / covariance.diagonal().mean())
    return np.asarray(np.round((axes / np.sqrt(variances)) @ axes.T, 10))


def _regression(values: Array, weights: Array) -> tuple[Array, Array]:
    """The mean, and the slopes that predict each column from the others."""
    mean = np.average(values, axis=0, weights=weights)
    precision = np.linalg.inv(_covariance(values - mean, weights))
    return mean[None], np.round(np.eye(len(mean)) - precision / precision.diagonal(), 10)[None]
