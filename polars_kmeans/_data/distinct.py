"""Distinct rows in an order fixed by their values, which is all that the search ever sees."""

from typing import NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block

# Rows this close, relative to their size, differ by upstream rounding alone.
ROUNDING = 2.0**-44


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
    kernels.keys.project(block.tiles, directions(block.tiles.shape[1]), positions)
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
    """As `distinct` for each of consecutive groups. Also returns their new counts."""
    groups = np.repeat(np.arange(len(counts)), counts)
    points = points.take(order_within(points.positions, counts))
    repeats, tangled = _repeats(points, groups, tolerance)
    if tangled:
        points = points.take(np.lexsort((*points.values.T, points.positions, groups)))
        repeats, _ = _repeats(points, groups, tolerance)
    if not len(repeats):
        return points, counts
    firsts = np.delete(np.arange(len(groups)), repeats)
    merged = points.take(firsts)._replace(weights=np.add.reduceat(points.weights, firsts))
    return merged, np.bincount(groups[firsts], minlength=len(counts))


def order_within(values: Array, counts: Array) -> Array:
    """The order that sorts each of consecutive groups. One sort of all takes four times as long."""
    order, starts = np.empty(len(values), np.intp), np.cumsum(counts) - counts
    for start, end in zip(starts.tolist(), (starts + counts).tolist(), strict=True):
        order[start:end] = values[start:end].argsort()
    order += np.repeat(starts, counts)
    return order


def _repeats(points: Points, groups: Array, tolerance: float) -> tuple[Array, bool]:
    """The rows that repeat the one before, and whether different rows share a position."""
    steps = np.diff(points.positions)
    close = steps <= 64 * tolerance * np.abs(points.positions[1:])
    rows = np.flatnonzero(close & (groups[1:] == groups[:-1])) + 1
    values = points.values.take(rows, axis=0)
    ones = np.ones(values.shape[1], values.dtype)  # a product is the fastest sum of short rows
    gaps = np.abs(values - points.values.take(rows - 1, axis=0)) @ ones
    same = gaps <= tolerance * (np.abs(values) @ ones)
    return rows[same], bool(((gaps > 0) & (steps[rows - 1] == 0)).any())
