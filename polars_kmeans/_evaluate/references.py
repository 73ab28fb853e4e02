"""Tables like the data but without clusters, against which the gap is measured.

Continuous columns fill a box uniformly. Against that, the mere spacing of a discrete column's
levels would look like clusters, so such a column is drawn from its own levels instead.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array

Box = Literal["pca", "box"]

_FEW_LEVELS, _FEW_COMBINATIONS, _MOST_STEPS = 20, 100, 200


class _Ladder(NamedTuple):
    """A discrete column: evenly spaced levels, and where a normal draw passes to the next."""

    levels: Array
    thresholds: Array


@dataclass
class References:
    values: Array
    weights: Array
    categories: list[slice]  # the indicator columns of each categorical feature
    box: Box

    def __post_init__(self) -> None:
        self.values = self.values.astype(float)
        numeric = np.ones(self.values.shape[1], bool)
        for columns in self.categories:
            numeric[columns] = False
        self._ladders = _ladders(self.values, self.weights, np.flatnonzero(numeric))
        numeric[[*self._ladders]] = False
        self._continuous = np.flatnonzero(numeric)
        centered = self.values - np.average(self.values, axis=0, weights=self.weights)
        self._axes, self._low, self._high = _bounding_box(
            centered[:, numeric], self.weights, self.box
        )
        self._mean = (self.values - centered)[0, numeric]
        self._mixing = _mixing(
            centered[:, [*self._ladders]], self.weights, [*self._ladders.values()]
        )

    def draw(self, n_rows: int, rng: np.random.Generator) -> Array:
        """Rows without clusters."""
        drawn = np.empty((n_rows, self.values.shape[1]))
        inside = self._low + (self._high - self._low) * rng.random((n_rows, len(self._low)))
        drawn[:, self._continuous] = (
            inside if self._axes is None else inside @ self._axes
        ) + self._mean
        normal = rng.standard_normal((n_rows, len(self._ladders))) @ self._mixing
        for (j, ladder), draws in zip(self._ladders.items(), normal.T, strict=True):
            drawn[:, j] = ladder.levels[ladder.thresholds.searchsorted(draws)]
        for columns in self.categories:
            rows = rng.choice(len(self.values), n_rows, p=self.weights / self.weights.sum())
            drawn[:, columns] = self.values[rows, columns]
        return drawn


def _bounding_box(centered: Array, weights: Array, box: Box) -> tuple[Array | None, Array, Array]:
    axes = None
    if box == "pca" and centered.shape[1] > 1:
        axes = np.linalg.svd(centered * np.sqrt(weights)[:, None], full_matrices=False)[2]
        signs = np.where(axes @ np.cos(np.arange(axes.shape[1])) < 0, -1, 1)
        axes *= signs[:, None]  # which the decomposition leaves to chance
        centered = centered @ axes.T
    return axes, centered.min(axis=0), centered.max(axis=0)


def _ladders(values: Array, weights: Array, columns: Array) -> dict[int, _Ladder]:
    levels = {int(j): np.unique(values[:, j]) for j in columns}
    few_in_all = np.log([len(own) for own in levels.values()]).sum() <= np.log(_FEW_COMBINATIONS)
    return {
        j: _ladder(values[:, j], weights, own)
        for j, own in levels.items()
        if (len(own) <= _FEW_LEVELS or few_in_all)
        and 1 < len(own) <= weights.sum() / 2
        and np.ptp(own) <= _MOST_STEPS * np.diff(own).min()
    }


def _ladder(column: Array, weights: Array, seen: Array) -> _Ladder:
    """The column's own frequencies, with any valley filled, since a valley is a sign of groups."""
    steps = round(np.ptp(seen) / np.diff(seen).min())
    counts = np.bincount(np.rint((column - seen[0]) / np.ptp(seen) * steps).astype(int), weights)
    filled = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    shares = np.clip(np.cumsum(filled)[:-1] / filled.sum(), 1e-12, 1 - 1e-12)
    thresholds = np.array([*map(NormalDist().inv_cdf, shares)])
    return _Ladder(np.linspace(seen[0], seen[-1], steps + 1), thresholds)


def _mixing(centered: Array, weights: Array, ladders: list[_Ladder]) -> Array:
    """The root of the correlations among discrete columns. Yes-or-no columns stay independent."""
    scaled = centered * np.sqrt(weights)[:, None]
    scaled *= np.array([len(ladder.levels) > 2 for ladder in ladders]) / np.linalg.norm(
        scaled, axis=0
    )
    correlations = scaled.T @ scaled
    np.fill_diagonal(correlations, 1.0)
    strengths, axes = np.linalg.eigh(correlations)
    root: Array = axes * np.sqrt(np.maximum(strengths, 0)) @ axes.T
    return root
