"""The gap statistic of Tibshirani, Walther and Hastie, with the rules of R's `maxSE`."""

from math import prod
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._choose_k.samples import Sample, Tables, in_batches
from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._methods.assign import nearest
from polars_kmeans._methods.solution import Settings

Box = Literal["pca", "box"]
Rule = Literal["globalSEmax", "globalmax", "firstSEmax", "firstmax", "Tibs2001SEmax"]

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


def measure_gap(
    references: "References",
    centers: list[Array],
    n_refs: int | None,
    power: int,
    settings: Settings,
) -> Gap:
    """The gap of the fits with these centres, or on a sample, of fits to that sample."""
    sample, ks = references.sample, np.array([*map(len, centers)])

    def fit(tables: Tables) -> Array:
        """The dispersion of each table at each k."""
        wcss, found = tables.fit(ks, settings)
        if power == 2:
            return wcss / 2
        fits = [(tables.block.cut(*span), found[t]) for t, span in enumerate(tables.block.spans)]
        return np.array(pool.run(lambda each: dispersions(*each, power), fits))

    if sample.sampled:
        own = fit(Tables(sample.block, np.array([len(sample.values)])))[0]
    else:
        own = dispersions(sample.block, centers, power)
    rng = np.random.default_rng(settings.salt("references"))
    n_values = sample.size * sample.values.shape[1]
    n_refs = int(n_refs or np.clip(_VALUES_IN_ALL // n_values, _FEWEST_REFS, _MOST_REFS))
    weights = sample.weights if sample.weighted else np.ones(sample.size)
    batches = (references.draw(n, rng) for n in in_batches("Reference sets", n_refs, n_values))
    others = [fit(Tables.of(drawn, weights, settings.spherical)) for drawn in batches]
    return Gap.of(own, np.concatenate(others))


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


class References:
    """Tables like the data but without clusters, against which the gap is measured.

    Continuous columns fill a box uniformly. Against that, the mere spacing of a discrete column's
    levels would look like clusters, so such a column is drawn from its own levels instead.
    """

    def __init__(self, sample: Sample, categories: list[slice], box: Box) -> None:
        """The `categories` are the indicator columns of each categorical feature."""
        self.sample, self._categories = sample, categories
        values, weights = sample.values.astype(float), sample.weights
        continuous = np.ones(values.shape[1], bool)
        for columns in categories:
            continuous[columns] = False
        self._discrete = _discrete_columns(values, weights, np.flatnonzero(continuous))
        continuous[[*self._discrete]] = False
        mean = np.average(values, axis=0, weights=weights)
        weighted = (values - mean) * np.sqrt(weights)[:, None]
        self._mixing = _mixing(weighted[:, [*self._discrete]], [*self._discrete.values()])
        self._continuous, self._mean = continuous, mean[continuous]
        self._axes = _principal_axes(weighted[:, continuous]) if box == "pca" else None
        inside = values[:, continuous] - self._mean
        if self._axes is not None:
            inside = inside @ self._axes.T
        self._low, self._high = inside.min(axis=0), inside.max(axis=0)

    def draw(self, n_tables: int, rng: np.random.Generator) -> Array:
        """Values by table, row and column."""
        values, weights = self.sample.values, self.sample.weights
        n_rows = n_tables * self.sample.size
        drawn = np.empty((n_rows, values.shape[1]), values.dtype)
        inside = self._low + (self._high - self._low) * rng.random((n_rows, len(self._low)))
        if self._axes is not None:
            inside = inside @ self._axes
        drawn[:, self._continuous] = inside + self._mean
        normal = rng.standard_normal((n_rows, len(self._discrete))) @ self._mixing
        for (j, column), draws in zip(self._discrete.items(), normal.T, strict=True):
            drawn[:, j] = column.levels[column.thresholds.searchsorted(draws)]
        for columns in self._categories:
            rows = rng.choice(len(values), n_rows, p=weights / weights.sum())
            drawn[:, columns] = values[rows, columns]
        return drawn.reshape(n_tables, self.sample.size, -1)


def _principal_axes(centered: Array) -> Array:
    """One axis a row, with a fixed sign, which the decomposition leaves to chance."""
    axes = np.linalg.svd(centered, full_matrices=False).Vh
    signs = np.where(axes @ np.cos(np.arange(axes.shape[1])) < 0, -1, 1)
    return np.asarray(axes * signs[:, None])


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


def _mixing(centered: Array, discrete: list[_Discrete]) -> Array:
    """The root of the correlations among discrete columns. Yes-or-no columns stay independent."""
    scaled = centered / np.linalg.norm(centered, axis=0)
    scaled[:, [len(column.levels) == 2 for column in discrete]] = 0
    correlations = scaled.T @ scaled
    np.fill_diagonal(correlations, 1.0)
    strengths, axes = np.linalg.eigh(correlations)
    root: Array = axes * np.sqrt(np.maximum(strengths, 0)) @ axes.T
    return root
