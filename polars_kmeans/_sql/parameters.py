"""A model's values: literals where all groups agree, and otherwise a table that is joined on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from sqlglot import exp

from polars_kmeans._data.blocks import Array
from polars_kmeans._sql.formulas import Sql, call, indicator, real
from polars_kmeans._sql.writer import Writer
from polars_kmeans.errors import ClusterError

_GROUP = "g"


@dataclass
class Parameters:
    writer: Writer
    keys: Sequence[pl.Series] = ()  # with a value for each group; none for a single model
    columns: list[Array] = field(default_factory=list)

    def __call__(self, values: Array) -> Sql:
        """The value for a row's own group, given that of each group."""
        is_shared = len(values) == 1 or (values == values[0]).all()
        return self._literal(values.item(0)) if is_shared else self.column(values)

    def column(self, values: Array) -> Sql:
        """The same, and null in a row of an unknown group."""
        if not self.keys:
            return self(values)
        self.columns.append(values)
        return exp.column(self._name(len(self.columns)))

    def stage(self) -> dict[str, Sql]:
        """What the references stand for."""
        return {self._name(place): _cell(place) for place in range(1, len(self.columns) + 1)}

    def join(self) -> exp.Join:
        """A row for each group, with its values and its key."""
        cells, matches = [*map(self._cells, self.columns)], []
        for own, keys in (pair for key in self.keys for pair in self._compared(key)):
            cells.append([*map(self.writer.bound, keys)])
            matches.append(own.eq(_cell(len(cells))))
        self.writer.check_width(len(cells))
        # SQLite cannot rename the columns of VALUES, so all dialects use its names.
        names = [_cell(i + 1).this for i in range(len(cells)) if self.writer.name != "sqlite"]
        table = exp.Values(
            expressions=[exp.Tuple(expressions=[*row]) for row in zip(*cells, strict=True)],
            alias=exp.TableAlias(this=exp.to_identifier(_GROUP), columns=names),
        )
        return exp.Join(this=table, side="LEFT", on=exp.and_(*matches))

    def _name(self, place: int) -> str:
        return f"{self.writer.prefix}group{place}"

    def _literal(self, value: Any) -> Sql:
        return real(value) if isinstance(value, float) else self.writer.literal(value)

    def _cells(self, values: Array) -> list[Sql]:
        """The first settles the column's type, which in some databases would be a decimal."""
        head, *rest = map(self._literal, values.tolist())
        return [exp.cast(head, "DOUBLE") if values.dtype.kind == "f" else head, *rest]

    def _compared(self, key: pl.Series) -> Iterator[tuple[Sql, Sequence[Any]]]:
        """What must be equal. Only a plain equality is joined by hashing in every database."""
        _check_key(key)
        own, values = self.writer.comparable(key.name, key.dtype), key.drop_nulls()
        if not key.has_nulls():
            yield own, key.to_list()
            return
        yield indicator(own.is_(exp.null())), key.is_null().cast(int).to_list()
        for filler in values.head(1):
            filled = [filler if value is None else value for value in key]
            yield call("COALESCE", own, self.writer.bound(filler)), filled


def _check_key(key: pl.Series) -> None:
    dtype, problem = key.dtype, None
    if dtype in (pl.Binary, pl.Object):
        problem = f"is {dtype}"
    elif dtype.is_float() and not key.is_finite().all():
        problem = "holds NaN or an infinity"
    elif dtype.is_temporal() and dtype != pl.Date:
        unit = pl.Duration(getattr(dtype, "time_unit", "ns"))
        if (key.to_physical().cast(unit).dt.total_nanoseconds() % 10**9 != 0).any():
            problem = "holds fractions of a second"
    if problem:
        raise ClusterError(
            f"The key {key.name!r} {problem}, which databases do not compare alike. "
            "Fit by a column of text or whole numbers."
        )


def _cell(position: int) -> exp.Column:
    return exp.column(f"column{position}", _GROUP)
