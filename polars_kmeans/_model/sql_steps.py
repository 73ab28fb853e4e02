"""The steps of a recipe as SQL. A row is a list of cells, and a missing cell is null."""

from dataclasses import dataclass
from math import tau

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._prepare.steps import Blank, Circle, Globe, Log, Normalize, Rescale, Step, Whiten
from polars_kmeans._sql import exp
from polars_kmeans._sql.formulas import (
    Sql,
    call,
    case,
    first,
    indicator,
    minus,
    or_zero,
    over,
    real,
    squared,
    times,
    total,
    unless_zero,
)
from polars_kmeans._sql.statement import Statement

Cells = list[Sql]


@dataclass(frozen=True)
class Steps:
    statement: Statement
    present: Array  # by group: the dimensions that it has

    def each_cell(self, step: Step, cells: Cells) -> Cells:
        """Take a step that works on single columns. Any other leaves the cells as they are."""
        match step:
            case Log(origin, knee):
                return [*map(self._logged, cells, origin.T, knee.T)]
            case Rescale(shift, spread):
                return [*map(self._rescaled, cells, shift.T, spread.T)]
            case Circle(j, period):
                angle = _angle(cells[j], period)
                return self._expanded(cells, step.radius, {j: _cos(angle)}, _sin(angle))
            case Globe(latitude, longitude):
                north, east = _angle(cells[latitude], 360), _angle(cells[longitude], 360)
                x, y = times(_cos(north), _cos(east)), times(_cos(north), _sin(east))
                z = case([(cells[longitude].is_(exp.null()).not_(), _sin(north))])
                return self._expanded(cells, step.radius, {latitude: x, longitude: y}, z)
            case Blank() | Normalize() | Whiten():
                return cells

    def own(self, cells: Cells) -> Cells:
        """A dimension that a row's group lacks is missing."""
        return [*map(self._where, self.present.T, cells)]

    def normalized(self, step: Normalize, cells: Cells) -> Cells:
        stage = self.statement.stage
        count = unless_zero(total(indicator(cell.is_(exp.null()).not_()) for cell in cells))
        if step.centered:  # measured from its first value, a constant row is exactly 0
            start, count = stage("first", [first(cells), count])
            (mean,) = stage("mean", [over(total(or_zero(minus(x, start)) for x in cells), count)])
            cells = [minus(minus(cell, start), mean) for cell in cells]
        share = over(count, self._given(self.present.sum(axis=1, dtype=float)))
        squares = unless_zero(total(or_zero(squared(cell)) for cell in cells))
        (length,) = stage("length", [call("SQRT", over(squares, share))])
        return stage("unit", (over(cell, length) for cell in cells))

    def whitened(self, step: Whiten, cells: Cells) -> Cells:
        stage, means = self.statement.stage, [*map(self._given, step.mean.T)]
        deviations = stage("deviation", map(or_zero, map(minus, cells, means)))
        predicted = map(total, zip(means, self._product(deviations, step.slopes), strict=True))
        filled = stage("filled", map(first, zip(cells, predicted, strict=True)))
        return stage("round", self._product(filled, step.matrix))

    def shifted(self, cell: Sql, by: Array) -> Sql:
        return minus(cell, self._given(by)) if by.any() else cell

    def _given(self, values: Array) -> Sql:
        return self.statement.given(values)

    def _where(self, groups: Array, value: Sql, otherwise: Sql | None = None) -> Sql:
        if groups.all():
            return value
        return case([(self._given(groups.astype(int)).eq(1), value)], otherwise=otherwise)

    def _rescaled(self, cell: Sql, shift: Array, spread: Array) -> Sql:
        cell, spread = self.shifted(cell, shift), np.where(spread > 0, spread, 1)
        return cell if (spread == 1).all() else over(cell, self._given(spread))

    def _logged(self, cell: Sql, origin: Array, knee: Array) -> Sql:
        if not knee.any():
            return cell
        return self._where(knee > 0, call("ASINH", self._rescaled(cell, origin, knee)), cell)

    def _expanded(self, cells: Cells, radius: Array, replaced: dict[int, Sql], last: Sql) -> Cells:
        cells, length = [*cells], self._given(radius)
        for j, value in replaced.items():
            cells[j] = self._where(radius > 0, times(length, value), cells[j])
        return [*cells, times(length, last)]

    def _product(self, cells: Cells, matrices: Array) -> Cells:
        return [
            total(times(cells[i], self._given(column[i])) for i in np.flatnonzero(column.any(1)))
            for column in matrices.T
        ]


def _angle(cell: Sql, period: float) -> Sql:
    """Whole turns come off first. Not every database takes the remainder of a double."""
    turns = call("FLOOR", over(cell, real(period)))
    return times(minus(cell, times(turns, real(period))), real(tau / period))


def _cos(angle: Sql) -> Sql:
    return call("COS", angle)


def _sin(angle: Sql) -> Sql:
    return call("SIN", angle)
