"""Moments and quantiles of columns, to the same bits in any row order."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block, empty_tiles
from polars_kmeans._data.passes import Rows, concatenate, in_one_block
from polars_kmeans._data.sampling import systematic
from polars_kmeans._kernels.ties import TIE

_KEPT_BITS = 40  # of 53; the rest of a sum depends on its order
_QUARTILES = np.array([0.25, 0.5, 0.75])
_WORTH_BRACKETS = 2**15  # values; fewer are sorted sooner
_SAMPLED_VALUES, _FEWEST_SAMPLED = 2**12, 512  # from each block, to place the brackets

Weighted = tuple[Array, Array]


class Moments(NamedTuple):
    """Extremes and power sums, by span and column, after any axes for powers and pairs."""

    low: Array
    high: Array
    lightest: Array  # the least weight
    sums: Array  # if asked for: the pairs Σw, Σw(x - low) and Σw(x - low)²

    @classmethod
    def of(cls, block: Block, *, exact: bool = False) -> Self:
        table = block.tiles, block.weights, block.spans
        n_spans, width = len(block.spans), block.tiles.shape[1]
        found, sums = np.ones((3, n_spans, width)), np.empty(0)
        if block.even:  # its extremes were found as it was filled
            found[:2, 0] = block.extremes * [[1], [-1]]
        else:
            kernels.sums.outline(*table, empty_tiles(width * block.lanes, 3, float), found)
        low, negated_high, lightest = found
        if exact:
            lanes, sums = np.zeros((3, 2, width, block.lanes)), np.empty((3, 2, n_spans, width))
            kernels.sums.power_sums(*table, _finite(low), lanes, sums)
        return cls(low, -negated_high, lightest, sums)

    @classmethod
    def merge(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        lows, highs, lightests, all_sums = map(np.array, zip(*parts, strict=True))
        low, sums = lows.min(axis=0), all_sums[0]
        if sums.size:
            by_power = tuple(np.moveaxis(all_sums, 0, 2))
            moved = kernels.sums.about(by_power, _finite(lows), _finite(low))
            sums = _sum(np.moveaxis(np.array(moved), 2, 0))
        return cls(low, highs.max(axis=0), lightests.min(axis=0), sums)

    def low_and_extent(self) -> tuple[Array, Array]:
        """Both are 0 for a column without a value."""
        low = _finite(self.low)
        return low, np.where(self.high > self.low, self.high - low, 0.0)

    def mean_and_std(self) -> tuple[Array, Array]:
        low, weight = _finite(self.low), self.sums[0].sum(axis=0)
        mean, squares = kernels.sums.mean_of(tuple(self.sums), low)
        return kernels.sums.denoised(mean, low), self._std(squares, weight)

    def _std(self, squares: Array, weight: Array) -> Array:
        # The lightest row counts as one, so that only the weights' ratios matter.
        return np.sqrt(_ratio(np.maximum(squares, 0), weight - _finite(self.lightest)))


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0.0)


def _ratio(top: Array, bottom: Array) -> Array:
    ratio: Array = np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
    return ratio


def _sum(parts: Array) -> Array:
    """Add power sums along the first axis, by halves."""
    while (half := len(parts) // 2) > 0:
        a, b = parts[:half], parts[half : 2 * half]
        added = kernels.sums.add((a[:, :, 0], a[:, :, 1]), (b[:, :, 0], b[:, :, 1]))
        parts = np.concatenate([np.stack(added, axis=2), parts[2 * half :]])
    summed: Array = parts[0]
    return summed


class Sorted(NamedTuple):
    """Short columns in order, by table, column and rank. Cells that do not count come last."""

    values: Array  # where a cell does not count, the greatest that does
    shares: Array  # of the column's weight

    @classmethod
    def of(cls, block: Block, columns: Array) -> Iterator[tuple[Array, "Sorted"]]:
        """These columns of a block's spans. Spans of one length come together, as listed."""
        lengths = block.spans[:, 1] - block.spans[:, 0]
        for length in sorted({*lengths.tolist()} - {0}):
            tables = np.flatnonzero(lengths == length)
            tiles = block.spans[tables, :1] + np.arange(length)
            weights = block.weights[tiles].reshape(len(tables), 1, -1)
            # Tiny groups are mostly padding.
            n_rows = 1 + np.flatnonzero(weights.any(axis=0)).max(initial=0)
            values = block.tiles[tiles[:, None], columns[:, None], :n_rows]
            values = values.reshape(len(tables), len(columns), -1)[..., :n_rows]
            yield tables, cls._in_order(np.ascontiguousarray(values, float), weights[..., :n_rows])

    @classmethod
    def _in_order(cls, values: Array, weights: Array) -> "Sorted":
        values[np.broadcast_to(weights <= 0, values.shape)] = np.nan
        if ((weights == 0) | (weights == 1)).all():
            values.sort()
            weights = np.ones(1)
        else:
            order = values.argsort()
            values, weights = (np.take_along_axis(a, order, -1) for a in (values, weights))
        counted = values == values
        weights = counted * weights
        greatest = np.fmax.reduce(values, axis=-1, keepdims=True)
        np.copyto(values, np.nan_to_num(greatest), where=~counted)
        return cls(values, weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300))

    def quantiles(self, *levels: float) -> list[Array]:
        """The least value with so much of the weight at or below it, for each level."""
        marks = np.broadcast_to(np.subtract(levels, TIE), (*self.values.shape[:-1], len(levels)))
        return [*np.moveaxis(_reaching(self.values, self.shares.cumsum(axis=-1), marks), -1, 0)]

    def mean(self, values: Array) -> Array:
        """The weighted mean of something that each cell has."""
        return np.asarray(np.einsum("tjr,tjr->tj", values, self.shares))

    def moments(self) -> tuple[Array, Array, Array]:
        """The mean, standard deviation and kurtosis."""
        low, extent = self.values[..., 0], self.values[..., -1] - self.values[..., 0]
        unit = np.where(extent > 0, extent, 1)
        offsets = (self.values - low[..., None]) / unit[..., None]
        mean = self.mean(offsets)
        offsets -= mean[..., None]
        offsets *= offsets
        variance = self.mean(offsets)
        kurtosis = self.mean(offsets * offsets) / np.where(extent > 0, variance**2, 1)
        return low + extent * steady(mean), extent * np.sqrt(steady(variance)), steady(kurtosis)


