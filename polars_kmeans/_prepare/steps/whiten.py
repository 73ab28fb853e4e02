"""The Mahalanobis metric: one shape for all clusters, learned in turn with them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block, empty_tiles
from polars_kmeans._data.statistics import steady
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.steps.step import Step, Treatment, saved

if TYPE_CHECKING:
    from polars_kmeans._sql.statement import Cells, SqlRow

Clusterer = Callable[[Block], tuple[Array, Array]]  # labels, and weights that are 0 where trimmed

_ROUNDS = 6  # on real tables the clusters have settled by then
_RIDGE = 0.01  # of the mean variance, or a column that hardly varies would decide everything


@dataclass(frozen=True, eq=False)
class Whiten(Step):
    """x @ matrix, after which the clusters are round. It depends on k, so only a fit adds it.

    That mixes the columns, so a missing cell is first predicted from the others, as
    `mean + (x - mean) @ slopes` with the missing differences taken as 0.
    """

    key = "whiten"
    mixes_columns = True
    matrix: Array = saved("dd")
    mean: Array = saved("d")
    slopes: Array = saved("dd")

    @classmethod
    def for_clusters(cls, points: Array, weights: Array, shaped: Array, cluster: Clusterer) -> Self:
        """The step that makes the clusters of prepared points round in the `shaped` dimensions."""
        values = points.astype(float)
        step = cls(np.eye(values.shape[1])[None], *_regression(values, weights))
        if not len(shaped):
            return step
        residuals = np.empty(0)
        for _ in range(_ROUNDS):
            block = Block.of(points, weights)
            step.apply(block)
            labels, kept = cluster(block)
            before, residuals = residuals, _residuals(values[:, shaped], kept, labels)
            if np.array_equal(before, residuals):
                break
            step.matrix[0][np.ix_(shaped, shaped)] = _inverse_root(_covariance(residuals, kept))
        return step

    def apply(self, block: Block) -> None:
        block.mask_missing()
        if (observed := block.observed) is not None:
            mean = block.by_tile(self.mean)[..., None].astype(block.tiles.dtype)
            predicted = mean + _product(block, (block.tiles - mean) * observed, self.slopes)
            block.tiles, block.observed = np.where(observed, block.tiles, predicted), None
        block.tiles = _product(block, block.tiles, self.matrix)

    def undo(self, points: Array) -> Array:
        return np.asarray(points @ np.linalg.inv(self.matrix))

    def describe(self, feature: Feature, column: int) -> Treatment | None:
        if np.count_nonzero(self.matrix[0, column]) < 2:
            return None
        return Treatment("decorrelated", "Columns that say the same thing do not count twice.")

    def sql(self, cells: Cells, row: SqlRow) -> Cells:
        from polars_kmeans._sql.formulas import first, minus, or_zero, times, total

        def product(cells: Cells, matrices: Array) -> Cells:
            return [
                total(times(cells[i], row.given(column[i])) for i in np.flatnonzero(column.any(1)))
                for column in matrices.T
            ]

        means = [*map(row.given, self.mean.T)]
        deviations = row.stage("deviation", map(or_zero, map(minus, cells, means)))
        predicted = map(total, zip(means, product(deviations, self.slopes), strict=True))
        filled = row.stage("filled", map(first, zip(cells, predicted, strict=True)))
        return row.stage("round", product(filled, self.matrix))


def _product(block: Block, tiles: Array, matrices: Array) -> Array:
    product = empty_tiles(block.weights.size, tiles.shape[1], tiles.dtype)
    kernels.tiles.multiply(tiles, block.spans, matrices, product)
    return product


def _residuals(values: Array, weights: Array, labels: Array) -> Array:
    sums = np.column_stack([np.bincount(labels, weights * column) for column in values.T])
    sizes = np.bincount(labels, weights).clip(1e-300)
    return np.asarray(values - sums[labels] / sizes[labels, None])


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
