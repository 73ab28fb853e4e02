"""Reading a labelled frame: its columns and cluster labels, in each group that was fitted alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.columns import By, Column, check_name, describe, key_names, read, unclaimed
from polars_kmeans._data.groups import Groups
from polars_kmeans._evaluate.codes import Coded, as_categories
from polars_kmeans._prepare.encode import check_weight_range
from polars_kmeans._prepare.inputs import check_weights
from polars_kmeans._prepare.names import places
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
    label: str
    is_labelled: bool = True  # if not, all rows are one cluster
    periods: Mapping[str, float] = field(default_factory=dict)  # of the columns that wrap
    places: Sequence[tuple[str, str]] = ()  # the names of each latitude and its longitude

    @property
    def name(self) -> str:
        """The group's `by` values, in words."""
        return ", ".join(f"{key.name} = {key[0]}" for key in self.keys)

    def take(self, rows: Array) -> "Group":
        """The rows at these positions."""
        columns = [values.alias("").gather(rows).alias(values.name) for values in self.columns]
        return replace(self, columns=columns, labels=self.labels.take(rows))

    def labelled(self) -> "Group":
        """The rows that have a label."""
        known = self.labels.codes < len(self.labels.levels)
        return self if known.all() else self.take(known.nonzero()[0])

    def as_map(self) -> "Group":
        """If the columns are a latitude and its longitude, with east across and north up."""
        is_place = tuple(values.name for values in self.columns) in self.places
        return replace(self, columns=self.columns[::-1]) if is_place else self

    def keyed(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with the group's `by` values in front."""
        keys = (
            key.new_from_index(0, len(table)).alias(unclaimed(key.name, table.columns))
            for key in self.keys
        )
        return pl.DataFrame([*keys, *table])


@dataclass(frozen=True)
class Labelled:
    """A frame, with the names of its labels, groups and weights."""

    frame: pl.LazyFrame
    label: str | None
    by: By = None
    weights: str | None = None

    def __post_init__(self) -> None:
        check_weights(self.frame, self.weights)
        schema = self.frame.collect_schema()
        if self.label is not None:
            check_name("label", self.label)
        if self.label is not None and self.label not in schema:
            raise ClusterError(
                f"`label` is {self.label!r}, but there is no such column. Add one with `kmeans` or "
                f"`predict`, or name another. {describe(schema)}"
            )

    @property
    def taken(self) -> list[str]:
        """The columns that have a role here, and so are not described by default."""
        roles = [name for name in (self.label, self.weights) if name is not None]
        return [*roles, *key_names(self.frame.collect_schema(), self.by)]

    @cached_property
    def _places(self) -> list[tuple[str, str]]:
        return places(self.frame.collect_schema())

    def read(self, columns: Columns) -> list[Group]:
        """The groups, with the selected columns: by default the numeric ones."""
        return self.collect(select(self.frame, columns, exclude=self.taken).columns)

    def collect(self, columns: Mapping[str, Column]) -> list[Group]:
        """Run the frame once, and split it into the groups that have a label, in order of key."""
        labels = pl.repeat(0, pl.len()) if self.label is None else self.label
        table = read(self.frame, [labels, *columns.values(), *self.taken[self.label is not None :]])
        if self.weights is not None:
            table = table.filter(read_weights(table.to_series(len(columns) + 1)) > 0)
        if table.is_empty():
            raise ClusterError("The frame has no rows. Check the filters that led to it.")
        groups = [self._group(part, [*columns], keys) for part, keys in self._split(table)]
        if labelled := [group for group in groups if len(group.labels.levels)]:
            return labelled
        raise ClusterError(
            f"Column {self.label!r} is all null, so there are no clusters. Fit them first."
        )

    def _split(self, table: pl.DataFrame) -> list[tuple[pl.DataFrame, list[pl.Series]]]:
        if not (names := key_names(self.frame.collect_schema(), self.by)):
            return [(table, [])]
        table, groups = Groups.split(table, len(names))
        order = groups.keys.with_row_index().sort(groups.keys.columns, nulls_last=True)["index"]
        rows = groups.each()
        return [(table[rows[i]], [*map(pl.Series.alias, groups.keys[i], names)]) for i in order]

    def _group(self, part: pl.DataFrame, names: list[str], keys: list[pl.Series]) -> Group:
        label = self.label or ""
        values, *columns = map(pl.Series.alias, part, [label, *names])
        weights = None if self.weights is None else read_weights(part.to_series(-1))
        labels = replace(Coded.of(as_categories(values, "label")), weights=weights)
        return Group(keys, columns, labels, label, self.label is not None, places=self._places)


def read_weights(values: pl.Series) -> Array:
    """A column of weights, checked, with 0 for a missing one."""
    weights = values.cast(pl.Float64).fill_nan(0).fill_null(0).to_numpy()
    check_weight_range(weights)
    return weights
