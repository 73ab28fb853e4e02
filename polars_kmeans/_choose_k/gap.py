"""The gap statistic of Tibshirani, Walther and Hastie, with the rules of R's `maxSE`."""

from dataclasses import dataclass
from math import prod
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._choose_k.samples import Sample, Tables
from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._methods.assign import nearest
from polars_kmeans._methods.solution import Settings

Box = Literal["pca", "box"]
Rule = Literal["globalSEmax", "globalmax", "firstSEmax", "firstmax", "Tibs2001SEmax"]

_VALUES_AT_ONCE = 2**20
# The mean of 50 reference sets errs by a seventh of the gap's own standard error. A set of many
# values differs little from the next, so a wide table needs only a few.
_FEWEST_REFS, _MOST_REFS, _VALUES_IN_ALL = 4, 50, 2**21
_FEW_LEVELS, _FEW_COMBINATIONS, _MOST_STEPS = 20, 100, 200  # of a discrete column


class Gap(NamedTuple):
    """For each k. A dispersion of 0 makes the gap NaN, or infinite if only the data's."""

    gap: Array
    se: Array

    @classmethod
    def of(cls, own: Array, references: Array) -> "Gap":
        """From the data's dispersions, and a row of them for each reference set."""
        logs = np.log(np.where((references > 0).all(axis=0), references, np.nan))
        se = logs.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(logs))
        with np.errstate(divide="ignore"):
            return cls(logs.mean(axis=0) - np.log(own), np.where(own > 0, se, np.nan))

    def pick(self, rule: Rule) -> int:
        """The place, from 1, of the k that a rule chooses."""
        gap, se = (curve[np.isfinite(self.gap)] for curve in self)
        if not len(gap):
            return 1
        if rule == "Tibs2001SEmax":
            return _first(gap[:-1] >= gap[1:] - se[1:])
        peak = int(gap.argmax()) + 1 if rule.startswith("global") else _first(gap[:-1] >= gap[1:])
        if "SE" not in rule:
            return peak
        return _first(gap[: peak - 1] >= gap[peak - 1] - se[peak - 1])


def _first(holds: Array) -> int:
    """The first k at which something holds, or the one after the last."""
    return int(np.append(holds, True).argmax()) + 1


