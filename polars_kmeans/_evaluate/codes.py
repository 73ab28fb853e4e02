"""Labels, classes and categories of any type as small whole numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.sample import members
from polars_kmeans._evaluate.agreement import contingency
from polars_kmeans.errors import ClusterError

MAX_LEVELS = 1_000  # a table of two such columns still has only a million cells
_SMALL = 2**16  # labels up to this are counted in an array, which is quicker than hashing


@dataclass(frozen=True)
class Coded:
    """A categorical column as its sorted `levels` and each row's position among them.

    A null has the code `len(levels)`. Rows may have positive `weights`, which count as copies.
    """

    levels: pl.Series
    codes: Array
    weights: Array | None = None

    @classmethod
    def of(cls, values: pl.Series) -> Self:
        """Encode a column that has a limited number of levels."""
        name, values = values.name, values.alias("level")
        if values.dtype == pl.Categorical:
            values = values.cast(pl.String)
        if (small := small_codes(values)) is not None:
            present = np.bincount(small) > 0
            levels = _limited(pl.Series("level", np.flatnonzero(present), values.dtype), name)
            return cls(levels, small if present.all() else (np.cumsum(present) - 1)[small])
        levels = _limited(values.unique().drop_nulls().sort(), name)
        if levels.is_empty():
            return cls(levels, np.zeros(len(values), dtype=np.intp))
        positions = pl.int_range(len(levels), eager=True)
        codes = values.replace_strict(levels, positions, default=len(levels), return_dtype=pl.Int64)
        return cls(levels, codes.to_numpy())

    @cached_property
    def counts(self) -> Array:
        """The number of rows at each level, and then of nulls."""
        return np.bincount(self.codes, minlength=len(self.levels) + 1)

    @cached_property
    def sizes(self) -> Array:
        """The rows at each level, or their weight."""
        if self.weights is None:
            return self.counts[:-1]
        return np.bincount(self.codes, self.weights, len(self.counts))[:-1]

    @cached_property
    def members(self) -> list[Array]:
        """The rows at each level."""
        return members(self.codes, self.counts)[:-1]

    def means(self, values: Array) -> Array:
        """The mean of finite values at each level, and then a 0 for the nulls."""
        weighted = values if self.weights is None else values * self.weights
        totals = np.bincount(self.codes, weighted, len(self.counts))
        return np.asarray(totals / np.append(np.where(self.sizes > 0, self.sizes, 1), np.inf))

    def take(self, rows: Array) -> "Coded":
        """The rows at these positions."""
        weights = None if self.weights is None else self.weights[rows]
        return Coded(self.levels, self.codes[rows], weights)

    def against(self, other: "Coded") -> Array:
        """The sizes of each pair of levels, by the other's weights. Nulls come last."""
        counts = contingency(self.codes, other.codes, other.weights)
        spare = np.subtract((len(self.levels) + 1, len(other.levels) + 1), counts.shape)
        return np.pad(counts, [(0, spare[0]), (0, spare[1])])

    def decode(self, codes: Array) -> pl.Series:
        """The values that these codes stand for."""
        return self.levels.extend_constant(None, 1).gather(codes)


def _limited(levels: pl.Series, name: str) -> pl.Series:
    if len(levels) > MAX_LEVELS:
        raise ClusterError(
            f"Column {name!r} has {len(levels):,} distinct values, and at most "
            f"{MAX_LEVELS:,} can be told apart. Merge its rare values, or bin it."
        )
    return levels


def small_codes(labels: pl.Series) -> Array | None:
    """The labels as they are, if all are small whole numbers and so need no hashing."""
    if not labels.dtype.is_integer() or labels.has_nulls() or labels.is_empty():
        return None
    small = cast(int, labels.min()) >= 0 and cast(int, labels.max()) <= _SMALL
    return labels.cast(pl.Int64).to_numpy() if small else None


def as_categories(values: pl.Series, argument: str) -> pl.Series:
    """A column of labels or classes. Whole floats pass, since pandas stores gaps that way."""
    if values.dtype.is_float():
        known = values.alias("").fill_nan(None)
        if (known.is_finite() & (known == known.round())).all():
            return known.cast(pl.Int64).alias(values.name)
    elif not values.dtype.is_nested() and values.dtype not in (pl.Object, pl.Duration, pl.Binary):
        return values
    raise ClusterError(
        f"`{argument}` is {values.name!r}, which holds {values.dtype} values and not categories. "
        "Name a column of whole numbers or text, or bin this one."
    )
