"""One column as numbers, and back."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.entries import require
from polars_kmeans._features.text import YES_OR_NO, Words, plain
from polars_kmeans.errors import (
    ClusterError,
    NoRowsError,
    check_choice,
    check_count,
    listed,
    plural,
)

Kind = Literal[
    "number", "boolean", "rating", "category", "array", "date", "datetime", "duration", "time"
]
TimeUnit = Literal["ms", "us", "ns"]

TEXT_TYPES = pl.String, pl.Categorical, pl.Enum
OTHER = "(other)"  # the level that stands for all the rare ones
UNSEEN = -1  # the number of a level that the fit never saw
_NARROW = 2.0**-20  # a range so small beside the values has lost six digits to their size
_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_PER_DAY = 86400
_KINDS: dict[object, Kind] = {
    pl.Null: "number",
    pl.Boolean: "boolean",
    **dict.fromkeys(TEXT_TYPES, "category"),
    pl.Date: "date",
    pl.Datetime: "datetime",
    pl.Duration: "duration",
    pl.Time: "time",
}
_INTERCHANGEABLE = {"boolean": "number", "rating": "number", "date": "datetime"}


@dataclass(frozen=True)
class Feature:
    """How one column becomes numbers. Times become seconds, and categories 0/1 indicators."""

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    size: int = 1  # of an array; for a List, 0 until its rows are seen
    unit: TimeUnit | None = None
    zone: str | None = None
    origin: int = 0  # taken off exactly, where a float would round away the values' differences
    pooled: tuple[str, ...] = ()  # the rare levels, which all count as `OTHER`
    words: Words = ()  # those of a rating, or for yes and no, and any that mean "missing"
    local: bool = False  # whether a Datetime is read from its zone's clock, as for a daily cycle
    folded: bool = False  # whether case and padding make no difference to a category's levels

    @classmethod
    def of(cls, name: str, dtype: pl.DataType) -> Self:
        """The feature for a column of this type. A category's levels are learned later."""
        if dtype.is_numeric():
            return cls(name, "number")
        if isinstance(dtype, pl.Array) and dtype.inner.is_numeric() and dtype.size:
            return cls(name, "array", size=dtype.size)
        if isinstance(dtype, pl.List) and dtype.inner.is_numeric():
            return cls(name, "array", size=0)
        if dtype.base_type() in _KINDS:
            unit, zone = getattr(dtype, "time_unit", None), getattr(dtype, "time_zone", None)
            return cls(name, _KINDS[dtype.base_type()], unit=unit, zone=zone)
        cure = "Unnest it" if dtype == pl.Struct else "Cast it to a number, or a flat Array of them"
        raise ClusterError(f"Column {name!r} is {dtype}, which cannot be a feature. {cure}.")

    def with_levels_in(self, values: pl.Series) -> Self:
        """A category without the levels that these values lack, unless they lack all."""
        if self.kind != "category":
            return self
        codes = np.unique(self._codes(values))
        present = tuple(self.levels[int(code)] for code in codes[codes >= 0])
        return replace(self, levels=present or self.levels)

    def with_size_of(self, values: pl.Series) -> Self:
        """The feature, with the length of its lists if it is a List."""
        return self if self.size else replace(self, size=self._only_length(values) or 1)

    def on_local_clock(self) -> Self:
        """The feature for a cycle. Nine o'clock is then the same point in summer and winter."""
        return replace(self, local=self.zone not in (None, "UTC"))

    @property
    def is_indicator(self) -> bool:
        return self.kind in ("boolean", "category")

    @property
    def width(self) -> int:
        return len(self.levels) if self.kind == "category" else self.size

    @property
    def names(self) -> list[str]:
        """A name for each of the numbers."""
        if self.kind == "array":
            return [f"{self.name}[{index}]" for index in range(self.size)]
        if self.kind == "category":
            return [f"{self.name}={level}" for level in self.levels]
        return [self.name]

    @property
    def numbers_by_word(self) -> dict[str, int]:
        """What each `plain` spelling stands for. Any other text counts as missing."""
        numbers = {plain(word): number for word, number in self.words}
        if self.kind == "boolean":
            numbers = YES_OR_NO | numbers
        return {word: number for word, number in numbers.items() if number is not None}

    @property
    def missing_words(self) -> list[str]:
        return [word for word, number in self.words if number is None]

    def spelling(self, level: str) -> str:
        """The form in which a category's values are compared."""
        return plain(level) if self.folded else level

    def members(self, level: str) -> tuple[str, ...]:
        """The values of a category that set this level's indicator."""
        return self.pooled if level == OTHER and self.pooled else (level,)

    def word_for(self, number: float) -> str:
        """The answer that is nearest to a rating's number, such as a cluster's mean."""
        answers = {own: word for word, own in self.words if own is not None}
        return answers[min(answers, key=lambda own: abs(own - number))]

    def describe(self) -> list[str]:
        """How the column becomes numbers, if there is anything to say."""
        said = []
        if self.kind == "category":
            said.append(f"an indicator for each of {plural(self.width, 'level')}")
        elif self.kind == "rating":
            numbers = sorted({*self.numbers_by_word.values()})
            legend = ", ".join(f"{number} = {self.word_for(number)}" for number in numbers)
            said.append(f"a rating ({legend})")
        elif self.kind == "boolean":
            said.append("1 for yes and 0 for no" if self.words else "an indicator")
        if self.pooled and OTHER in self.levels:
            said.append(f"{len(self.pooled):,} rare levels pooled as {OTHER}")
        if self.missing_words:
            said.append(f"{listed([*map(repr, self.missing_words)])} taken as missing")
        if self.local:
            said.append("by the local clock")
        return said

    def document(self) -> dict[str, Any]:
        """The entry in a model's file, without the fields that have their default."""
        values = ((each, getattr(self, each.name)) for each in fields(self))
        return {each.name: value for each, value in values if value != each.default}

    @classmethod
    def read(cls, entry: Mapping[str, Any]) -> Self:
        """Read and check an entry of a model's file."""
        found = cls(**entry)
        words = tuple((word, number) for word, number in found.words)
        found = replace(found, levels=tuple(found.levels), pooled=tuple(found.pooled), words=words)
        check_choice("kind", found.kind, get_args(Kind))
        check_choice("unit", found.unit, (None, *get_args(TimeUnit)))
        check_count("size", found.size)
        require(isinstance(found.origin, int), "An origin is not a whole number.")
        require(isinstance(found.zone, str | None), "A time zone is not text.")
        require(all(isinstance(n, int | None) for _, n in words), "A rating is not whole.")
        texts = found.name, *found.levels, *found.pooled, *dict(words)
        require(all(isinstance(text, str) for text in texts), "A name or level is not text.")
        values = [found.spelling(v) for level in found.levels for v in found.members(level)]
        require(len({*values}) == len(values), f"{found.name!r} repeats a level.")
        consistent = (
            bool(found.levels) == (found.kind == "category")
            and (found.size == 1 or found.kind == "array")
            and (found.kind == "boolean" or bool(found.numbers_by_word) == (found.kind == "rating"))
            and found.folded in (False, found.kind == "category")
            and found.local in (False, found.zone is not None)
        )
        require(consistent, f"{entry} is at odds with its kind.")
        return found

    def check(self, dtype: pl.DataType) -> None:
        """Refuse a column of new data that does not mean what the fitted one meant."""
        if self.kind == "number" and dtype.is_numeric():
            return
        found = Feature.of(self.name, dtype)  # the length of lists is checked as they are read
        if dtype == pl.Null or (self.words and found.kind == "category"):
            return
        if replace(found, size=found.size or self.size)._meaning() == self._meaning():
            return
        fitted_as: str = self.kind
        if self.kind == "array":
            fitted_as += f" of {self.size} numbers"
        elif self.kind in ("date", "datetime"):
            fitted_as += f" with time zone {self.zone}"
        raise ClusterError(
            f"Column {self.name!r} is {dtype}, but was fitted as {fitted_as}. "
            "Cast it, or read the file with the same `null_values` and `decimal_comma`."
        )

    def _meaning(self) -> tuple[str, int, bool]:
        return _INTERCHANGEABLE.get(self.kind, self.kind), self.size, self.zone is None

    def encode(self, values: pl.Series, precision: type[pl.Float32 | pl.Float64]) -> Array:
        """A row for each value, and NaN for a missing one. A category gives its level's number."""
        dtype = values.dtype
        self.check(dtype)  # an expression has had no schema to check
        if dtype == pl.Null:
            return np.full((len(values), self.size), np.nan)
        if self.kind == "category":
            return self._codes(values)[:, None]
        if self.kind == "array":
            values = self._as_arrays(values)
            matrix = values.cast(pl.Array(precision, self.size)).to_numpy()
            if values.has_nulls():
                return np.where(values.is_null().to_numpy()[:, None], np.nan, matrix)
            return matrix.reshape(-1, self.size)
        if self.words and isinstance(dtype, TEXT_TYPES):
            numbers = self.numbers_by_word
            as_fitted = {word: numbers.get(plain(word), np.nan) for word, _ in self.words}
            return _looked_up(values, as_fitted | numbers, np.nan, folded=True)[:, None]
        if self.local and self.zone:
            values = values.dt.convert_time_zone(self.zone).dt.replace_time_zone(None)
        if dtype.is_temporal():
            return _seconds(values, self.origin)[:, None]
        if self.origin:
            exact = pl.Int128 if dtype.is_integer() else pl.Float64
            values = values.cast(exact) - pl.Series([self.origin], dtype=pl.Int128).cast(exact)
            return values.cast(precision).to_numpy()[:, None]
        ready = dtype == precision or (dtype in (pl.Int64, pl.Int32) and not values.has_nulls())
        return (values if ready else values.cast(precision)).to_numpy()[:, None]

    def _as_arrays(self, values: pl.Series) -> pl.Series:
        """An empty list is a missing one."""
        if values.dtype != pl.List:
            return values
        self._only_length(values)
        if (empty := values.list.len() == 0).any():
            values = values.zip_with(~empty, values.clear(1))
        return values.list.to_array(self.size)

    def _only_length(self, lists: pl.Series) -> int:
        """The length of the lists, or 0 if none has any. It must agree with a known size."""
        lengths = {self.size, *lists.list.len().drop_nulls().unique()} - {0}
        if len(lengths) > 1:
            raise uneven_lists(self.name, min(lengths), max(lengths))
        return max(lengths, default=0)

    def is_missing(self, values: pl.Series) -> Array:
        """Which values are null or NaN."""
        return np.asarray(np.isnan(self.encode(values, pl.Float64)).any(axis=1))

    @cached_property
    def _code_of(self) -> dict[str, float]:
        levels = enumerate(self.levels)
        codes = {value: float(code) for code, level in levels for value in self.members(level)}
        return codes | dict.fromkeys(self.missing_words, np.nan)

    def _codes(self, values: pl.Series) -> Array:
        return _looked_up(values, self._code_of, UNSEEN, self.folded)

    def rebased(self, dtype: pl.DataType, low: float, high: float) -> Self:
        """With an origin, if the column counts more finely than floats of its size can."""
        ticks = 10**9 if dtype == pl.Datetime("ns", self.zone) else int(dtype.is_integer())
        needed = abs(low) * ticks > 2**53 and 0 <= high - low < abs(low) * _NARROW
        return replace(self, origin=self.origin + int(low)) if needed else self

    def decode(self, matrix: Array) -> list[pl.Series]:
        """Columns in the data's own type. A category gives each level's share."""
        if self.kind == "array":
            return [pl.Series(self.name, np.ascontiguousarray(matrix))]
        if self.kind in ("number", "rating") or self.is_indicator:
            return [*map(pl.Series, self.names, matrix.T + self.origin)]
        return [self._times(matrix[:, 0])]

    def _times(self, seconds: Array) -> pl.Series:
        def whole(values: Array) -> pl.Series:
            return pl.Series(self.name, np.round(values)).cast(pl.Int64)

        if self.kind == "date":
            return whole(seconds / _SECONDS_PER_DAY).cast(pl.Date)
        if self.kind == "time":
            return (whole(seconds * 1e9) % (_SECONDS_PER_DAY * 10**9)).cast(pl.Time)
        unit = self.unit or "us"
        if self.kind == "duration":
            return whole(seconds * _TICKS_PER_SECOND[unit]).cast(pl.Duration(unit))
        # Without an origin, seconds since 1970 resolve no finer than microseconds.
        fine: TimeUnit = "ns" if self.origin else "us"
        ticks = whole(seconds * _TICKS_PER_SECOND[fine]) + self.origin * _TICKS_PER_SECOND[fine]
        if not self.local:
            return ticks.cast(pl.Datetime(fine, self.zone)).dt.cast_time_unit(unit)
        clock = ticks.cast(pl.Datetime(fine)).dt.cast_time_unit(unit)
        # In spring the clock skips an hour, and a time within it becomes the one an hour later.
        zoned, later = (
            times.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
            for times in (clock, clock.dt.offset_by("1h"))
        )
        return zoned.fill_null(later)


