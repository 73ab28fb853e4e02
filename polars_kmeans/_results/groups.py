"""Reading a labelled frame: its columns and cluster labels, in each group that was fitted alone."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_kmeans._features.inputs import read
from polars_kmeans._features.selection import (
    Column,
    Columns,
    check_name,
    describe,
    existing,
    select,
)
from polars_kmeans._scores.agreement import Counts, contingency
from polars_kmeans.errors import ClusterError

By: TypeAlias = str | Sequence[str] | None

MAX_LEVELS = 1_000


def small_codes(labels: pl.Series) -> NDArray[np.intp] | None:
    """The labels as they are, if all are small whole numbers and so need no hashing."""
    if not labels.dtype.is_integer() or labels.has_nulls() or labels.is_empty():
        return None
    small = cast(int, labels.min()) >= 0 and cast(int, labels.max()) <= 2**16
    return labels.cast(pl.Int64).to_numpy() if small else None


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
        small = small_codes(values)
        if small is None:
            levels = values.unique().drop_nulls().sort()
        else:
            present = np.bincount(small) > 0
            levels = pl.Series("level", np.flatnonzero(present), values.dtype)
        if len(levels) > MAX_LEVELS:
            raise ClusterError(
                f"Column {name!r} has {len(levels):,} distinct values, and at most "
                f"{MAX_LEVELS:,} can be told apart. Merge its rare values, or bin it."
            )
        if small is not None:
            return cls(levels, small if present.all() else (np.cumsum(present) - 1)[small])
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


@dataclass(frozen=True)
class Group:
    """Rows whose labels come from one fit.

    Columns keep the user's names. Many Series methods read a name like `^a$` as a pattern, so
    rename a column before computing with it.
    """

    keys: list[pl.Series]
    columns: list[pl.Series]
    labels: Coded

    @property
    def name(self) -> str:
        """The group's `by` values, in words."""
        return ", ".join(f"{key.name} = {key[0]}" for key in self.keys)

    def take(self, rows: NDArray[np.intp]) -> "Group":
        """The rows at these positions."""
        columns = [values.alias("").gather(rows).alias(values.name) for values in self.columns]
        return Group(self.keys, columns, Coded(self.labels.levels, self.labels.codes[rows]))

    def keyed(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with the group's `by` values in front."""
        keys = (
            key.new_from_index(0, len(table)).alias(unclaimed(key.name, table.columns))
            for key in self.keys
        )
        return pl.DataFrame([*keys, *table])


def read_groups(frame: pl.LazyFrame, columns: Columns, label: str | None, by: By) -> list[Group]:
    """Select the columns, by default the numeric ones, and collect them with their labels."""
    schema = frame.collect_schema()
    label_column(schema, label)  # the likelier mistake is reported first
    exclude = [*key_names(schema, by), *([label] if label else [])]
    return collect_groups(frame, select(frame, columns, exclude=exclude).columns, label, by)


def collect_groups(
    frame: pl.LazyFrame, columns: Mapping[str, Column], label: str | None, by: By
) -> list[Group]:
    """Run the frame once, and split it into the groups that have a label, in order of key."""
    schema = frame.collect_schema()
    keys = key_names(schema, by)
    table = read(frame, [label_column(schema, label), *keys, *columns.values()])
    if table.is_empty():
        raise ClusterError("The frame has no rows. Check the filters that led to it.")
    parts = _partition(table, table.columns[1 : 1 + len(keys)])
    groups = [_group(part, label, keys, list(columns)) for part in parts]
    if labelled := [group for group in groups if len(group.labels.levels)]:
        return labelled
    raise ClusterError(f"Column {label!r} is all null, so there are no clusters. Fit them first.")


def as_categories(values: pl.Series, argument: str) -> pl.Series:
    """A column of labels or classes. Whole floats pass, since pandas stores gaps that way."""
    if values.dtype.is_float():
        known = values.alias("").fill_nan(None)
        if (known.is_finite() & (known == known.round())).all():
            return known.cast(pl.Int64).alias(values.name)
    elif not values.dtype.is_nested() and values.dtype != pl.Object:
        return values
    raise ClusterError(
        f"`{argument}` is {values.name!r}, which holds {values.dtype} values and not categories. "
        "Name a column of whole numbers or text, or bin this one."
    )


def key_names(schema: pl.Schema, by: By) -> list[str]:
    """The columns that `by` names, each once."""
    names = [] if by is None else [*by] if isinstance(by, list | tuple) else [by]
    return [*dict.fromkeys(existing(schema, name, "by") for name in cast(list[str], names))]


def unclaimed(name: str, taken: Collection[str]) -> str:
    """A user's column name, with underscores added if our own columns have taken it."""
    return unclaimed(name + "_", taken) if name in taken else name


def label_column(schema: pl.Schema, label: str | None) -> Column:
    """The labels. Without any, all rows are one cluster."""
    if label is None:
        return pl.repeat(0, pl.len())
    check_name("label", label)
    if label not in schema:
        raise ClusterError(
            f"`label` is {label!r}, but there is no such column. Add one with `kmeans` or "
            f"`predict`, or name another. {describe(schema)}"
        )
    return label


def _partition(table: pl.DataFrame, keys: list[str]) -> list[pl.DataFrame]:
    if not keys:
        return [table]
    parts = table.partition_by(keys)
    firsts = pl.concat(part.select(keys).head(1) for part in parts)
    return [parts[i] for i in firsts.select(pl.arg_sort_by(keys, nulls_last=True)).to_series()]


def _group(part: pl.DataFrame, label: str | None, keys: list[str], names: list[str]) -> Group:
    labels, *others = map(pl.Series.alias, part, [label or "", *keys, *names])
    firsts = [key.head(1) for key in others[: len(keys)]]
    return Group(firsts, others[len(keys) :], Coded.of(as_categories(labels, "label")))
