"""A model's numbers: literals where all groups agree, and otherwise a table that is joined on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl
from sqlglot import exp

from polars_kmeans._data.blocks import Array
from polars_kmeans._sql.writer import Sql, Writer, real
from polars_kmeans.errors import ClusterError

_GROUP = "g"


@dataclass
class Parameters:
    writer: Writer
    keys: Sequence[pl.Series] = ()  # with a value for each group; none for a single model
    columns: list[Array] = field(default_factory=list)

    def __call__(self, values: Array) -> Sql:
        """The value for a row's own group, given that of each group."""
        return real(values[0]) if (values == values[0]).all() else self.column(values)

    def column(self, values: Array) -> Sql:
        """The same, and null in a row of an unknown group."""
        self.columns.append(values)
        return exp.column(f"pk_group_{len(self.columns)}")

    def stage(self) -> dict[str, Sql]:
        """What the references stand for."""
        places = range(1, len(self.columns) + 1)
        return {f"pk_group_{i}": exp.cast(_cell(len(self.keys) + i), "DOUBLE") for i in places}

    def join(self) -> exp.Join:
        """A row for each group, with its key and its numbers."""
        cells = [
            *([*map(self.writer.bound, key)] for key in self.keys),
            *([*map(real, column.tolist())] for column in self.columns),
        ]
        # SQLite cannot rename the columns of VALUES, so all dialects use its names.
        names = [_cell(i + 1).this for i in range(len(cells)) if self.writer.name != "sqlite"]
        table = exp.Values(
            expressions=[exp.Tuple(expressions=[*row]) for row in zip(*cells, strict=True)],
            alias=exp.TableAlias(this=exp.to_identifier(_GROUP), columns=names),
        )
        matches = [self._matches(key, _cell(i + 1)) for i, key in enumerate(self.keys)]
        return exp.Join(this=table, side="LEFT", on=exp.and_(*matches))

    def _matches(self, key: pl.Series, cell: Sql) -> Sql:
        if key.dtype.is_float() and any(value != value for value in key):
            raise ClusterError(
                f"A group has NaN for {key.name!r}, which databases do not compare alike. "
                "Replace it with null, and fit again."
            )
        own = self.writer.comparable(key.name, key.dtype)
        if key.null_count() == len(key):
            return own.is_(exp.null())
        # Only a plain equality can be joined by hashing in every database.
        return (exp.NullSafeEQ if key.has_nulls() else exp.EQ)(this=own, expression=cell)


def _cell(position: int) -> exp.Column:
    return exp.column(f"column{position}", _GROUP)
