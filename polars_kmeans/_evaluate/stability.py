"""Hennig's bootstrap: how well each cluster comes back when the rows are resampled."""

import numpy as np

from polars_kmeans._data import progress
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._evaluate.subset import Subset
from polars_kmeans._methods import batch
from polars_kmeans._methods.budget import light
from polars_kmeans._methods.solution import Settings

_VALUES_AT_ONCE = 2**20  # resamples are fitted together, in a block of a few megabytes


def jaccards(subset: Subset, centers: Array, n_resamples: int, settings: Settings) -> Array:
    """Each cluster's mean Jaccard similarity to its best match. NaN if it was never drawn."""
    whole = Block.of(subset.values, subset.weights)
    labels = whole.label(centers)[0].ravel()[: whole.n_rows]
    rng = np.random.default_rng(settings.salt("resamples"))
    at_once, found = max(_VALUES_AT_ONCE // subset.values.size, 2), []
    for done in range(0, n_resamples, at_once):
        progress.advance("Resamples", done, n_resamples)
        weights = [_resample(subset, rng) for _ in range(min(at_once, n_resamples - done))]
        found += _compare(subset.values, np.array(weights), labels, len(centers), settings)
    drawn = np.sum(~np.isnan(found), axis=0)
    return np.where(drawn > 0, np.nansum(found, axis=0) / np.maximum(drawn, 1), np.nan)


def _resample(subset: Subset, rng: np.random.Generator) -> Array:
    """New weights. As in fpc's `clusterboot`, a row that is drawn twice counts once."""
    rows = subset.rows()
    drawn = np.zeros(len(rows))
    drawn[rng.integers(len(rows), size=len(rows))] = 1
    return drawn * subset.weights if subset.weighted else np.bincount(rows, drawn)


def _compare(
    values: Array, weights: Array, labels: Array, k: int, settings: Settings
) -> list[Array]:
    resample, rows = np.nonzero(weights)
    counts = np.bincount(resample)
    block = Block.of(values[rows], weights[resample, rows], counts)
    ks = np.minimum(counts, k)
    fits = batch.fit(block, ks, settings, budget=light(ks, settings))
    relabelled = block.label(fits.centers, ks)[0][block.weights > 0]
    splits = np.cumsum(counts)[:-1]
    parts = (
        np.split(array, splits) for array in (labels[rows], relabelled, weights[resample, rows])
    )
    return [_best_overlaps(*part, k=k) for part in zip(*parts, strict=True)]


def _best_overlaps(before: Array, after: Array, weights: Array, *, k: int) -> Array:
    shared = np.bincount(before * k + after, weights, k * k).reshape(k, k)
    sizes = shared.sum(axis=1, keepdims=True)
    either = np.where(sizes > 0, sizes + shared.sum(axis=0) - shared, np.nan)
    return (shared / either).max(axis=1)  # type: ignore[no-any-return]
