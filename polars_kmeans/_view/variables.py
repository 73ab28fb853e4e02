"""Columns of any numeric, temporal or embedding type as plain numbers to summarise and draw."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_kmeans._data.blocks import Array
from polars_kmeans._features.feature import Feature
from polars_kmeans._view.labelled import Coded, Group, is_text
from polars_kmeans.errors import ClusterError

NEAREST_ANSWER = " ≈ "  # stands between a rating's mean and its words
_DAY = 86_400_000  # milliseconds
_MOST_LEVELS = 60  # as many as a country has regions; more are names or free text
_ROWS_PER_LEVEL = 3  # with fewer, the levels name rows
_ONE_SIDED = 0.5  # the length of the mean direction, from which the rows have a side of the circle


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


def is_categorical(dtype: pl.DataType) -> bool:
    """Whether a column of this type has levels rather than amounts."""
    return dtype == pl.Boolean or is_text(dtype)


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
    if dtype.is_numeric():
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


def unwrapped(group: Group) -> list[Variable]:
    """The group's variables. Where one wraps, each cluster's values are moved by whole turns."""
    found = (each for values in group.columns for each in _rated(values, group) or _convert(values))
    periodic = (replace(each, period=_period(each, group)) for each in found)
    return [_unwrapped(each, group.labels) if each.period else each for each in periodic]


def _rated(values: pl.Series, group: Group) -> list[Variable]:
    """The column as its one variable if it is a rating, and otherwise none."""
    if (rating := group.ratings.get(values.name)) is None:
        return []
    return [Variable(values.name, rating.encode(values.alias(""), pl.Float64)[:, 0], rating=rating)]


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
