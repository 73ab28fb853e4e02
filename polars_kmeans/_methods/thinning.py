"""Small samples of the large one, for the search to run on.

The large sample is in an order fixed by its values and its weights are known, so rows can be taken
at even steps. That is far more even than chance, and the search mistakes less noise for structure.
"""

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._methods.pruning import Centers, nearest
from polars_kmeans._methods.sample import Sample, rate_for, rough_centers, typical_distance
from polars_kmeans._methods.settings import Settings

_STRATA = 32


def thin(sample: Sample, size: int, k: int, count: int, settings: Settings) -> Block:
    """`count` different samples of about `size` points, as spans."""
    points = sample.points
    pilot = points.take(
        np.arange(0, len(points.weights), -(-len(points.weights) // max(1024, 4 * k)))
    )
    centers = Centers(rough_centers(Block.of(*pilot[:2]), max(k, _STRATA), settings))

    def locate(block: Block) -> Array:
        labels = nearest(block, centers)
        distances, _ = block.measure(centers.values, labels)
        return np.array([labels.ravel(), distances.ravel()])[:, : block.n_rows]

    strata, distances = sample.rows.fold(locate, np.hstack)
    masses = points.weights * (typical_distance(distances, points.weights) + distances)
    order = strata.astype(np.min_scalar_type(len(centers.values))).argsort(kind="stable")
    chances = np.minimum(rate_for(masses, size / len(masses)) * masses, 1)[order]
    running = np.cumsum(chances)
    phases = np.random.default_rng(settings.salt("thinning")).random(count)
    picks = [running.searchsorted(np.arange(phase, running[-1], 1.0)) for phase in phases]
    picked = np.concatenate(picks)
    values, weights, _ = points.take(order[picked])
    return Block.of(values, weights / chances[picked], np.array([*map(len, picks)]))
