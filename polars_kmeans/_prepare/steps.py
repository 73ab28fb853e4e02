"""The steps of a recipe: a small closed set, each of them plain numbers.

A step changes a block in place, leaving a missing cell NaN, and `undo` takes points back. Arrays
are indexed by table first, and a block's spans are the tables.
"""

from dataclasses import dataclass

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block, empty_tiles


@dataclass(frozen=True, eq=False)
class MissingCodes:
    """Each column's placeholders become missing. The lists are padded with 0, which is none."""

    values: Array

    def apply(self, block: Block) -> None:
        hit = np.zeros(block.weights.shape, bool)
        for j, slot in np.argwhere(self.values.any(axis=0)):
            listed = block.by_row(self.values[:, j, slot])
            cells = (block.tiles[:, j] == listed) & (listed != 0)
            block.tiles[:, j][cells], hit = np.nan, hit | cells
        block.holes = np.union1d(block.holes, np.flatnonzero(hit))

    def undo(self, points: Array) -> Array:
        return points


@dataclass(frozen=True, eq=False)
class Log:
    """asinh((x - origin) / knee): a line near the origin, and a logarithm beyond the knee.

    A column whose knee is 0 stays as it is.
    """

    origin: Array
    knee: Array

    def apply(self, block: Block) -> None:
        for j in np.flatnonzero(self.knee.any(axis=0)):
            origin, knee = (block.by_row(each[:, j]) for each in (self.origin, self.knee))
            block.tiles[:, j] = logged(block.tiles[:, j], origin, knee)

    def undo(self, points: Array) -> Array:
        origin, knee = self.origin[:, None], self.knee[:, None]
        return np.where(knee > 0, np.sinh(points * (knee > 0)) * knee + origin, points)


def logged(values: Array, origin: Array, knee: Array) -> Array:
    """The formula of `Log`."""
    tamed: Array = values - origin
    tamed /= np.where(knee > 0, knee, 1)
    np.arcsinh(tamed, out=tamed)
    return tamed if knee.all() else np.where(knee > 0, tamed, values)


@dataclass(frozen=True, eq=False)
class Rescale:
    """(x - shift) / spread."""

    shift: Array
    spread: Array

    def apply(self, block: Block) -> None:
        if self.shift.any() or (self.spread != 1).any():
            kernels.tiles.rescale(block.tiles, block.spans, self.shift, self.spread)

    def undo(self, points: Array) -> Array:
        restored: Array = points * self.spread[:, None] + self.shift[:, None]
        return restored


@dataclass(frozen=True, eq=False)
class Circle:
    """A column that wraps becomes its angle's cosine, and the sine is appended, times a radius."""

    column: int
    period: float
    start: Array  # of the turn on which centres are given
    radius: Array

    def apply(self, block: Block) -> None:
        angle = _angle(block, self.column, self.period)
        _expand(block, self.radius, {self.column: np.cos(angle)}, np.sin(angle))

    def undo(self, points: Array) -> Array:
        turned = _turned(points[..., self.column], points[..., -1], self.start, self.period)
        points = points[..., :-1].astype(float)
        points[..., self.column] = turned
        return points


@dataclass(frozen=True, eq=False)
class Globe:
    """Latitude and longitude become x and y on a sphere, and z is appended."""

    latitude: int
    longitude: int
    start: Array  # the least longitude of a centre: -180, or 0
    radius: Array

    def apply(self, block: Block) -> None:
        north, east = (_angle(block, j, 360) for j in (self.latitude, self.longitude))
        across = np.cos(north)
        plane = {self.latitude: across * np.cos(east), self.longitude: across * np.sin(east)}
        _expand(block, self.radius, plane, np.sin(north) + 0 * east)  # half a place is missing

    def undo(self, points: Array) -> Array:
        x, y, z = (points[..., j].astype(float) for j in (self.latitude, self.longitude, -1))
        points = points[..., :-1].astype(float)
        points[..., self.latitude] = np.degrees(np.arctan2(z, np.hypot(x, y)))
        points[..., self.longitude] = _turned(x, y, self.start, 360)
        return points


def _angle(block: Block, j: int, period: float) -> Array:
    """Whole turns come off first, so that 0 and 24 o'clock are the very same point."""
    return np.mod(block.tiles[:, j], period, dtype=float) * (2 * np.pi / period)


def _turned(x: Array, y: Array, start: Array, period: float) -> Array:
    turns = np.round(np.arctan2(y, x) / (2 * np.pi) - start[:, None] / period, 14) % 1
    return np.asarray(start[:, None] + period * turns)


def _expand(block: Block, radius: Array, replaced: dict[int, Array], appended: Array) -> None:
    width, radii = block.tiles.shape[1], block.by_row(radius)
    tiles = empty_tiles(block.weights.size, width + 1, block.tiles.dtype)
    tiles[:, :width] = block.tiles
    for j, values in (replaced | {width: appended}).items():
        tiles[:, j] = radii * values
    block.tiles = tiles


@dataclass(frozen=True, eq=False)
class Normalize:
    """Give each row length 1, and first mean 0 if `centered`. A row of zeros becomes missing.

    A row with a share of its cells gets the root of that share for its length.
    """

    centered: bool

    def apply(self, block: Block) -> None:
        kernels.tiles.normalize(block.tiles, self.centered)
        firsts = block.tiles[:, 0].ravel()  # a row without a direction is now all NaN
        block.holes = np.union1d(block.holes, np.flatnonzero(np.isnan(firsts[: block.n_rows])))
        block.tiles[block.n_rows // block.lanes :, :, block.n_rows % block.lanes :] = 0

    def undo(self, points: Array) -> Array:
        return points


@dataclass(frozen=True, eq=False)
class Whiten:
    """x @ matrix, after which the clusters are round.

    That mixes the columns, so a missing cell is first predicted from the others, as
    `mean + (x - mean) @ slopes` with the missing differences taken as 0.
    """

    matrix: Array
    mean: Array
    slopes: Array

    def apply(self, block: Block) -> None:
        block.close_holes()
        if (observed := block.observed) is not None:
            mean = block.by_tile(self.mean)[..., None].astype(block.tiles.dtype)
            predicted = mean + _product(block, (block.tiles - mean) * observed, self.slopes)
            block.tiles, block.observed = np.where(observed, block.tiles, predicted), None
        block.tiles = _product(block, block.tiles, self.matrix)

    def undo(self, points: Array) -> Array:
        return np.asarray(points @ np.linalg.inv(self.matrix))


def _product(block: Block, tiles: Array, matrices: Array) -> Array:
    product = empty_tiles(block.weights.size, tiles.shape[1], tiles.dtype)
    kernels.tiles.multiply(tiles, block.spans, matrices, product)
    return product


Step = MissingCodes | Log | Rescale | Circle | Globe | Normalize | Whiten
