"""Columns that wrap, such as hours and longitudes, laid on a line without cutting a cluster."""

from dataclasses import replace

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._evaluate.codes import Coded
from polars_kmeans._evaluate.labelled import Group
from polars_kmeans._evaluate.variables import Variable, variables

_ONE_SIDED = 0.5  # the length of the mean direction, from which the rows have a side of the circle


def unwrapped(group: Group) -> list[Variable]:
    """The group's variables. Where one wraps, each cluster's values are moved by whole turns."""
    found = (replace(each, period=_period(each, group)) for each in variables(group.columns))
    return [_unwrapped(each, group.labels) if each.period else each for each in found]


def _period(variable: Variable, group: Group) -> float:
    """Dates stay on their line, and so do longitudes that span less than half the globe."""
    if any(variable.name == longitude for _, longitude in group.places):
        low, high = np.fmin.reduce(variable.values), np.fmax.reduce(variable.values)
        return 360 if low >= -180 and low + 180 < high <= 360 else 0
    return 0 if variable.is_time else group.periods.get(variable.name, variable.period)


def _beside(values: Array, targets: Array | float, period: float) -> Array:
    """The values, moved by whole turns to within half a turn of their targets."""
    return np.asarray(values - period * np.round((values - targets) / period))


def _unwrapped(variable: Variable, labels: Coded) -> Variable:
    values, period = variable.values, variable.period
    known = np.isfinite(values)
    if not known.any():
        return variable
    low, high = values[known].min(), values[known].max()
    start = 0.0 if low >= 0 and high < period else -period / 2 if low < 0 else float(low)
    angles = np.where(known, values, 0) * (2 * np.pi / period)
    directions = labels.means(np.cos(angles) * known) + 1j * labels.means(np.sin(angles) * known)
    overall = np.average(directions[:-1], weights=labels.sizes)
    turns = np.angle(np.append(directions[:-1], overall)).round(9) * (period / (2 * np.pi))
    centers = _beside(turns, start + period / 2, period)
    if abs(overall) > _ONE_SIDED:
        centers = _beside(centers, centers[-1], period)
    moved = _beside(np.where(known, values, np.nan), centers[labels.codes], period)
    return replace(variable, values=moved, start=start)
