"""What `scale="auto"` makes of a column's shape. docs/preparation.md gives these rules in words."""

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._kernels.ties import TIE
from polars_kmeans._prepare.training import Shapes, TrainingData

DEVIATION = 2.0  # of a scaled column: enough to outweigh an unrelated 0/1 indicator

_LOPSIDED = 2  # in a long tail, the top tenth starts so many times farther out than the bottom one
_FEWEST_ROWS = 20  # with fewer, a tail cannot be told from a cluster
_RATING_STEPS = 10  # no usual rating has more
RARE = 0.9  # of the rows have one value in a rare column
_BELL = 3  # the kurtosis of one normal hump; several humps give less
_ALIKE = 2  # the ranges of columns on one scale are within this factor
_NEAR_ONE = 0.05  # the spreads after `scale()`, whose formulas differ a little from those here


def measurements(data: TrainingData) -> Array:
    """By table and column: the automatic columns that vary, and are more than a flag."""
    shapes = data.raw.shapes
    return np.asarray(data.automatic & (shapes.high > shapes.low) & ~shapes.is_flag)


def rare(data: TrainingData) -> Array:
    """The columns that have one value in nearly all rows, and so are more like a flag."""
    return np.asarray(data.raw.shapes.at_median >= RARE - TIE)


def need_a_logarithm(data: TrainingData) -> Array:
    """The measurements with a long upper tail, unless they share a scale."""
    found = measurements(data) & _long_tailed(data.raw.shapes)
    return np.asarray(found & ~share_a_scale(data)[:, None]) if found.any() else found


def share_a_scale(data: TrainingData) -> Array:
    """The tables whose measurements are comparable as they are."""
    shapes, counted = data.raw.shapes, measurements(data)
    usual = counted & ~rare(data)  # a rare column may never reach the end of its scale
    extent = (shapes.high - shapes.low) * counted
    alike = extent.max(axis=1) <= _ALIKE * np.where(usual, extent, np.inf).min(axis=1)
    least = np.where(counted, shapes.low, np.inf).min(axis=1, keepdims=True)
    greatest = np.where(counted, shapes.high, -np.inf).max(axis=1, keepdims=True)
    n_spanning = (counted & (shapes.low == least) & (shapes.high == greatest)).sum(axis=1)
    bounded = (n_spanning > 1) & (2 * n_spanning > counted.sum(axis=1))  # as pixels and ratings
    alone = (counted | (shapes.high == shapes.low)).all(axis=1) & data.automatic.all()
    plane = alone & ~(counted & (_long_tailed(shapes) | ~usual)).any(axis=1)  # as on a map
    # Beside a column with a method of its own, a scale that the others share is not the table's.
    shared = alike & (bounded | plane) & (not data.plan.has_own_methods)
    for spread in (shapes.std, shapes.q75 - shapes.q25, even_spread(shapes)):  # after `scale()`
        shared |= ((np.abs(spread - 1) <= _NEAR_ONE) | ~counted).all(axis=1) & counted.any(axis=1)
    return np.asarray(shared)


def even_spread(shapes: Shapes) -> Array:
    """What to divide by for `DEVIATION`. A flat column, as one with humps is, counts for more."""
    return np.asarray(shapes.std * np.sqrt(np.minimum(shapes.kurtosis, _BELL) / _BELL) / DEVIATION)


def _long_tailed(shapes: Shapes) -> Array:
    """The columns whose upper values thin out far beyond the rest. A rating has no tail."""
    extent = shapes.high - shapes.low
    tie = TIE * extent  # whole numbers tie exactly, and must do so in every unit
    lopsided = shapes.q90 - shapes.median + tie >= _LOPSIDED * (shapes.median - shapes.q10)
    thinning = shapes.q90 - shapes.q75 + tie >= shapes.q75 - shapes.median  # unlike a second hump
    is_count = shapes.low == 0
    is_rating = (extent <= _RATING_STEPS * shapes.step + tie) & ~is_count
    enough_rows = shapes.lightest * _FEWEST_ROWS <= 1 + TIE
    skewed = shapes.mean > shapes.median + tie
    return np.asarray(lopsided & thinning & skewed & enough_rows & ~is_rating)
