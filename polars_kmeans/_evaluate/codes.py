"""Labels, classes and categories of any type as small whole numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_kmeans._evaluate.agreement import Counts, contingency
from polars_kmeans.errors import ClusterError

MAX_LEVELS = 1_000


@dataclass(frozen=True)
class Coded:
    """A categorical column as its sorted `levels` and each row's position among them.

    A null has the code `len(levels)`.
    """

    levels: pl.Series
    codes: NDArray[np.intp]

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
    def counts(self) -> NDArray[np.intp]:
        """The number of rows at each level, and then of nulls."""
        return np.bincount(self.codes, minlength=len(self.levels) + 1)

    def against(self, other: "Coded") -> Counts:
        """The rows at each pair of levels, with the nulls in a last row and column."""
        counts = contingency(self.codes, other.codes)
        spare = np.subtract((len(self.levels) + 1, len(other.levels) + 1), counts.shape)
        return np.pad(counts, [(0, spare[0]), (0, spare[1])])

    def decode(self, codes: NDArray[np.intp]) -> pl.Series:
        """The values that these codes stand for."""
        return self.levels.extend_constant(None, 1).gather(codes)


def _limited(levels: pl.Series, name: str) -> pl.Series:
    if len(levels) > MAX_LEVELS:
        raise ClusterError(
            f"Column {name!r} has {len(levels):,} distinct values, and at most "
            f"{MAX_LEVELS:,} can be told apart. Merge its rare values, or bin it."
        )
    return levels


def small_codes(labels: pl.Series) -> NDArray[np.intp] | None:
    """The labels as they are, if all are small whole numbers and so need no hashing."""
    if not labels.dtype.is_integer() or labels.has_nulls() or labels.is_empty():
        return None
    small = cast(int, labels.min()) >= 0 and cast(int, labels.max()) <= 2**16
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
