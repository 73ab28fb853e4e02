"""Reading a labelled frame: its columns and cluster labels, in each group that was fitted alone."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_kmeans._data.columns import (
    By,
    Column,
    check_name,
    describe,
    key_names,
    read,
    unclaimed,
)
from polars_kmeans._evaluate.codes import Coded, as_categories
from polars_kmeans._prepare.select import Columns, select
from polars_kmeans.errors import ClusterError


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
