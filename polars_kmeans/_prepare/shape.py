"""The Mahalanobis metric: one shape for all clusters, learned in turn with them."""

from dataclasses import replace
from functools import partial

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import InMemory
from polars_kmeans._methods.solver import Solver
from polars_kmeans._prepare.prepare import PreparedData
from polars_kmeans._prepare.sorted import steady
from polars_kmeans._prepare.steps import Whiten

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
