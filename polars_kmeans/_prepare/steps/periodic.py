"""Circles for the columns that wrap, and spheres for places, in proportion to the other columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import tau
from typing import TYPE_CHECKING, Self

import numpy as np

from polars_kmeans._data.blocks import Array, Block, empty_tiles
from polars_kmeans._data.statistics import steady
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.plan import EARTH_RADIUS
from polars_kmeans._prepare.steps.rescale import typical_variance
from polars_kmeans._prepare.steps.step import POSITIVE, Step, Treatment, position, saved
from polars_kmeans._prepare.training import TrainingData

if TYPE_CHECKING:
    from polars_kmeans._sql.formulas import Sql
    from polars_kmeans._sql.statement import Cells, SqlRow


@dataclass(frozen=True, eq=False)
class Circle(Step):
    """A column that wraps becomes its angle's cosine, and the sine is appended, times a radius."""

    key = "circle"
    column: int = position()
    period: float = saved(None, least=POSITIVE)
    start: Array = saved("")  # of the turn on which centres are given
    radius: Array = saved("", least=POSITIVE)

    @classmethod
    def learn(cls, data: TrainingData) -> list[Self]:
        low, extent = data.summary.moments.low_and_extent()
        circles = []
        for j, period in data.plan.periods.items():
            in_first_turn = (low[:, j] >= 0) & (low[:, j] + extent[:, j] < period)
            unit = cls(j, period, np.where(in_first_turn, 0.0, low[:, j]), np.ones(data.n_tables))
            if data.plan.methods[j] == "none":  # a short arc is then as long as in the data's unit
                radius = unit.radius * period / tau
            else:
                radius = _radius(data, unit)
            circles.append(replace(unit, radius=radius * data.plan.factors[j]))
        return circles

    def apply(self, block: Block) -> None:
        angle = _angle(block, self.column, self.period)
        _expand(block, self.radius, {self.column: np.cos(angle)}, np.sin(angle))

    def undo(self, points: Array) -> Array:
        turned = _turned(points[..., self.column], points[..., -1], self.start, self.period)
        points = points[..., :-1].astype(float)
        points[..., self.column] = turned
        return points

    def describe(self, feature: Feature, column: int) -> Treatment | None:
        if column != self.column:
            return None
        when = "at midnight" if feature.kind == "time" else f"every {self.period:g}"
        return Treatment(f"wraps {when}")

    def sql(self, cells: Cells, row: SqlRow) -> Cells:
        cos, sin = _cos_and_sin(cells[self.column], self.period)
        return _expanded_cells(cells, row, self.radius, {self.column: cos}, sin)


@dataclass(frozen=True, eq=False)
class Globe(Step):
    """Latitude and longitude become x and y on a sphere, and z is appended."""

    key = "globe"
    latitude: int = position()
    longitude: int = position()
    start: Array = saved("")  # the least longitude of a centre: -180, or 0
    radius: Array = saved("", least=POSITIVE)

    @classmethod
    def learn(cls, data: TrainingData) -> list[Self]:
        plan, globes = data.plan, []
        for north, east in data.places:
            start = np.where(data.summary.moments.high[:, east] > 180, 0.0, -180.0)
            unit = cls(north, east, start, np.ones(data.n_tables))
            if plan.encoding.width > 2:
                radius = _radius(data, unit)
            else:
                radius = unit.radius * (1 if plan.metric == "haversine" else EARTH_RADIUS)
            # An importance may be given for one of the two columns, or for both.
            given = [factor for factor in plan.factors[[north, east]] if factor != 1]
            globes.append(replace(unit, radius=radius * np.mean(given or 1)))
        return globes

    def apply(self, block: Block) -> None:
        north, east = _angle(block, self.latitude, 360), _angle(block, self.longitude, 360)
        across = np.cos(north)
        plane = {self.latitude: across * np.cos(east), self.longitude: across * np.sin(east)}
        _expand(block, self.radius, plane, np.sin(north) + 0 * east)  # half a place is missing

    def undo(self, points: Array) -> Array:
        x, y, z = (points[..., j].astype(float) for j in (self.latitude, self.longitude, -1))
        points = points[..., :-1].astype(float)
        points[..., self.latitude] = np.degrees(np.arctan2(z, np.hypot(x, y)))
        points[..., self.longitude] = _turned(x, y, self.start, 360)
        return points

    def describe(self, feature: Feature, column: int) -> Treatment | None:
        axis = {self.latitude: "latitude", self.longitude: "longitude"}.get(column)
        return Treatment(f"{axis} on the globe") if axis else None

    def sql(self, cells: Cells, row: SqlRow) -> Cells:
        from polars_kmeans._sql.formulas import case, is_known, times

        across, up = _cos_and_sin(cells[self.latitude], 360)
        cos, sin = _cos_and_sin(cells[self.longitude], 360)
        plane = {self.latitude: times(across, cos), self.longitude: times(across, sin)}
        z = case([(is_known(cells[self.longitude]), up)])
        return _expanded_cells(cells, row, self.radius, plane, z)


def _radius(data: TrainingData, unit: Circle | Globe) -> Array:
    """The radius at which a step has the variance of as many typical columns as it replaces."""
    columns, wrapped = [*unit.positions.values()], data.after(unit.apply)
    wanted = len(columns) * typical_variance(data, data.plan.factors)
    total = wrapped.total_variance(np.array([*columns, wrapped.sample.tiles.shape[1] - 1]))
    return steady(np.sqrt(wanted / np.where(total > 0, total, wanted)))


def _angle(block: Block, j: int, period: float) -> Array:
    """Whole turns come off first, so that 0 and 24 o'clock are the very same point."""
    return np.mod(block.tiles[:, j], period, dtype=float) * (tau / period)


def _turned(x: Array, y: Array, start: Array, period: float) -> Array:
    turns = np.round(np.arctan2(y, x) / tau - start[:, None] / period, 14) % 1
    return np.asarray(start[:, None] + period * turns)


def _expand(block: Block, radius: Array, replaced: dict[int, Array], appended: Array) -> None:
    width, radii = block.tiles.shape[1], block.by_row(radius)
    tiles = empty_tiles(block.weights.size, width + 1, block.tiles.dtype)
    tiles[:, :width] = block.tiles
    for j, values in (replaced | {width: appended}).items():
        tiles[:, j] = radii * values
    block.tiles = tiles


def _cos_and_sin(cell: Sql, period: float) -> tuple[Sql, Sql]:
    """Whole turns come off by FLOOR, as not every database takes the remainder of a double."""
    from polars_kmeans._sql.formulas import call, minus, over, real, times

    turns = call("FLOOR", over(cell, real(period)))
    angle = times(minus(cell, times(turns, real(period))), real(tau / period))
    return call("COS", angle), call("SIN", angle)


def _expanded_cells(
    cells: Cells, row: SqlRow, radius: Array, replaced: dict[int, Sql], appended: Sql
) -> Cells:
    from polars_kmeans._sql.formulas import times

    cells, length = [*cells], row.given(radius)
    for j, value in replaced.items():
        cells[j] = row.where(radius > 0, times(length, value), otherwise=cells[j])
    return [*cells, times(length, appended)]
