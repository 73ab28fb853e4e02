"""Stand-ins for missing cells, so that a search can treat every row as a point.

Each comes from the most similar of a few donor rows, and so lies within a real cluster, where a
column's mean would lie between them. Labels, centres and the WCSS use the real cells alone.
"""

from dataclasses import replace

import numpy as np

from polars_kmeans._data.blocks import Array, Block, slots_of
from polars_kmeans._data.sampling import distinct_by_group, points_of
from polars_kmeans._data.statistics import Sorted
from polars_kmeans._methods.assign import nearest

_DONORS = 64  # several for each of the clusters that people look for
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def donors_of(sample: Block) -> Array:
    """Rows of each table of a prepared sample, those with the fewest missing cells first."""
    width = sample.tiles.shape[1]
    observed = np.ones_like(sample.tiles) if sample.observed is None else sample.observed
    with_nan = replace(sample, tiles=np.where(observed, sample.tiles, np.nan))
    means = np.zeros((len(sample.spans), width))
    for tables, columns in Sorted.of(with_nan, np.arange(width)):
        means[tables] = columns.moments()[0]
    filled = np.where(observed, sample.tiles, sample.by_tile(means)[..., None])
    n_missing = width - observed.sum(axis=1, keepdims=True, dtype=float)
    rows = replace(sample, tiles=np.concatenate([filled, n_missing], axis=1))
    points, counts = distinct_by_group(points_of(rows), rows.counts(rows.spans), 0.0)
    # Rows stand in an order fixed by their values, which the golden ratio spreads evenly.
    tables, starts = np.arange(len(counts)).repeat(counts), np.cumsum(counts) - counts
    draws = (np.arange(len(tables)) - starts[tables]) * _GOLDEN_RATIO % 1
    order = np.lexsort((draws, points.values[:, -1], tables))
    ranks = np.arange(min(_DONORS, counts.max())) % np.maximum(counts, 1)[:, None]
    chosen = order[np.minimum(starts[:, None] + ranks, len(order) - 1)]
    return np.ascontiguousarray(points.values[chosen, :-1], sample.tiles.dtype)


def fill_from_donors(donors: Array, spherical: bool, block: Block) -> Block:
    """Give a prepared block's missing cells their stand-ins, in place."""
    if block.observed is None:
        return block
    rows = np.flatnonzero(block.observed.min(axis=1) == 0)
    cells = rows // block.lanes, slice(None), rows % block.lanes
    real, observed, ones = block.tiles[cells], block.observed[cells], np.ones(len(rows))
    counts = np.diff(rows.searchsorted(block.spans * block.lanes)).ravel()
    incomplete = Block.of(real, ones, counts)
    incomplete.observed = Block.of(observed, ones, counts).tiles
    labels = nearest(incomplete, donors).ravel()[slots_of(counts, block.lanes)]
    stand_ins = donors[np.arange(len(counts)).repeat(counts), labels] * (1 - observed)
    if spherical:  # the real cells keep their values, so the others make up the length
        lacking = np.maximum(1 - (real**2).sum(axis=1), 0)
        stand_ins *= np.sqrt(lacking / np.maximum((stand_ins**2).sum(axis=1), 1e-30))[:, None]
    block.tiles[cells] = real + stand_ins
    return block
