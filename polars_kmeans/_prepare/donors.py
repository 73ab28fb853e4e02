"""Stand-ins for missing cells, so that a search can treat every row as a point.

Each comes from the most similar of a few donor rows, and so lies within a real cluster, where a
column's mean would lie between them. Labels, centres and the WCSS use the real cells alone.
"""

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.sampling import distinct_by_group, points_of
from polars_kmeans._data.statistics import Sorted

_DONORS = 64  # several for each of the clusters that people look for


def donors_of(excerpt: Block) -> Array:
    """Rows of each table of a prepared excerpt, those with the fewest missing cells first."""
    _, width, _ = excerpt.tiles.shape
    observed = np.ones_like(excerpt.tiles) if excerpt.observed is None else excerpt.observed
    means, holed = np.zeros((len(excerpt.spans), width)), excerpt.copy()
    holed.tiles[observed == 0] = np.nan
    for tables, columns in Sorted.of(holed, np.arange(width)):
        means[tables] = columns.moments()[0]
    filled = np.where(observed, excerpt.tiles, excerpt.by_tile(means)[..., None])
    n_gaps = width - observed.sum(axis=1, keepdims=True, dtype=float)
    holed.tiles = np.concatenate([filled, n_gaps], axis=1)
    points, counts = distinct_by_group(points_of(holed), holed.counts(holed.spans), 0.0)
    # Rows stand in an order fixed by their values, which the golden ratio spreads evenly.
    tables, starts = np.arange(len(counts)).repeat(counts), np.cumsum(counts) - counts
    luck = (np.arange(len(tables)) - starts[tables]) * (5**0.5 - 1) / 2 % 1
    order = np.lexsort((luck, points.values[:, -1], tables))
    ranks = np.arange(min(_DONORS, counts.max())) % np.maximum(counts, 1)[:, None]
    chosen = order[np.minimum(starts[:, None] + ranks, len(order) - 1)]
    return np.ascontiguousarray(points.values[chosen, :-1], excerpt.tiles.dtype)


def fill_gaps(donors: Array, spherical: bool, block: Block) -> Block:
    """Give a prepared block's missing cells their stand-ins, in place."""
    if block.observed is not None:
        block.tiles = block.completed(donors, block.label(donors)[0])
        if spherical:  # the real cells keep their values, so the others make up the length
            real = block.tiles * block.observed
            rest = block.tiles - real
            lengths = [np.einsum("tjl,tjl->tl", each, each)[:, None] for each in (real, rest)]
            stretch = np.sqrt(np.maximum(1 - lengths[0], 0) / np.maximum(lengths[1], 1e-30))
            block.tiles[:] = real + rest * stretch
    return block
