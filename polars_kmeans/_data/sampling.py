"""Distinct rows, and samples that follow the rows' values and never their order.

There are two ways to sample. By hash, a row is taken if the hash of its values is low enough: that
needs no order, and so works in a pass over any source. A systematic sample takes even steps through
rows in memory, once they are in an order that their values fix.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import InMemory, Passes, Rows, SharedPass, in_one_block

# Rows this close, relative to their size, differ by upstream rounding alone.
ROUNDING = 2.0**-44
RAW_SAMPLE_ROWS = 4096  # enough to know a spread within about 1%

_ENOUGH = 20  # rows that show a small cluster's place and spread
_SPARED = 0.25  # the most of a sample that is given to small clusters beyond their share
_SPARE = 1.25  # times the rows wanted, so that chance seldom leaves too few
_MISSING = -0.618  # stands for a missing cell while rows are compared, in units of the range


class Points(NamedTuple):
    """Weighted rows, with their positions along the direction that orders them."""

    values: Array
    weights: Array
    positions: Array

    def take(self, rows: Array) -> "Points":
        return Points(*(array.take(rows, axis=0) for array in self))


def directions(width: int) -> Array:
    """Two directions, along which no two rows of whole numbers coincide."""
    angles = np.arange(1.0, width + 1)
    return np.array([2 + np.sin(angles), np.cos(angles)])


def positions_of(block: Block) -> Array:
    """Numbers that order the rows by their values."""
    positions = block.per_row(float)
    kernels.hashes.project(block.tiles, directions(block.tiles.shape[1]), positions)
    return positions.ravel()


def points_of(block: Block) -> Points:
    """The rows that have a weight."""
    rows = np.flatnonzero(block.weights.ravel() > 0)
    return Points(block.take(rows), block.weights.ravel()[rows], positions_of(block)[rows])


def joined(parts: list[Points]) -> Points:
    """One table of points after another."""
    return Points(*map(np.concatenate, zip(*parts, strict=True)))


def distinct(points: Points, tolerance: float = 0.0) -> Points:
    """Sort the points, and merge equal ones by adding their weights."""
    return distinct_by_group(points, np.array([len(points.weights)]), tolerance)[0]


def distinct_by_group(points: Points, counts: Array, tolerance: float) -> tuple[Points, Array]:
    """Sort and merge the points of each of consecutive groups. Also returns their new counts."""
    order, firsts = equal_runs(points.positions, points.values, counts, tolerance)
    merged = points.take(order[firsts])
    if len(firsts) == len(order):
        return merged, counts
    weights = np.add.reduceat(points.weights[order], firsts)
    new_counts = np.diff(firsts.searchsorted(np.cumsum(counts)), prepend=0)
    return merged._replace(weights=weights), new_counts


def equal_runs(
    keys: Array, values: Array, counts: Array | None = None, tolerance: float = 0.0
) -> tuple[Array, Array]:
    """The order that sorts rows by their keys, and where in it each run of equal rows begins.

    Equal rows must have equal keys. Their `values`, which hold no NaN, part the rows that only
    share a key. With `counts`, each of consecutive groups is sorted by itself.
    """
    counts = np.array([len(keys)]) if counts is None else counts
    groups = np.repeat(np.arange(len(counts)), counts)
    order = _order_within(keys, counts)
    ordered = keys[order]
    steps = np.diff(ordered)
    close = (steps <= 64 * tolerance * np.abs(ordered[1:])) & (groups[1:] == groups[:-1])
    places = np.flatnonzero(close) + 1
    differences, sizes = _differences(values, order[places], order[places - 1])
    if (differences[steps[places - 1] == 0] > 0).any():  # different rows share a key
        order = np.lexsort((*values.T, keys, groups))
        differences, sizes = _differences(values, order[places], order[places - 1])
    return order, np.delete(np.arange(len(order)), places[differences <= tolerance * sizes])


def _differences(values: Array, rows: Array, others: Array) -> tuple[Array, Array]:
    """How far these rows are from the others, and from 0, summed over the columns."""
    own = values.take(rows, axis=0)
    ones = np.ones(own.shape[1], own.dtype)  # a product is the fastest sum of short rows
    return np.abs(own - values.take(others, axis=0)) @ ones, np.abs(own) @ ones


def _order_within(values: Array, counts: Array) -> Array:
    """The order that sorts each of consecutive groups. One sort of all takes four times as long."""
    order, starts = np.empty(len(values), np.intp), np.cumsum(counts) - counts
    for start, end in zip(starts.tolist(), (starts + counts).tolist(), strict=True):
        order[start:end] = values[start:end].argsort()
    order += np.repeat(starts, counts)
    return order


def systematic(weights: Array, count: float, phase: float = 0.5**0.5) -> Array:
    """`count` rows at even steps along the running weight. A row heavier than a step repeats.

    The rows must be in an order that their values fix. The first is taken after `phase` of a step:
    an irrational one keeps the steps off the edges between rows.
    """
    running = np.cumsum(weights)
    marks = np.arange(phase, count) * (running[-1] / count)
    return np.asarray(running[:-1].searchsorted(marks, "right"))


def by_label(
    positions: Array, labels: Array, size: int, weights: Array | None = None
) -> tuple[Array, Array]:
    """A systematic sample of each label: about `size` rows in rising order, and their weights.

    Rows are ordered by `positions`. Each label gets its share, and a small one enough to be seen.
    """
    if weights is None:
        weights = np.ones(len(labels))
    if size >= len(labels):
        return np.arange(len(labels)), weights
    counts, totals = np.bincount(labels), np.bincount(labels, weights)
    least = np.clip(int(_SPARED * size / np.count_nonzero(totals)), 1, _ENOUGH)
    quotas = np.rint(totals * (size / totals.sum())).astype(int).clip(least, counts)
    rows = members(labels, counts)

    def choose(label: int) -> tuple[Array, Array]:
        own = rows[label]
        if quotas[label] == len(own):
            return own, weights[own]
        own = own[positions[own].argsort()]
        taken, times = np.unique(systematic(weights[own], quotas[label], 0.5), return_counts=True)
        return own[taken], times * (totals[label] / quotas[label])

    parts = pool.run(choose, np.flatnonzero(totals).tolist())
    chosen, new_weights = map(np.concatenate, zip(*parts, strict=True))
    order = chosen.argsort()
    return chosen[order], new_weights[order]


def members(labels: Array, counts: Array) -> list[Array]:
    """The rows of each label, given how many they are."""
    order = labels.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")  # a radix sort
    return np.split(order, np.cumsum(counts)[:-1])


def raw_sample(rows: Rows, low: Array, high: Array, n_rows: int) -> Block:
    """A span for each table: all of a short one, or else a sample by hash, with NaN where missing.

    `low` and `high` are the extremes, by table and column.
    """
    if len(low) == 1 and n_rows > RAW_SAMPLE_ROWS:
        # Rows in memory first get a cheaper pass, which is enough unless many of them are copies.
        share = _SPARE * RAW_SAMPLE_ROWS / n_rows if isinstance(rows, InMemory) else 1.0
        return SharedPass(rows, by_hash(low[0], high[0], RAW_SAMPLE_ROWS, share)).result()
    block = in_one_block(rows)
    short = block.counts(block.spans) <= RAW_SAMPLE_ROWS
    if short.all():
        return block
    parts = []
    for table, (first, last) in enumerate(block.spans.tolist()):
        own = block.cut(first, last)
        if short[table]:
            counted = own.weights.ravel() > 0
            parts.append((own.values()[counted], own.weights.ravel()[counted]))
        else:
            least = _least_hashes(low[table], high[table], RAW_SAMPLE_ROWS)
            parts.append(SharedPass(InMemory([own]), least).result())
    values, weights = map(np.concatenate, zip(*parts, strict=True))
    counts = np.array([len(part[1]) for part in parts])
    return _evened(Block.of_raw(values, weights, counts), RAW_SAMPLE_ROWS)


def by_hash(low: Array, high: Array, size: int, share: float = 1.0) -> Passes[Block]:
    """The passes for the distinct rows of one table that have the `size` least hashes.

    If they are expected within a small `share` of all hashes, a first pass looks only there.
    """
    if share < _SPARE / 2:
        values, weights = yield from _least_hashes(low, high, size, share)
        if len(values) > size:
            return _evened(Block.of_raw(values, weights), size)
    return _evened(Block.of_raw(*(yield from _least_hashes(low, high, size))), size)


def _evened(sample: Block, size: int) -> Block:
    """Where rows were left out, one much repeated row would count for everything, or be missed."""
    is_part = sample.by_row(sample.counts(sample.spans) > size)
    sample.full_weights = sample.weights
    sample.weights = np.where(is_part, sample.weights > 0, sample.weights)
    return sample


def _least_hashes(
    low: Array, high: Array, size: int, share: float | None = None
) -> Passes[tuple[Array, Array]]:
    extent = np.where(high > low, high - low, 1.0)
    low = np.where(high >= low, low, 0.0)
    values, weights, _ = yield partial(_candidates, low, extent, size, share), partial(_merge, size)
    return np.where(values == _stand_ins(low, extent, values.dtype), np.nan, values), weights


def _stand_ins(low: Array, extent: Array, dtype: np.dtype[np.floating]) -> Array:
    return np.nextafter((low + _MISSING * extent).astype(dtype), dtype.type(-np.inf))


def _candidates(low: Array, extent: Array, size: int, share: float | None, block: Block) -> Points:
    """The hash is that of a row's place within the ranges, and so the same in any unit."""
    along, stand_ins = directions(len(low))[0] / extent, _stand_ins(low, extent, block.tiles.dtype)
    keys = block.per_row(float)
    kernels.hashes.hash_within_ranges(block.tiles, block.weights, along, low, stand_ins, keys)
    rows = np.flatnonzero(keys < (share or _enough(keys, size)))
    values = block.take(rows)
    values = np.where(np.isnan(values), stand_ins, values)
    points = Points(values, block.weights.ravel()[rows], keys.ravel()[rows])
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
