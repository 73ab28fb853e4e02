"""The distinct rows, in an order fixed by their values, and samples of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block, empty_tiles, place
from polars_kmeans._data.distinct import positions_of

_LEAST_SHARE = 1 / 4  # of an even share of a sample, which even the smallest cluster gets


@dataclass(frozen=True)
class Points:
    values: Array  # with NaN for a missing cell
    masses: Array  # what each counts towards the limits
    pulls: Array  # the pull on a centre of each unit of that mass

    def __len__(self) -> int:
        return len(self.masses)

    @cached_property
    def tiles(self) -> Array:
        return tiled(self.values)

    @cached_property
    def complete(self) -> bool:
        return not np.isnan(self.values).any()

    @property
    def weight(self) -> float:
        """The pull of all points."""
        return float(self.masses @ self.pulls)

    def cheapest(self, centers: Array) -> tuple[Array, Array]:
        """Each point's nearest centre, and its squared distance."""
        labels, costs = cheapest(self.tiles, centers, np.zeros(len(centers)))
        return labels[: len(self)], costs[: len(self)]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Points at random, in proportion to their pull, with missing cells at the mean."""
        values = self.values[self._running.searchsorted(rng.random(count) * self._running[-1])]
        return values if self.complete else np.where(np.isnan(values), self._means, values)

    @cached_property
    def _running(self) -> Array:
        return np.cumsum(self.masses * self.pulls)

    @cached_property
    def _means(self) -> Array:
        return np.ma.masked_invalid(self.values).mean(axis=0).filled(0.0).astype(self.values.dtype)  # type: ignore[no-any-return]

    def sample(self, size: int, strata: Array) -> Self:
        """About `size` points taken at even steps through each stratum, mostly of mass 1."""
        unit = self.masses.sum() / size
        totals = np.bincount(strata, self.masses)
        steps = np.minimum(unit, totals * len(totals) / (_LEAST_SHARE * size))
        order = strata.argsort(kind="stable")
        running = np.cumsum((self.masses / steps[strata])[order])
        hits = order[running.searchsorted(np.arange(0.5, running[-1], 1.0))]
        taken, counts = np.unique(hits, return_counts=True)
        masses = counts * (steps / unit)[strata[taken]]
        return type(self)(self.values[taken], masses, self.pulls[taken])


class Copies(NamedTuple):
    """Which rows each point stands for: `rows[starts[p] : starts[p + 1]]`."""

    rows: Array
    starts: Array
    masses: Array  # of the rows

    def spread(self, by_point: Array) -> Array:
        """A value for each of `rows`, from one for each point."""
        return by_point.repeat(np.diff(self.starts))


def tiled(values: Array) -> Array:
    tiles = empty_tiles(len(values), values.shape[1], values.dtype)
    place(values, tiles, 0.0)
    return tiles


def cheapest(tiles: Array, centers: Array, prices: Array) -> tuple[Array, Array]:
    """Each row's nearest centre after prices, and its squared distance, padding included."""
    found = np.empty((len(tiles), 2, tiles.shape[2]))
    kernels.transport.label(tiles, centers, prices, found)
    return found[:, 0].astype(np.int16).ravel(), found[:, 1].ravel()


def merge_copies(values: Array, masses: Array, weights: Array) -> tuple[Points, Copies]:
    """Merge equal rows. `weights` are their pulls on the centres."""
    rows, starts = _sort(values)
    if len(starts) == len(rows):
        merged = masses[rows], weights[rows]
    else:
        if masses.min() < masses.max():  # copies in order of mass add up the same in any row order
            point = np.arange(len(starts)).repeat(np.diff(starts, append=len(rows)))
            rows = rows[np.lexsort((masses[rows], point))]
        merged = np.add.reduceat(masses[rows], starts), np.add.reduceat(weights[rows], starts)
    points = Points(values.take(rows[starts], axis=0), merged[0], merged[1] / merged[0])
    return points, Copies(rows, np.append(starts, len(rows)), masses)


def _sort(values: Array) -> tuple[Array, Array]:
    """The order of the rows by their values, and where in it each distinct row starts."""
    if (gaps := np.isnan(values)).any():
        values = np.hstack([np.where(gaps, 0, values), gaps[:, gaps.any(axis=0)]])
    positions = positions_of(Block.of(values, np.ones(len(values))))[: len(values)]
    order = positions.argsort()
    level = np.flatnonzero(np.diff(positions[order]) == 0)

    def same_as_next() -> Array:
        same: Array = (values[order[level]] == values[order[level + 1]]).all(axis=1)
        return same

    if not (same := same_as_next()).all():  # different rows share a position
        order = np.lexsort((*values.T, positions))
        same = same_as_next()
    return order, np.delete(np.arange(len(order)), level[same] + 1)
