"""Exact weighted quartiles, equal to NumPy's on a table with each row repeated by its weight.

A long table is never held or sorted whole. One pass brackets each quartile from a few rows, and a
second keeps the values inside the brackets and only the weight of the others.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.distinct import order_within
from polars_kmeans._data.passes import Rows, concatenate
from polars_kmeans._prepare.summary import Summary

_LEVELS = np.array([0.25, 0.5, 0.75])
_MARKED_VALUES, _FEWEST_MARKS = 2**12, 512  # from each block
_WORTH_BRACKETS = 2**15  # rows

Weighted = tuple[Array, Array]


def quartiles(rows: Rows, summary: Summary) -> Array:
    """The three quartiles, for each span and column."""
    units = summary.moments.lightest
    if summary.n_blocks == 1 and (len(units) > 1 or summary.n_rows < _WORTH_BRACKETS):
        return rows.fold(partial(_of_spans, units), lambda parts: parts[0])
    marked: list[Weighted] = rows.fold(_marks, concatenate)
    values, weights = _joined(marked)
    marks = [_sorted(column, weights) for column in values.T]
    margin = 2 / len(weights) ** 0.5 if len(weights) else 1.0  # four standard errors
    while True:
        brackets = np.array([_brackets(*column, margin) for column in marks])
        kept = zip(*rows.fold(partial(_condense, brackets), concatenate), strict=True)
        found = [
            _interpolate(*_sorted(*_joined(parts)), units[0, i // 3])[i % 3]
            for i, parts in enumerate(kept)
        ]
        if np.isfinite(found).all():
            return np.reshape(found, (-1, 3)).T[:, None]
        margin *= 4


def _joined(parts: Iterable[Weighted]) -> Weighted:
    values, weights = zip(*parts, strict=True)
    return np.concatenate(values), np.concatenate(weights)


def _sorted(values: Array, weights: Array) -> Weighted:
    """The distinct values that count, in order, each with its total weight."""
    counted = (weights > 0) & ~np.isnan(values)
    values, weights = values[counted].astype(float, copy=False), weights[counted]
    if not len(values):
        return values, weights
    order = values.argsort()
    values = values[order]
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    return values[firsts], np.add.reduceat(weights[order], firsts)


def _interpolate(values: Array, weights: Array, unit: float) -> Array:
    if not len(values):
        return np.zeros(3)
    return _between_ranks(values, weights / unit, np.array([0]), np.array([len(values)]))[:, 0]


def _between_ranks(values: Array, copies: Array, starts: Array, ends: Array) -> Array:
    """Quartiles of sorted stretches, none of them empty."""
    ranks = np.concatenate([[0], np.cumsum(copies)])
    # Rounded, so that the order in which weights were added does not reach the result.
    place = _LEVELS[:, None] * (np.round(ranks[ends] - ranks[starts], 4) - 1)
    below, share = np.divmod(place, 1)
    lower, upper = (
        values[np.clip(ranks.searchsorted(ranks[starts] + rank + 0.4999) - 1, starts, ends - 1)]
        for rank in (below, below + 1)
    )
    with np.errstate(invalid="ignore"):  # an infinity marks a bracket that missed
        found: Array = lower + share * (upper - lower)
    return found


def _of_spans(units: Array, block: Block) -> Array:
    found, weights = np.zeros((3, *units.shape)), block.weights.ravel()
    spans = np.repeat(np.arange(len(block.spans)), np.diff(block.spans).ravel() * block.lanes)
    for j in range(block.tiles.shape[1]):
        values = block.tiles[:, j].ravel()
        rows = np.flatnonzero((weights > 0) & ~np.isnan(values))
        counts = np.bincount(spans[rows], minlength=len(units))
        rows, ends, some = rows[order_within(values[rows], counts)], np.cumsum(counts), counts > 0
        copies = weights[rows] / units[spans[rows], j]
        found[:, some, j] = _between_ranks(
            values[rows].astype(float), copies, (ends - counts)[some], ends[some]
        )
    return found


def _marks(block: Block) -> list[Weighted]:
    """Rows at even steps of weight, which each stand for an equal part of the block."""
    count = max(_MARKED_VALUES // block.tiles.shape[1], _FEWEST_MARKS)
    stride = block.n_rows // (16 * count) + 1
    ranks = np.cumsum(block.weights.ravel()[::stride])
    part = ranks.max(initial=0) / count
    rows = stride * ranks.searchsorted((np.arange(count if part else 0) + 0.5) * part)
    return [(block.take(rows), np.full(len(rows), part * stride))]


def _brackets(values: Array, weights: Array, margin: float) -> Array:
    """For each quartile, a value below it and one above."""
    shares = np.concatenate([[0], np.cumsum(weights) / weights.sum()])
    edges = np.concatenate([[-np.inf], values, [np.inf]])
    brackets: Array = edges[shares.searchsorted(_LEVELS[:, None] + np.array([-margin, margin]))]
    return brackets


def _condense(brackets: Array, block: Block) -> list[list[Weighted]]:
    """For each column and quartile, the values in its bracket. The others become infinities."""
    kept, room = [], np.empty((2, block.weights.size))
    for j, own in enumerate(brackets):
        for low, high in own:
            ends = np.zeros(4)
            count = kernels.quartiles.sift(block.tiles, block.weights, j, low, high, ends, room)
            values, weights = room[:, :count]
            kept.append((np.append(values, [-np.inf, low, high, np.inf]), np.append(weights, ends)))
    return [kept]