def all_missing(name: str) -> NoRowsError:
    """The error for a column without a value."""
    return NoRowsError(f"Column {name!r} is all null or NaN. Leave it out, or fill it.")


def uneven_lists(name: str, shortest: int, longest: int) -> ClusterError:
    """The error for a List column whose lengths differ."""
    return ClusterError(
        f"Column {name!r} holds lists of {shortest:,} and of {longest:,} numbers, but a feature "
        "has one length. Pad or cut them, or name other columns."
    )


def _looked_up(
    values: pl.Series, numbers: Mapping[str, float], otherwise: float, folded: bool
) -> Array:
    """The number of each text, and NaN for a null. An Enum is Polars' quickest look-up.

    If `folded`, the texts that are not found are tried again in their `plain` spelling.
    """
    table, values = np.array([*numbers.values(), otherwise], np.float32), values.cast(pl.String)
    places = values.cast(pl.Enum([*numbers]), strict=False).to_physical()
    if not places.has_nulls():
        return table.take(places.to_numpy())
    found = table.take(places.cast(pl.UInt32).fill_null(len(numbers)).to_numpy())
    found[values.is_null().to_numpy()] = np.nan
    if folded and places.null_count() > values.null_count():
        unknown = places.is_null() & values.is_not_null()
        respelt = values.filter(unknown).str.strip_chars(" ").str.to_lowercase()
        by_plain = {plain(text): number for text, number in numbers.items()}
        found[unknown.to_numpy()] = _looked_up(respelt, by_plain, otherwise, folded=False)
    return found


def _seconds(values: pl.Series, origin: int) -> Array:
    """The same instant gives the same bits in any unit."""
    if values.dtype == pl.Date:
        return (values.to_physical().cast(pl.Float64) * _SECONDS_PER_DAY - origin).to_numpy()
    per_second = _TICKS_PER_SECOND[getattr(values.dtype, "time_unit", "ns")]
    whole, part = np.divmod(values.to_physical().fill_null(0).to_numpy(), per_second)
    return np.where(values.is_null().to_numpy(), np.nan, whole - origin + part / per_second)
