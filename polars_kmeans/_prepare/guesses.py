"""What `scale="auto"` makes of a column's shape. docs/preparation.md gives these rules in words."""

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._kernels.ties import TIE
from polars_kmeans._prepare.training import Shapes, TrainingData

DEVIATION = 2.0  # of a scaled column: enough to outweigh an unrelated 0/1 indicator

_LOPSIDED = 2  # in a long tail, the top tenth starts so many times farther out than the bottom one
_FEWEST_ROWS = 20  # with fewer, a tail cannot be told from a cluster
_BELL = 3  # the kurtosis of one normal hump; several humps give less
_ALIKE = 2  # the ranges of a plane's axes are within this factor
_NEAR_ONE = 0.05  # the spreads after `scale()`, whose formulas differ a little from those here


def measurements(data: TrainingData) -> Array:
    """By table and column: the automatic columns that vary, and are more than a flag."""
    shapes = data.raw.shapes
    return np.asarray(data.automatic & (shapes.high > shapes.low) & ~shapes.is_flag)


def need_a_logarithm(data: TrainingData) -> Array:
    """By table and column: the measurements with a long tail, unless they share a scale."""
    found = measurements(data) & _long_tailed(data.raw.shapes)
    return np.asarray(found & ~share_a_scale(data)[:, None]) if found.any() else found


def _long_tailed(shapes: Shapes) -> Array:
    """The columns whose upper values thin out far beyond the rest."""
    tie = TIE * (shapes.high - shapes.low)  # whole numbers tie exactly, and must in every unit
    lopsided = shapes.q90 - shapes.median + tie >= _LOPSIDED * (shapes.median - shapes.q10)
    thinning = shapes.q90 - shapes.q75 + tie >= shapes.q75 - shapes.median  # unlike a second hump
    enough_rows = shapes.lightest * _FEWEST_ROWS <= 1 + TIE
    return np.asarray(lopsided & thinning & (shapes.mean > shapes.median + tie) & enough_rows)


def share_a_scale(data: TrainingData) -> Array:
    """The tables whose measurements are comparable as they are."""
    shapes, counted = data.raw.shapes, measurements(data)
    low, high = shapes.low, shapes.high
    least = np.where(counted, low, np.inf).min(axis=1, keepdims=True)
    greatest = np.where(counted, high, -np.inf).max(axis=1, keepdims=True)
    spanning = ((low == least) & (high == greatest) & data.automatic).sum(axis=1)
    bounded = (spanning > 1) & (2 * spanning > counted.sum(axis=1))
    extent = (high - low) * data.automatic
    alike = extent.max(axis=1) <= _ALIKE * np.where(counted, extent, np.inf).min(axis=1)
    plane = alike & (counted | (high == low)).all(axis=1) & data.automatic.all()
    shared = bounded | (plane & ~(_long_tailed(shapes) & counted).any(axis=1))
    # Beside a column with a method of its own, a scale that the others share is not the table's.
    shared &= not data.plan.has_own_methods
    for size in (shapes.std, shapes.q75 - shapes.q25, even_spread(shapes)):
        shared |= ((np.abs(size - 1) <= _NEAR_ONE) | ~counted).all(axis=1)
    return np.asarray(shared)


def even_spread(shapes: Shapes) -> Array:
    """What to divide by for `DEVIATION`. A flat column, as one with humps is, gets more."""
    return np.asarray(shapes.std * np.sqrt(np.minimum(shapes.kurtosis, _BELL) / _BELL) / DEVIATION)
