"""Each column's extremes, mean and standard deviation, to the same bits in any row order."""

from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.tiles import empty_tiles


class Moments(NamedTuple):
    """Arrays are indexed by span and column, after any axes for powers and pairs."""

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
            kernels.moments.outline(*table, empty_tiles(width * block.lanes, 3, float), found)
        low, negated_high, lightest = found
        if exact:
            lanes, sums = np.zeros((3, 2, width, block.lanes)), np.empty((3, 2, n_spans, width))
            kernels.moments.power_sums(*table, _finite(low), lanes, sums)
        return cls(low, -negated_high, lightest, sums)

    @classmethod
    def merge(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        lows, highs, lightests, all_sums = map(np.array, zip(*parts, strict=True))
        low, sums = lows.min(axis=0), all_sums[0]
        if sums.size:
            by_power = tuple(np.moveaxis(all_sums, 0, 2))
            moved = kernels.moments.about(by_power, _finite(lows), _finite(low))
            sums = _sum(np.moveaxis(np.array(moved), 2, 0))
        return cls(low, highs.max(axis=0), lightests.min(axis=0), sums)

    def low_and_extent(self) -> tuple[Array, Array]:
        """Both are 0 for a column without a value."""
        low = _finite(self.low)
        return low, np.where(self.high > self.low, self.high - low, 0.0)

    def mean_and_std(self) -> tuple[Array, Array]:
        low, weight = _finite(self.low), self.sums[0].sum(axis=0)
        mean, squares = kernels.moments.mean_of(tuple(self.sums), low)
        return kernels.moments.denoised(mean, low), self._std(squares, weight)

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
        added = kernels.moments.add((a[:, :, 0], a[:, :, 1]), (b[:, :, 0], b[:, :, 1]))
        parts = np.concatenate([np.stack(added, axis=2), parts[2 * half :]])
    summed: Array = parts[0]
    return summed