def quantiles(values: Array, copies: Array, levels: ArrayLike) -> Array:
    """NumPy's default quantiles of values in rising order, each repeated by its `copies`.

    Values lie along the last axis, and so do the levels in the result.
    """
    ranks = np.cumsum(copies, axis=-1)
    # Rounded, so that the order in which weights were added does not reach the result.
    count = np.round(ranks[..., -1:], 4)
    below, share = np.divmod(np.multiply(levels, np.maximum(count - 1, 0)), 1)
    lower, upper = (_reaching(values, ranks, rank + 0.4999) for rank in (below, below + 1))
    with np.errstate(invalid="ignore"):  # an infinity marks a bracket that missed
        return np.asarray(lower + share * (upper - lower))


def _reaching(values: Array, running: Array, marks: Array) -> Array:
    """For each mark, the first value whose running weight reaches it, or else the last."""
    if running.ndim == 1:
        places = running[:-1].searchsorted(marks)
    else:
        places = (running[..., None, :-1] < marks[..., None]).sum(axis=-1)
    return np.take_along_axis(values, places, axis=-1)


def steady(values: Array) -> Array:
    """Without the last bits, so that a sum comes out the same in any order."""
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(fractions * 2.0**_KEPT_BITS), exponents - _KEPT_BITS))


def quartiles(rows: Rows, moments: Moments, n_rows: int) -> Array:
    """The three exact quartiles by span and column, with the lightest row counted as one.

    A long table is never held or sorted whole. One pass brackets each quartile from a sample, and a
    second keeps the values inside the brackets and only the weight of the others.
    """
    n_spans, width = moments.lightest.shape
    if n_spans > 1 or n_rows * width < _WORTH_BRACKETS:
        found = np.zeros((n_spans, width, 3))
        for tables, columns in Sorted.of(in_one_block(rows), np.arange(width)):
            least = np.where(columns.shares > 0, columns.shares, 1).min(axis=-1, keepdims=True)
            found[tables] = quantiles(columns.values, columns.shares / least, _QUARTILES)
        return np.moveaxis(found, -1, 0)
    samples: list[Weighted] = rows.fold(_sample_of, concatenate)
    values, weights = _joined(samples)
    sampled = [_tallied(column, weights) for column in values.T]
    margin = 2 / max(len(weights), 4) ** 0.5  # four standard errors
    found = np.full((3, 1, width), np.nan)
    while not np.isfinite(found).all():
        brackets = np.array([_brackets(*column, margin) for column in sampled])
        by_bracket = zip(*rows.fold(partial(_condense, brackets), concatenate), strict=True)
        for (j, q), parts in zip(np.ndindex(width, 3), by_bracket, strict=True):
            values, weights = _tallied(*_joined(parts))
            copies = weights / moments.lightest[0, j]
            found[q, 0, j] = quantiles(values, copies, _QUARTILES)[q] if len(values) else 0
        margin *= 4
    return found


def _joined(parts: Iterable[Weighted]) -> Weighted:
    values, weights = zip(*parts, strict=True)
    return np.concatenate(values), np.concatenate(weights)


def _tallied(values: Array, weights: Array) -> Weighted:
    """The distinct values that count, in order, each with its total weight."""
    counted = (weights > 0) & ~np.isnan(values)
    distinct, each = np.unique(values[counted], return_inverse=True)
    return distinct.astype(float), np.bincount(each, weights[counted])


def _sample_of(block: Block) -> list[Weighted]:
    """Rows that each stand for an equal part of the block. They decide the time, not the result."""
    count = max(_SAMPLED_VALUES // block.tiles.shape[1], _FEWEST_SAMPLED)
    stride = block.n_rows // (16 * count) + 1
    weights = block.weights.ravel()[::stride]
    rows = stride * systematic(weights, count) if weights.any() else np.empty(0, np.intp)
    return [(block.take(rows), np.full(len(rows), weights.sum() * stride / count))]


def _brackets(values: Array, weights: Array, margin: float) -> Array:
    """For each quartile, a value below it and one above."""
    shares = np.concatenate([[0], np.cumsum(weights) / weights.sum()])
    edges = np.concatenate([[-np.inf], values, [np.inf]])
    brackets: Array = edges[shares.searchsorted(_QUARTILES[:, None] + np.array([-margin, margin]))]
    return brackets


def _condense(brackets: Array, block: Block) -> list[list[Weighted]]:
    """For each column and quartile, the values in its bracket. The others become infinities."""
    kept, room = [], np.empty((2, block.weights.size))
    for j, own in enumerate(brackets):
        for low, high in own:
            ends = np.zeros(4)
            count = kernels.sums.bracket(block.tiles, block.weights, j, low, high, ends, room)
            values, weights = room[:, :count]
            kept.append((np.append(values, [-np.inf, low, high, np.inf]), np.append(weights, ends)))
    return [kept]
