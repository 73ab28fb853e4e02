"""One column as numbers, and back."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._features.text import check_text
from polars_kmeans.errors import ClusterError

Kind = Literal["number", "boolean", "category", "array", "date", "datetime", "duration", "time"]
TimeUnit = Literal["ms", "us", "ns"]

MOST_LEVELS = 1000
UNSEEN = -1  # the number of a level that the fit never saw
_NARROW = 2.0**-20  # a range so small beside the values has lost six digits to their size
_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_PER_DAY = 86400
_KINDS: dict[object, Kind] = {
    pl.Null: "number",
    pl.Boolean: "boolean",
    pl.String: "category",
    pl.Categorical: "category",
    pl.Enum: "category",
    pl.Date: "date",
    pl.Datetime: "datetime",
    pl.Duration: "duration",
    pl.Time: "time",
}
_INTERCHANGEABLE = {"boolean": "number", "date": "datetime"}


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

    def kinds_in(self, values: pl.Series) -> frozenset[Any]:
        """The levels of a category, or the lengths of lists, in a column or a part of it."""
        if self.kind == "array":
            return self.limited(frozenset(values.list.len().unique()) - {0, None})
        if values.dtype == pl.String:
            check_text(values, self.name, named=True)
        return self.limited(frozenset(values.drop_nulls().unique().head(MOST_LEVELS + 1).cast(str)))

    def limited(self, kinds: frozenset[Any]) -> frozenset[Any]:
        """Refuse too many of those."""
        if self.kind == "array" and len(kinds) > 1:
            raise ClusterError(
                f"Column {self.name!r} holds lists of {min(kinds):,} and of {max(kinds):,} "
                "numbers, but a feature has one length. Pad or cut them, or name other columns."
            )
        if len(kinds) > MOST_LEVELS:
            raise ClusterError(
                f"Column {self.name!r} has more than {MOST_LEVELS:,} distinct values, the limit "
                "for a categorical feature. Leave it out if it is an identifier, or merge its rare "
                "levels."
            )
        return kinds

    def settled(self, kinds: frozenset[Any]) -> Self:
        """The feature, given those of the whole column."""
        if self.kind == "array":
            return replace(self, size=min(kinds))
        return replace(self, levels=tuple(sorted(kinds)))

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

    def check(self, dtype: pl.DataType) -> None:
        """Refuse a column of new data that does not mean what the fitted one meant."""
        if self.kind == "number" and dtype.is_numeric():
            return
        found = Feature.of(self.name, dtype)  # the length of lists is checked as they are read
        if (
            dtype == pl.Null
            or replace(found, size=found.size or self.size)._meaning() == self._meaning()
        ):
            return
        size = f" of {self.size} numbers" * (self.kind == "array")
        zone = f" with time zone {self.zone}" * (self.kind in ("date", "datetime"))
        raise ClusterError(
            f"Column {self.name!r} is {dtype}, but was fitted as {self.kind}{size}{zone}. "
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
        self.limited(self.kinds_in(values) | {self.size})
        if (empty := values.list.len() == 0).any():
            values = values.zip_with(~empty, values.clear(1))
        return values.list.to_array(self.size)

    def is_missing(self, values: pl.Series) -> Array:
        """Which values are null or NaN."""
        if self.kind == "category":
            return values.is_null().to_numpy()
        missing: Array = np.isnan(self.encode(values, pl.Float64)).any(axis=1)  # type: ignore[assignment]
        return missing

    def _codes(self, values: pl.Series) -> Array:
        codes = values.cast(pl.String).cast(pl.Enum(self.levels), strict=False).to_physical()
        seen = codes.cast(pl.Float32).fill_null(UNSEEN).to_numpy()
        return np.where(values.is_null().to_numpy(), np.nan, seen)

    def rebased(self, dtype: pl.DataType, low: float, high: float) -> Self:
        """With an origin, if the column counts more finely than floats of its size can."""
        ticks = 10**9 if dtype == pl.Datetime("ns", self.zone) else int(dtype.is_integer())
        needed = abs(low) * ticks > 2**53 and 0 <= high - low < abs(low) * _NARROW
        return replace(self, origin=self.origin + int(low)) if needed else self

    def decode(self, matrix: Array) -> list[pl.Series]:
        """Columns in the data's own type. A category gives each level's share."""
        if self.kind == "array":
            return [pl.Series(self.name, np.ascontiguousarray(matrix))]
        if self.kind == "number" or self.is_indicator:
            return [*map(pl.Series, self.names, matrix.T + self.origin)]
        return [self._times(matrix[:, 0])]

    def _times(self, seconds: Array) -> pl.Series:
        def whole(values: Array) -> pl.Series:
            return pl.Series(self.name, np.round(values)).cast(pl.Int64)

        if self.kind == "date":
            return whole(seconds / _SECONDS_PER_DAY).cast(pl.Date)
        if self.kind == "time":
            return whole(seconds * 1e9).cast(pl.Time)
        unit = self.unit or "us"
        if self.kind == "duration":
            return whole(seconds * _TICKS_PER_SECOND[unit]).cast(pl.Duration(unit))
        # Without an origin, seconds since 1970 resolve no finer than microseconds.
        fine: TimeUnit = "ns" if self.origin else "us"
        ticks = whole(seconds * _TICKS_PER_SECOND[fine]) + self.origin * _TICKS_PER_SECOND[fine]
        return ticks.cast(pl.Datetime(fine, self.zone)).dt.cast_time_unit(unit)


def _seconds(values: pl.Series, origin: int) -> Array:
    """The same instant gives the same bits in any unit."""
    if values.dtype == pl.Date:
        return (values.to_physical().cast(pl.Float64) * _SECONDS_PER_DAY - origin).to_numpy()
    per_second = _TICKS_PER_SECOND[getattr(values.dtype, "time_unit", "ns")]
    whole, part = np.divmod(values.to_physical().fill_null(0).to_numpy(), per_second)
    return np.where(values.is_null().to_numpy(), np.nan, whole - origin + part / per_second)
