"""Each cluster's quantiles, and the long tails that would decide a mean and squeeze an axis."""

from collections.abc import Collection
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.statistics import quantiles
from polars_kmeans._view.labelled import Coded, unit_weight
from polars_kmeans._view.variables import Variable
from polars_kmeans.errors import ClusterError


class Ranked(NamedTuple):
    """Finite values in rising order, with their weights if they have any."""

    values: Array
    weights: Array | None

    @classmethod
    def of(cls, column: Array, weights: Array | None, rows: Array) -> "Ranked":
        values = column[rows]
        order = None if weights is None else np.lexsort((weights[rows], values))
        values.sort()
        finite = slice(values.searchsorted(-np.inf, "right"), values.searchsorted(np.inf))
        return cls(values[finite], None if weights is None else weights[rows][order][finite])

    @property
    def size(self) -> float:
        return len(self.values) if self.weights is None else float(self.weights.sum())

    def quantiles(self, shares: ArrayLike) -> Array:
        """NumPy's default quantiles, where a weight of 3 counts as three copies."""
        weights = np.ones(len(self.values)) if self.weights is None else self.weights
        found = quantiles(self.values, weights / unit_weight(self.weights), np.ravel(shares))
        return found.reshape(np.shape(shares))


def by_cluster(variable: Variable, labels: Coded) -> dict[int, Ranked]:
    """The clusters that have a value of the variable, by their position among the labels."""
    parts = pool.run(lambda rows: Ranked.of(variable.values, labels.weights, rows), labels.members)
    return {code: part for code, part in enumerate(parts) if len(part.values)}


def ranked_by_cluster(variable: Variable, labels: Coded) -> dict[Any, Ranked]:
    """Each label's values of the variable, for a chart, which needs at least one."""
    if filled := by_cluster(variable, labels):
        return {labels.levels[code]: part for code, part in filled.items()}
    raise ClusterError(
        f"Column {variable.name!r} has no values in the labelled rows. Leave it out."
    )


_FEWEST_ROWS = 20  # with fewer, a tail cannot be told from a cluster
_QUANTILES = 1_000  # stand for all rows
_LONG = 4.5  # the 99th percentile, in medians; an exponential has 6.6, and an even spread 2
_WIDE = 20  # the greatest value, in least ones; ratings from 1 to 10 read best on a plain axis
_NEGATIVE = 0.05  # the share of values, such as refunds, that an amount may have below 0
_FAR = 2  # times the span of the clusters' bulk, which so keeps a fifth of an axis


class Tails(NamedTuple):
    """A scale that suits a column: logarithmic above any `knee`, and from `low` to `high`."""

    knee: float = 0
    low: float = -np.inf
    high: float = np.inf
    n_far: int = 0  # values outside it

    @classmethod
    def of(cls, variable: Variable, clusters: Collection[Ranked], may_log: bool = True) -> Self:
        """Each cluster's bulk is on the scale, so a small remote cluster is not far."""
        n_rows = sum(len(each.values) for each in clusters)
        if variable.period or variable.rating or n_rows < _FEWEST_ROWS:
            return cls()
        scale = cls(_knee(clusters) if may_log and not variable.is_time else 0)
        bulk = scale.positions([each.quantiles([0.1, 0.9]) for each in clusters])
        reach = _FAR * np.ptp(bulk) or np.inf
        least, greatest = scale.values_at([bulk.min() - reach, bulk.max() + reach])
        ends = [(each.values[0], each.values[-1]) for each in clusters]
        if not scale.knee and least <= np.min(ends) and np.max(ends) <= greatest:
            return scale
        finite = variable.values[np.isfinite(variable.values)]
        near = finite[(least <= finite) & (finite <= greatest)]
        low, high = float(near.min()), float(near.max())
        knee = scale.knee if high > _WIDE * max(low, scale.knee) else 0
        return cls(knee, low, high, len(finite) - len(near))

    @property
    def is_long(self) -> bool:
        """Whether a mean, or a plain axis, would misrepresent the column."""
        return bool(self.knee or self.n_far)

    def positions(self, values: ArrayLike) -> Array:
        """Positions on the scale, which is Vega's `symlog`. Far values are at its ends."""
        near = np.clip(values, self.low, self.high) if self.n_far else np.asarray(values)
        return np.asarray(np.sign(near) * np.log1p(abs(near) / self.knee) if self.knee else near)

    def values_at(self, positions: ArrayLike) -> Array:
        """The values at these positions."""
        at = np.asarray(positions)
        with np.errstate(over="ignore"):
            return np.asarray(np.sign(at) * np.expm1(abs(at)) * self.knee if self.knee else at)


def _knee(clusters: Collection[Ranked]) -> float:
    """For an amount with a long tail, a power of ten below most of its values. Otherwise 0."""
    sizes = np.array([each.size for each in clusters])
    counts = np.ceil((_QUANTILES * sizes / sizes.sum()).round(6))
    pairs = zip(clusters, counts, strict=True)
    values = np.concatenate([each.quantiles((np.arange(n) + 0.5) / n) for each, n in pairs])
    if np.mean(values < 0) > _NEGATIVE or values.max() <= 0:
        return 0
    small, median, large = np.quantile(values[values > 0], [0.1, 0.5, 0.99])
    return float(10 ** np.floor(np.log10(small))) if large > _LONG * median else 0