@dataclass(frozen=True)
class GapStudy:
    sample: Sample
    ks: Array
    power: int
    settings: Settings

    def measure(
        self, centers: list[Array], n_refs: int | None, box: Box, categories: list[slice]
    ) -> Gap:
        """The gap of the fits with these centres, or on a sample, of fits to that sample."""
        data = self.sample.block
        if self.sample.sampled:
            own = self._fit(Tables(data, np.array([data.n_rows])))[0]
        else:
            own = dispersions(data, centers, self.power)
        references = References(self.sample.values, self.sample.weights, categories, box)
        rng = np.random.default_rng(self.settings.salt("references"))
        n_values = self.sample.size * data.tiles.shape[1]
        n_refs = int(n_refs or np.clip(_VALUES_IN_ALL // n_values, _FEWEST_REFS, _MOST_REFS))
        at_once = max(_VALUES_AT_ONCE // n_values, 2)
        found = []
        for done in range(0, n_refs, at_once):
            progress.advance("Reference sets", done, n_refs)
            found.append(self._fit(self._draw(references, min(at_once, n_refs - done), rng)))
        return Gap.of(own, np.concatenate(found))

    def _draw(self, references: "References", count: int, rng: np.random.Generator) -> Tables:
        size, dtype = self.sample.size, self.sample.values.dtype
        drawn = references.draw(count * size, rng).astype(dtype, copy=False)
        weights = self.sample.weights if self.sample.weighted else np.ones(size)
        return Tables.of(drawn.reshape(count, size, -1), weights, self.settings.spherical)

    def _fit(self, tables: Tables) -> Array:
        """The dispersion of each table at each k."""
        wcss, centers = tables.fit(self.ks, self.settings)
        if self.power == 2:
            return wcss / 2

        def of_table(t: int) -> Array:
            return dispersions(tables.block.cut(*tables.block.spans[t]), centers[t], self.power)

        return np.array(pool.run(of_table, range(len(centers))))


def dispersions(block: Block, each_centers: list[Array], power: int) -> Array:
    """R's W for each set of centres: half of each cluster's summed pair distances over its size."""
    labels = np.array([nearest(block, centers) for centers in each_centers])
    if power == 2:
        return np.array(
            [block.measure(*fit)[1].sum() / 2 for fit in zip(each_centers, labels, strict=True)]
        )
    sums = np.zeros((len(labels), max(map(len, each_centers))))
    sizes, near = np.zeros_like(sums), block.per_row(block.tiles.dtype)
    kernels.pairs.sum_within(block.tiles, block.values(), block.weights, labels, near, sums, sizes)
    return (sums / np.where(sizes > 0, sizes, 1)).sum(axis=1) / 2  # type: ignore[no-any-return]


class _Discrete(NamedTuple):
    """A discrete column: evenly spaced levels, and where a normal draw passes to the next."""

    levels: Array
    thresholds: Array


@dataclass
class References:
    """Tables like the data but without clusters, against which the gap is measured.

    Continuous columns fill a box uniformly. Against that, the mere spacing of a discrete column's
    levels would look like clusters, so such a column is drawn from its own levels instead.
    """

    values: Array
    weights: Array
    categories: list[slice]  # the indicator columns of each categorical feature
    box: Box

    def __post_init__(self) -> None:
        self.values = self.values.astype(float)
        numeric = np.ones(self.values.shape[1], bool)
        for columns in self.categories:
            numeric[columns] = False
        self._discrete = _discrete_columns(self.values, self.weights, np.flatnonzero(numeric))
        numeric[[*self._discrete]] = False
        self._continuous = np.flatnonzero(numeric)
        centered = self.values - np.average(self.values, axis=0, weights=self.weights)
        self._axes, self._low, self._high = _bounding_box(
            centered[:, numeric], self.weights, self.box
        )
        self._mean = (self.values - centered)[0, numeric]
        self._mixing = _mixing(
            centered[:, [*self._discrete]], self.weights, [*self._discrete.values()]
        )

    def draw(self, n_rows: int, rng: np.random.Generator) -> Array:
        """Rows without clusters."""
        drawn = np.empty((n_rows, self.values.shape[1]))
        inside = self._low + (self._high - self._low) * rng.random((n_rows, len(self._low)))
        if self._axes is not None:
            inside = inside @ self._axes
        drawn[:, self._continuous] = inside + self._mean
        normal = rng.standard_normal((n_rows, len(self._discrete))) @ self._mixing
        for (j, column), draws in zip(self._discrete.items(), normal.T, strict=True):
            drawn[:, j] = column.levels[column.thresholds.searchsorted(draws)]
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


def _discrete_columns(values: Array, weights: Array, columns: Array) -> dict[int, _Discrete]:
    """The columns whose values repeat on a few evenly spaced levels."""
    levels = {int(j): np.unique(values[:, j]) for j in columns}
    few_in_all = prod(map(len, levels.values())) <= _FEW_COMBINATIONS
    n_rows = np.maximum(weights, 1).sum()
    return {
        j: _discrete(values[:, j], weights, own)
        for j, own in levels.items()
        if (len(own) <= _FEW_LEVELS or few_in_all)
        and 1 < len(own) <= n_rows / 2
        and np.ptp(own) <= _MOST_STEPS * np.diff(own).min()
    }


def _discrete(column: Array, weights: Array, seen: Array) -> _Discrete:
    """The column's own frequencies, with any valley filled, since a valley is a sign of groups."""
    steps = round(np.ptp(seen) / np.diff(seen).min())
    counts = np.bincount(np.rint((column - seen[0]) / np.ptp(seen) * steps).astype(int), weights)
    filled = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    shares = np.clip(np.cumsum(filled)[:-1] / filled.sum(), 1e-12, 1 - 1e-12)
    thresholds = np.array([*map(NormalDist().inv_cdf, shares)])
    return _Discrete(np.linspace(seen[0], seen[-1], steps + 1), thresholds)


def _mixing(centered: Array, weights: Array, discrete: list[_Discrete]) -> Array:
    """The root of the correlations among discrete columns. Yes-or-no columns stay independent."""
    scaled = centered * np.sqrt(weights)[:, None]
    scaled /= np.linalg.norm(scaled, axis=0)
    scaled[:, [len(column.levels) == 2 for column in discrete]] = 0
    correlations = scaled.T @ scaled
    np.fill_diagonal(correlations, 1.0)
    strengths, axes = np.linalg.eigh(correlations)
    root: Array = axes * np.sqrt(np.maximum(strengths, 0)) @ axes.T
    return root
