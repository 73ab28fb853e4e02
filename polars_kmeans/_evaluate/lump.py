"""Tables that look like the data, but are a single lump.

Each column keeps its spread and skew, with its valleys filled in, and the columns keep their
correlations, as a Gaussian copula. What clusters the data has beyond these is its own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polars_kmeans._data.blocks import Array

_WIDEST_SMEAR = 1.5  # deviations; wider, and a rare far value would drown the other columns
_STEPS = 64  # of equal weight, in a column's outline
_CORRECTIONS = 2  # of the correlations, which skew and few levels weaken


def smeared(values: Array, rng: np.random.Generator) -> Array:
    """Each value spread over the room beside it, so that the levels of a rating are no clusters."""
    room = np.zeros_like(values)
    for column, own in zip(values.T, room.T, strict=True):
        levels, level_of = np.unique(column, return_inverse=True)
        steps = np.diff(levels, prepend=-np.inf, append=np.inf)
        own[:] = np.minimum(steps[:-1], steps[1:])[level_of]
    room = np.minimum(room, _WIDEST_SMEAR * values.std(axis=0))
    return np.asarray(values + room * (rng.random(values.shape) - 0.5))


@dataclass
class Lump:
    """Draws tables of as many rows as `values`, which has more rows than columns."""

    values: Array
    rng: np.random.Generator

    def draw(self, count: int) -> Array:
        """So many tables, indexed by table, row and column."""
        if not self.values.size:
            return np.empty((count, *self.values.shape))
        wanted = latent = correlations(self.values[None])
        for _ in range(_CORRECTIONS * (len(wanted) > 1)):
            latent = latent + wanted - correlations(self._draw(latent, count // 4))
        return self._draw(latent, count)

    @cached_property
    def _outlines(self) -> list[Array]:
        return [_single_peaked(np.sort(column)) for column in self.values.T]

    def _draw(self, latent: Array, count: int) -> Array:
        n_rows, width = self.values.shape
        normal = self.rng.standard_normal((count, n_rows, width))
        normal -= normal.mean(axis=1, keepdims=True)
        # Chance correlations, on top of the data's own, would make every draw easier to split.
        unrelated = _power(normal.mT @ normal, -0.5) @ _power(latent, 0.5)
        order = (unrelated.mT @ normal.mT).argsort()
        places = np.sort(self.rng.random(order.shape)) * (n_rows - 1)
        for j, outline in enumerate(self._outlines):
            places[:, j] = np.interp(places[:, j], np.arange(n_rows), outline)
        columns = np.empty_like(places)
        np.put_along_axis(columns, order, places, axis=-1)
        drawn: Array = _standard(columns.mT) * self.values.std(axis=0) + self.values.mean(axis=0)
        return drawn


def _single_peaked(column: Array) -> Array:
    """Sorted values, moved so that they thin out steadily on both sides of their densest part."""
    knots = np.linspace(0, len(column) - 1, min(len(column), _STEPS + 1)).round().astype(int)
    slopes = np.diff(column[knots]) / np.diff(knots)
    peak = knots[np.convolve(np.pad(slopes, 2, "edge"), np.ones(5), "valid").argmin()]
    corners = np.concatenate([_hull(-column[peak::-1], peak, -1), _hull(column[peak:], peak, 1)])
    corners.sort()
    return np.asarray(np.interp(np.arange(len(column)), corners, column[corners]))


def _hull(rising: Array, start: int, direction: int) -> Array:
    """The corners of the greatest convex curve under these values: Grenander's estimate."""
    corners = [0]
    while (last := corners[-1]) < len(rising) - 1:
        slopes = (rising[last + 1 :] - rising[last]) / np.arange(1, len(rising) - last)
        corners.append(last + 1 + int(slopes.argmin()))
    return np.array([start + direction * corner for corner in corners])


def _standard(tables: Array) -> Array:
    centered = tables - tables.mean(axis=1, keepdims=True)
    spreads = centered.std(axis=1, keepdims=True)
    standard: Array = centered / np.where(spreads > 0, spreads, 1)
    return standard


def correlations(tables: Array) -> Array:
    """Among the columns, averaged over the tables."""
    standard = _standard(tables)
    mean: Array = (standard.mT @ standard).mean(axis=0) / tables.shape[1]
    return mean


def _power(symmetric: Array, exponent: float) -> Array:
    strengths, axes = np.linalg.eigh(symmetric)
    power: Array = axes * np.maximum(strengths, 1e-12)[..., None, :] ** exponent @ axes.mT
    return power
