"""A few thousand raw rows of each table, chosen by their values, from which to learn its shape."""

from dataclasses import replace
from functools import partial

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.distinct import Points, directions, distinct, joined
from polars_kmeans._data.passes import InMemory, Passes, Rider, Rows
from polars_kmeans._prepare.summary import Summary

ROWS = 4096  # enough to know a spread within about 1%

_SPARE = 1.25  # times the rows wanted, so that chance seldom leaves too few
_GAP = -0.618  # stands for a missing cell while rows are compared, in units of the range


def excerpt(rows: Rows, summary: Summary) -> Block:
    """A span for each table: all of a short one, or its distinct rows with the least hashes."""
    if summary.n_blocks > 1 or (len(summary.n_usable) == 1 and summary.n_rows > ROWS):
        return Rider(rows, by_hash(summary, at_hand=isinstance(rows, InMemory))).result()
    block: Block = rows.fold(lambda block: block, lambda blocks: blocks[0])
    if (short := block.counts(block.spans) <= ROWS).all():
        return block
    parts = []
    for table, (first, last) in enumerate(block.spans.tolist()):
        own = block.cut(first, last)
        kept = own.weights.ravel() > 0
        whole = own.values()[kept], own.weights.ravel()[kept]
        parts.append(
            whole if short[table] else Rider(InMemory([own]), _least(summary, table)).result()
        )
    values, weights = map(np.concatenate, zip(*parts, strict=True))
    return _with_holes(values, weights, np.array([len(part[1]) for part in parts]))


def by_hash(summary: Summary, size: int = ROWS, at_hand: bool = False) -> Passes[Block]:
    """The pass for the excerpt of one table, however long.

    Rows `at_hand` first get a cheaper pass, which is enough unless many of them are copies.
    """
    values, weights = np.zeros((2, 0))
    if at_hand and summary.n_rows > 2 * size:
        values, weights = yield from _least(summary, 0, size, _SPARE * size / summary.n_rows)
    if len(values) <= size:
        values, weights = yield from _least(summary, 0, size)
    return _with_holes(values, weights)


def _with_holes(values: Array, weights: Array, counts: Array | None = None) -> Block:
    block = Block.of(values, weights, counts)
    block.holes = np.flatnonzero(np.isnan(block.tiles).any(axis=1))
    return block


def _least(
    summary: Summary, table: int, size: int = ROWS, share: float | None = None
) -> Passes[tuple[Array, Array]]:
    low, high = summary.moments.low[table], summary.moments.high[table]
    extent = np.where(high > low, high - low, 1.0)
    low = np.where(high >= low, low, 0.0)
    values, weights, _ = yield partial(_candidates, low, extent, size, share), partial(_merge, size)
    values = np.where(values == _stand_ins(low, extent, values.dtype), np.nan, values)
    # In a sample, one much repeated row would count for everything, or be missed.
    return (values, weights) if len(values) <= size else (values, np.ones(len(values)))


def _stand_ins(low: Array, extent: Array, dtype: np.dtype[np.floating]) -> Array:
    return np.nextafter((low + _GAP * extent).astype(dtype), dtype.type(-np.inf))


def _candidates(low: Array, extent: Array, size: int, share: float | None, block: Block) -> Points:
    """The hash is that of a row's place within the ranges, and so the same in any unit."""
    tiles, along = block.tiles, directions(len(low)) / extent
    if len(block.holes):
        tiles = np.where(np.isnan(tiles), _stand_ins(low, extent, tiles.dtype)[:, None], tiles)
    keys = block.per_row(float)
    kernels.excerpt.hash_rows(tiles, block.weights, along[0], low, keys)
    rows = np.flatnonzero(keys < (share or _enough(keys, size)))
    keys = keys.ravel()
    points = Points(replace(block, tiles=tiles).take(rows), block.weights.ravel()[rows], keys[rows])
    return points if len(rows) < 2 * size else _merge(size, [points])


def _enough(keys: Array, size: int) -> float:
    """A key below which lie more than `size` distinct ones, or all there are."""
    share = _SPARE * size / max(keys.size, 1)
    while share < 1 and len(np.unique(keys[keys < share])) <= size:  # many rows are copies
        share *= 4
    return min(share, 1)


def _merge(size: int, parts: list[Points]) -> Points:
    """One more than `size` shows that some were left out."""
    points = joined(parts)
    if len(keys := np.unique(points.positions)) > size:  # which spares sorting the others
        points = points.take(np.flatnonzero(points.positions <= keys[size]))
    points = distinct(points)
    return Points(*(array[: size + 1] for array in points))
