"""Circles for the columns that wrap, and spheres for places, in proportion to the other columns."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.statistics import Sorted, steady
from polars_kmeans._prepare.metrics import EARTH_RADIUS
from polars_kmeans._prepare.plan import Plan
from polars_kmeans._prepare.steps import Circle, Globe
from polars_kmeans._prepare.summary import Summary


def learn(
    excerpt: Callable[[], Block],
    summary: Summary,
    plan: Plan,
    places: list[tuple[int, int]],
    variance: Array,
) -> list[Circle | Globe]:
    """A circle gets the `variance` of one column, and a place that of two."""
    (low, extent), ones, factors = (
        summary.moments.low_and_extent(),
        np.ones(len(variance)),
        plan.factors,
    )
    steps: list[Circle | Globe] = []
    for j, period in plan.periods.items():
        within = (low[:, j] >= 0) & (low[:, j] + extent[:, j] < period)
        circle = Circle(j, period, np.where(within, 0.0, low[:, j]), ones)
        unscaled = plan.methods[j] == "none"  # then a short arc is as long as in the column's unit
        radius = (
            ones * period / (2 * np.pi) if unscaled else _radius(excerpt, circle, [j], variance)
        )
        steps.append(replace(circle, radius=radius * factors[j]))
    for north, east in places:
        globe = Globe(
            north, east, np.where(low[:, east] + extent[:, east] > 180, 0.0, -180.0), ones
        )
        if plan.encoding.width > 2:
            radius = _radius(excerpt, globe, [north, east], 2 * variance)
        else:
            radius = ones if plan.metric == "haversine" else ones * EARTH_RADIUS
        steps.append(replace(globe, radius=radius * _common(factors[[north, east]])))
    return steps


def _common(factors: Array) -> float:
    """The importance of a place, whether it was given for one of its columns or for both."""
    return float(np.mean(factors[factors != 1])) if (factors != 1).any() else 1.0


def _radius(
    excerpt: Callable[[], Block], step: Circle | Globe, columns: list[int], variance: Array
) -> Array:
    step.apply(block := excerpt().copy())
    total = total_variance(block, np.array([*columns, block.tiles.shape[1] - 1]))
    return steady(np.sqrt(variance / np.where(total > 0, total, variance)))


def total_variance(block: Block, columns: Array) -> Array:
    """The sum of these columns' variances, for each span."""
    total = np.zeros(len(block.spans))
    for tables, some in Sorted.of(block, columns):
        total[tables] = (some.moments()[1] ** 2).sum(axis=1)
    return total
