"""Short tables with each column in order, from which quantiles and moments are read off."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._kernels.ties import TIE

_KEPT_BITS = 40  # of 53; the rest of a sum depends on its order


class Sorted(NamedTuple):
    """Arrays are indexed by table, column and rank. Cells that do not count come last."""

    values: Array  # where a cell does not count, the greatest that does
    shares: Array  # of the column's weight

    @classmethod
    def of(cls, block: Block, columns: Array) -> Iterator[tuple[Array, "Sorted"]]:
        """These columns of a block's spans. Spans of one length come together, as listed."""
        lengths = block.spans[:, 1] - block.spans[:, 0]
        for length in sorted({*lengths.tolist()} - {0}):
            tables = np.flatnonzero(lengths == length)
            tiles = block.spans[tables, :1] + np.arange(length)
            values = block.tiles[tiles[:, None], columns[:, None]]
            values = values.reshape(len(tables), len(columns), -1).astype(float, copy=False)
            yield tables, cls._in_order(values, block.weights[tiles].reshape(len(tables), 1, -1))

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
        """The least value with so much of the weight at or below it. Copies change nothing."""
        reached = self.shares.cumsum(axis=-1)
        ranks = np.stack([(reached >= level - TIE).argmax(axis=-1) for level in levels], axis=-1)
        return [*np.moveaxis(np.take_along_axis(self.values, ranks, -1), -1, 0)]

    def mean(self, values: Array) -> Array:
        """The weighted mean of something that each cell has."""
        return np.asarray(np.einsum("tjr,tjr->tj", values, self.shares))

    def moments(self) -> tuple[Array, Array, Array]:
        """The mean, standard deviation and kurtosis."""
        low, extent = self.values[..., 0], self.values[..., -1] - self.values[..., 0]
        unit = np.where(extent > 0, extent, 1)
        gaps = (self.values - low[..., None]) / unit[..., None]
        mean = self.mean(gaps)
        gaps -= mean[..., None]
        gaps *= gaps
        variance = self.mean(gaps)
        kurtosis = self.mean(gaps * gaps) / np.where(extent > 0, variance**2, 1)
        return low + extent * steady(mean), extent * np.sqrt(steady(variance)), steady(kurtosis)


def steady(values: Array) -> Array:
    """Without the last bits, so that a sum comes out the same in any order."""
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(fractions * 2.0**_KEPT_BITS), exponents - _KEPT_BITS))
