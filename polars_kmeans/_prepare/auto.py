"""`scale="auto"`: leave columns that share a scale, or else tame long tails and even out spreads.

docs/preparation.md gives these rules in words.
"""

from typing import NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.statistics import Sorted
from polars_kmeans._kernels.ties import TIE
from polars_kmeans._prepare.steps import logged

DEVIATION = 2.0  # of a scaled column: enough to outweigh an unrelated 0/1 indicator

_LOPSIDED = 2  # in a long tail, the top tenth starts so many times farther out than the bottom one
_FEWEST_ROWS = 20  # with fewer, a tail cannot be told from a cluster
_KNEE = 1 / 3  # of the way from the origin to the median, so most rows are on the logarithm
_BELL = 3  # the kurtosis of one normal hump; several humps give less
_ALIKE = 2  # the ranges of a plane's axes are within this factor
_NEAR_ONE = 0.05  # the spreads after `scale()`, whose formulas differ a little from those here


class Treatment(NamedTuple):
    """By table and column: the numbers of `Log` and `Rescale`, and the variance they leave."""

    origin: Array
    knee: Array
    shift: Array
    spread: Array
    variance: Array


def treat(columns: Sorted, extent: Array, deviation: float, alone: bool) -> Treatment:
    """How to scale an excerpt's columns, which have this `extent` in the whole table.

    They are `alone` if the fit has no other kind of feature.
    """
    low, high = columns.values[..., 0], columns.values[..., -1]
    mean, std, kurtosis = raw = columns.moments()
    scaled = (high > low) & ~_is_indicator(columns)
    origin, knee, iqr = _tails(columns, mean)
    knee *= scaled
    alone_here = (scaled | (high == low)).all(axis=1) & alone
    shared = _share_a_scale(low, high, scaled, alone_here & ~knee.any(axis=1))
    for size in (std, iqr, _spread(std, kurtosis, DEVIATION)):
        shared |= ((np.abs(size - 1) <= _NEAR_ONE) | ~scaled).all(axis=1)
    scaled &= ~shared[:, None]
    if (knee := knee * scaled).any():
        tamed = logged(columns.values, origin[..., None], knee[..., None])
        mean, std, kurtosis = columns._replace(values=tamed).moments()
    spread = np.where(scaled, _spread(std, kurtosis, deviation), 1)
    # Values so rare that the excerpt has none count as an indicator does, whatever their unit.
    spread = np.where((high == low) & (extent > 0) & ~shared[:, None], extent, spread)
    variance = (np.where(scaled, std, raw[1] * ~_is_indicator(columns)) / spread) ** 2
    return Treatment(origin * (knee > 0), knee, mean * scaled, spread, variance)


def _is_indicator(columns: Sorted) -> Array:
    """Two neighbouring whole numbers, such as 0 and 1, or 1 and 2."""
    low, high = columns.values[..., :1], columns.values[..., -1:]
    if not (candidates := ((high - low == 1) & (low % 1 == 0))[..., 0]).any():
        return np.asarray(candidates)
    return np.asarray(
        candidates & ((columns.values == low) | (columns.values == high)).all(axis=-1)
    )


def _tails(columns: Sorted, mean: Array) -> tuple[Array, Array, Array]:
    """The origin and knee for each long-tailed column, and the interquartile range."""
    low, high = columns.values[..., 0], columns.values[..., -1]
    q10, q25, q50, q75, q90 = columns.quantiles(0.1, 0.25, 0.5, 0.75, 0.9)
    tie = TIE * (high - low)  # whole numbers tie exactly, and must do so in every unit
    lopsided = q90 - q50 + tie >= _LOPSIDED * (q50 - q10)
    thinning = q90 - q75 + tie >= q75 - q50  # which a second hump is not
    lightest = np.where(columns.shares > 0, columns.shares, 1).min(axis=-1)
    long = lopsided & thinning & (mean > q50 + tie) & (lightest * _FEWEST_ROWS <= 1 + TIE)
    origin = np.where((low < 0) & (q10 >= 0), 0, low)  # a few refunds do not move it
    knee = _KNEE * (np.where(q50 > origin, q50, mean) - origin)
    return origin, np.maximum(knee, 0) * long, q75 - q25


def _share_a_scale(low: Array, high: Array, counted: Array, may_be_plane: Array) -> Array:
    """Whether each table's columns have common bounds, as pixels do, or are axes of a plane."""
    least = np.where(counted, low, np.inf).min(axis=1, keepdims=True)
    greatest = np.where(counted, high, -np.inf).max(axis=1, keepdims=True)
    spanning = ((low == least) & (high == greatest)).sum(axis=1)
    bounded = (spanning > 1) & (2 * spanning > counted.sum(axis=1))
    extent = high - low
    alike = extent.max(axis=1) <= _ALIKE * np.where(counted, extent, np.inf).min(axis=1)
    return np.asarray(bounded | (alike & may_be_plane))


def _spread(std: Array, kurtosis: Array, deviation: float) -> Array:
    """A column that is flatter than a bell, as one with several humps is, counts a little more."""
    return np.asarray(std * np.sqrt(np.minimum(kurtosis, _BELL) / _BELL) / deviation)
