"""The distinct rows, in an order fixed by their values, and samples of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block, most_rows
from polars_kmeans._data.distinct import positions_of
from polars_kmeans._data.tiles import empty_tiles, place

_LEAST_SHARE = 1 / 4  # of an even share of a sample, which even the smallest cluster gets


@dataclass(frozen=True)
class Points:
    tiles: Array  # with NaN for a missing cell
    masses: Array  # what each counts towards the limits
    pulls: Array  # the pull on a centre of each unit of that mass

    def __len__(self) -> int:
        return len(self.masses)

    def take(self, points: Array) -> Array:
        """Some of them as a matrix."""
        lanes = self.tiles.shape[2]
        return np.asarray(self.tiles[points // lanes, :, points % lanes])

    @cached_property
    def complete(self) -> bool:
        return not np.isnan(self.tiles).any()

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
        values = self.take(self._running.searchsorted(rng.random(count) * self._running[-1]))
        return values if self.complete else np.where(np.isnan(values), self._means, values)

    @cached_property
    def _running(self) -> Array:
        return np.cumsum(self.masses * self.pulls)

    @cached_property
    def _means(self) -> Array:
        values = np.ma.masked_invalid(self.take(np.arange(len(self))))
        return np.asarray(values.mean(axis=0).filled(0.0), self.tiles.dtype)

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
        return type(self)(tiled(self.take(taken)), masses, self.pulls[taken])


class Copies(NamedTuple):
    """Which rows each point stands for: `rows[starts[p] : starts[p + 1]]`."""

    rows: Array
    starts: Array
    masses: Array  # of the rows

    def spread(self, by_point: Array) -> Array:
        """A value for each of `rows`, from one for each point."""
        return by_point.repeat(np.diff(self.starts))


def tiled(values: Array, rows: Array | None = None) -> Array:
    """These rows, or all, in tiles. They are gathered a few at a time, which spares a copy."""
    rows = np.arange(len(values)) if rows is None else rows
    tiles = empty_tiles(len(rows), values.shape[1], values.dtype)
    lanes, count = tiles.shape[2], most_rows(values.shape[1]) // tiles.shape[2] + 1

    def fill(first: int) -> None:
        some = values.take(rows[first * lanes :][: count * lanes], axis=0)
        place(some, tiles[first : first + count], 0.0)

    pool.run(fill, range(0, len(tiles), count))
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
    points = Points(tiled(values, rows[starts]), merged[0], merged[1] / merged[0])
    return points, Copies(rows, np.append(starts, len(rows)), masses)


def _sort(values: Array) -> tuple[Array, Array]:
    """The order of the rows by their values, and where in it each distinct row starts."""
    if (gaps := np.isnan(values)).any():
        values = np.hstack([np.where(gaps, 0, values), gaps[:, gaps.any(axis=0)]])
    parts = np.array_split(values, len(values) // most_rows(values.shape[1]) + 1)
    positions = np.concatenate(pool.run(_positions, parts))
    order = positions.argsort()
    level = np.flatnonzero(np.diff(positions[order]) == 0)

    def same_as_next() -> Array:
        same: Array = (values[order[level]] == values[order[level + 1]]).all(axis=1)
        return same

    if not (same := same_as_next()).all():  # different rows share a position
        order = np.lexsort((*values.T, positions))
        same = same_as_next()
    return order, np.delete(np.arange(len(order)), level[same] + 1)


def _positions(values: Array) -> Array:
    return positions_of(Block.of(values, np.ones(len(values))))[: len(values)]
