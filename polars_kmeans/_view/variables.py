"""Columns as plain numbers to summarise and draw, with each cluster's quantiles and long tails."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.statistics import quantiles
from polars_kmeans._features.feature import Feature
from polars_kmeans._view.labelled import Coded, Group, is_categorical, unit_weight
from polars_kmeans.errors import ClusterError

NEAREST_ANSWER = " ≈ "  # stands between a rating's mean and its words
_DAY = 86_400_000  # milliseconds
_MOST_LEVELS = 60  # as many as a country has regions; more are names or free text
_ROWS_PER_LEVEL = 3  # with fewer, the levels name rows
_ONE_SIDED = 0.5  # the length of the mean direction, from which the rows have a side of the circle
_FEWEST_ROWS = 20  # with fewer, a tail cannot be told from a cluster
_QUANTILES = 1_000  # stand for all rows
_LONG = 4.5  # the 99th percentile, in medians; an exponential has 6.6, and an even spread 2
_WIDE = 20  # the greatest value, in least ones; ratings from 1 to 10 read best on a plain axis
_NEGATIVE = 0.05  # the share of values, such as refunds, that an amount may have below 0
_FAR = 2  # times the span of the clusters' bulk, which so keeps a fifth of an axis


@dataclass(frozen=True)
class Variable:
    """One column's values, with NaN for null.

    Dates and times are wall-clock milliseconds since 1970. Durations and times of day are seconds.
    """

    name: str
    values: NDArray[np.floating]
    kind: Literal["number", "date", "datetime", "duration", "time"] = "number"
    period: float = 0  # if the values wrap
    start: float = 0  # of the turn on which they are written
    rating: Feature | None = None  # if the values stand for its words

    @property
    def title(self) -> str:
        """The name, with the unit where we chose it."""
        if self.rating:
            return f"{self.name} (1 = {self.rating.word_for(1)})"
        return f"{self.name} (seconds)" if self.kind == "duration" else self.name

    @property
    def is_time(self) -> bool:
        """Whether the values are points in time."""
        return self.kind in ("date", "datetime")

    def wrapped(self, values: NDArray[np.floating]) -> NDArray[np.floating]:
        """Values on the turn that the data uses."""
        return (values - self.start) % self.period + self.start if self.period else values

    def text(self, value: float, spread: float) -> str:
        """A value as a person would write it, given how widely the values spread."""
        if self.rating:
            return f"{value:.1f}{NEAREST_ANSWER}{self.rating.word_for(value).strip()}"
        if self.kind == "time":
            clock = datetime(1970, 1, 1) + timedelta(seconds=round(value))
            return f"{clock:%H:%M}" if spread >= 600 else f"{clock:%H:%M:%S}"
        if self.is_time:
            moment = datetime(1970, 1, 1) + timedelta(milliseconds=value)
            if self.kind == "date" or spread > 5 * _DAY:
                return f"{moment:%Y-%m-%d}"
            return f"{moment:%Y-%m-%d %H:%M:%S}"
        if self.kind == "duration" and spread >= 60:
            return ("-" if value < 0 else "") + str(timedelta(seconds=round(abs(value))))
        number = rounded(value, spread)
        return f"{number} s" if self.kind == "duration" else number


def can_describe(column: pl.Series) -> bool:
    """Whether a column varies, and has amounts or a few levels, unlike names and notes."""
    values = column.alias("").drop_nulls()
    if is_categorical(values.dtype):
        return 1 < values.n_unique() <= min(_MOST_LEVELS, max(len(values) / _ROWS_PER_LEVEL, 2))
    is_amount = values.dtype.is_numeric() or values.dtype.is_temporal()
    return is_amount and bool(values.min() != values.max())


def variables(columns: Iterable[pl.Series]) -> list[Variable]:
    """The columns as variables: one each, or one for each position of an Array."""
    return [variable for values in columns for variable in _convert(values)]


def _convert(values: pl.Series) -> list[Variable]:
    name, values, dtype = values.name, values.alias("value"), values.dtype
    if isinstance(dtype, pl.Array | pl.List) and dtype.inner.is_numeric():
        feature = Feature.of(name, dtype)
        size = feature.with_size_of(values).size
        matrix = replace(feature, size=size).encode(values, pl.Float64)
        return [Variable(f"{name}[{i}]", entries) for i, entries in enumerate(matrix.T.copy())]
    if dtype == pl.Date:
        return [Variable(name, _floats(values.dt.epoch("ms")), "date")]
    if dtype == pl.Datetime:
        on_the_clock = values.dt.replace_time_zone(None)
        return [Variable(name, _floats(on_the_clock.dt.epoch("us")) / 1e3, "datetime")]
    if dtype in (pl.Duration, pl.Time):
        seconds = _floats(values.cast(pl.Duration("us"))) / 1e6
        if dtype == pl.Time:
            return [Variable(name, seconds, "time", period=_DAY / 1e3)]
        return [Variable(name, seconds, "duration")]
    if dtype.is_numeric() or values.is_null().all():  # a file's empty column is read as text
        return [Variable(name, _floats(values))]
    raise ClusterError(
        f"Column {name!r} is {dtype}, but numbers are needed here. Cast it to a number, "
        "or show a categorical column with `plot.bar`."
    )


def _floats(values: pl.Series) -> NDArray[np.floating]:
    return values.cast(pl.Float64).to_numpy()


def rounded(value: float, spread: float) -> str:
    """Rounded to between a hundredth and a tenth of the spread."""
    if spread < 1e-5 or abs(value) >= 1e15:
        return f"{value:,.4g}"
    decimals = max(0, 1 - int(np.floor(np.log10(spread))))
    like_a_year = 1500 < value < 2200 and spread < 60
    return f"{value:z{'' if like_a_year else ','}.{decimals}f}"


def count_text(rows: float | Decimal) -> str:
    """Rows, or a total weight, which may be small."""
    return f"{rows:,.0f}" if rows >= 100 else f"{rows:.3g}"


def percent(share: float, decimals: int = 1) -> str:
    """A share in words. Only a whole is called 100%."""
    return "100%" if share == 1 else f"{min(share, 1 - 0.01 / 10**decimals):.{decimals}%}"


def unwrapped(group: Group) -> list[Variable]:
    """The group's variables. Where one wraps, each cluster's values are moved by whole turns."""
    found: list[Variable] = []
    for column in group.columns:
        if rating := group.ratings.get(column.name):
            numbers = rating.encode(column.alias(""), pl.Float64)[:, 0]
            found.append(Variable(column.name, numbers, rating=rating))
        else:
            found += _convert(column)
    return [_unwrapped(each, _period(each, group), group.labels) for each in found]


def _period(variable: Variable, group: Group) -> float:
    """Dates stay on their line, and so do longitudes that span less than half the globe."""
    if any(variable.name == longitude for _, longitude in group.places):
        low, high = np.fmin.reduce(variable.values), np.fmax.reduce(variable.values)
        return 360 if low >= -180 and low + 180 < high <= 360 else 0
    return 0 if variable.is_time else group.periods.get(variable.name, variable.period)


def _beside(values: Array, targets: Array | float, period: float) -> Array:
    """The values, moved by whole turns to within half a turn of their targets."""
    return np.asarray(values - period * np.round((values - targets) / period))


def _unwrapped(variable: Variable, period: float, labels: Coded) -> Variable:
    values = variable.values
    if not period or not (known := np.isfinite(values)).any():
        return replace(variable, period=period)
    low, high = values[known].min(), values[known].max()
    start = 0.0 if high < period else float(low)  # hours run from 0, but weekdays from 1
    if low < 0:
        start = -period / 2
    angles = np.where(known, values, 0) * (2 * np.pi / period)
    directions = labels.means(np.cos(angles) * known) + 1j * labels.means(np.sin(angles) * known)
    overall = np.average(directions[:-1], weights=labels.sizes)
    turns = np.angle(np.append(directions[:-1], overall)).round(9) * (period / (2 * np.pi))
    centers = _beside(turns, start + period / 2, period)
    if abs(overall) > _ONE_SIDED:
        centers = _beside(centers, centers[-1], period)
    moved = _beside(np.where(known, values, np.nan), centers[labels.codes], period)
    return replace(variable, values=moved, period=period, start=start)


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
