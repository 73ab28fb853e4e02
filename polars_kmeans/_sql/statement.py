"""One SELECT of a table's columns and a label, which may be worked out in stages."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from sqlglot import exp

from polars_kmeans._data.blocks import Array
from polars_kmeans._sql import formulas as f
from polars_kmeans._sql.dialects import Writer
from polars_kmeans._sql.formulas import Sql
from polars_kmeans.errors import ClusterError

Cells = list[Sql]  # a row of the table, with null for a missing cell
Stage = dict[str, Sql]

_GROUP = "g"  # the alias of the table that has a row for each group
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")  # which needs no quotes


class Statement:
    """Each stage computes named values from the table's columns and from earlier stages.

    A model's numbers are literals where all groups agree, and otherwise a table that is joined on.
    """

    def __init__(self, writer: Writer, keys: Sequence[pl.Series] = ()) -> None:
        self.writer = writer
        self._keys = keys  # with a value for each group; none for a single model
        self._by_group: list[Cells] = []  # the columns of the joined table
        self._stages: list[Stage] = []
        self._carried = Stage()  # the joined columns, where only the first query sees them

    def stage(self, title: str, values: Iterable[Sql]) -> Cells:
        """Compute numbers once, and return references to them."""
        stage, references = Stage(), [*values]
        for i, value in enumerate(references):
            if not isinstance(value, exp.Column):
                name = f"{self.writer.prefix}{title}{i}"
                stage[name], references[i] = value, exp.column(name)
        if stage:
            self._stages.append(stage)
        return references

    def given(self, values: Array, shared: bool = True) -> Sql:
        """The value for a row's own group. Unless `shared`, an unknown group always gets null."""
        if not self._keys or (shared and (values == values[0]).all()):
            return self._literal(values.item(0))
        head, *rest = map(self._literal, values.tolist())
        # Some databases would take a float for a decimal, and ClickHouse would put 0 for null.
        if type_ := {"f": "DOUBLE", "i": "BIGINT"}.get(values.dtype.kind):
            head = f.cast(head, type_)
        column = self._joined([head, *rest])
        if self.writer.dialect.staging != "except":
            return column
        name = f"{self.writer.prefix}group{len(self._by_group)}"
        self._carried[name] = column
        return exp.column(name)

    def select(self, table: str | Sequence[str], label: Sql) -> str:
        """The text of the statement."""
        alias = exp.to_identifier(self.writer.dialect.alias)
        query = exp.Select(expressions=[exp.Column(this=exp.Star(), table=alias)])
        query.from_(exp.alias_(self._table(table), alias, table=True), copy=False)
        if self._keys:
            query.append("joins", self._join())
        staging = self.writer.dialect.staging if self._stages else None
        if staging == "subquery":
            label = self._correlated(label)
        labelled = exp.Alias(this=label, alias=self.writer.label)
        if staging == "except":
            query = self._stacked(query, labelled)
        else:
            query.select(labelled, copy=False)
        if staging in ("lateral view", "json table"):
            self._join_stages(query)
        self.writer.respell(query)
        return self._text(query)

    def _literal(self, value: Any) -> Sql:
        return f.real(value) if isinstance(value, float) else self.writer.literal(value)

    def _joined(self, cells: Cells) -> Sql:
        """Add a column to the joined table. SQLite cannot rename those, so all use its names."""
        self._by_group.append(cells)
        return exp.column(f"column{len(self._by_group)}", _GROUP)

    def _join(self) -> exp.Join:
        """A row for each group, with its values and its key."""
        matches = [match for key in self._keys for match in self._matches(key)]
        self.writer.check_width(width := len(self._by_group))
        alias = exp.TableAlias(this=exp.to_identifier(_GROUP))
        if self.writer.name != "sqlite":
            alias.set("columns", [exp.to_identifier(f"column{i + 1}") for i in range(width)])
        rows = [exp.Tuple(expressions=[*row]) for row in zip(*self._by_group, strict=True)]
        table = exp.Values(expressions=rows, alias=alias)
        return exp.Join(this=table, side="LEFT", on=exp.and_(*matches))

    def _matches(self, key: pl.Series) -> list[Sql]:
        """Plain equalities, as every database joins on those by hashing."""

        def equals(own: Sql, values: pl.Series) -> Sql:
            return own.eq(self._joined([*map(self.writer.bound, values)]))

        _check_key(key)
        own, known = self.writer.comparable(key.name, key.dtype), key.drop_nulls()
        if not key.has_nulls():
            return [equals(own, key)]
        matches = [equals(f.indicator(own.is_(exp.null())), key.is_null().cast(int))]
        if len(known):  # on both sides, one of the keys stands in for null
            filled = key.zip_with(key.is_not_null(), known.head(1))
            matches.append(equals(f.first([own, self.writer.bound(known[0])]), filled))
        return matches

    def _stacked(self, rows: exp.Select, label: Sql) -> exp.Select:
        """Each stage adds columns to the table, and the last step drops them again."""
        stages = [self._carried, *self._stages] if self._keys else self._stages
        working = [exp.column(name) for stage in stages for name in stage]
        self.writer.check_width(len(working))
        first, *later = map(_aliased, stages)
        queries = [exp.Select(expressions=[exp.Star(), *columns]) for columns in later]
        last = exp.Select(expressions=[exp.Star(except_=working), label])
        rows.select(*first, copy=False)
        return self._chained([rows, *queries, last], self.writer.dialect.alias)

    def _join_stages(self, query: exp.Select) -> None:
        for i, stage in enumerate(self._stages, 1):
            self.writer.check_width(len(stage))
            name = exp.to_identifier(f"{self.writer.prefix}step{i}")
            if self.writer.dialect.staging == "lateral view":
                query.append("laterals", _lateral_view(stage, name))
            else:
                query.append("joins", _json_table(stage, name))

    def _correlated(self, label: Sql) -> Sql:
        """The stages run inside a subquery for each row, so their columns never come out."""
        queries, needed = [exp.Select(expressions=[label])], _references([label])
        for stage in reversed(self._stages):
            passed = sorted(needed - stage.keys())
            self.writer.check_width(len(passed) + len(stage))
            query = exp.Select(expressions=[*map(exp.column, passed), *_aliased(stage)])
            # An offset stops the planner from pasting a stage's formulas into each of their uses.
            queries.insert(0, query.limit(1, copy=False).offset(0, copy=False))
            needed = {*passed, *_references(stage.values())}
        return self._chained(queries, None).subquery(copy=False)

    def _chained(self, queries: list[exp.Select], alias: str | None) -> exp.Select:
        """Each query reads the one before. Nested, they would overflow SQLite's parser."""
        for i, (earlier, later) in enumerate(pairwise(queries), 1):
            name = f"{self.writer.prefix}step{i}"
            later.from_(exp.table_(name, alias=alias), copy=False)
            queries[-1].with_(name, earlier, copy=False)
        return queries[-1]

    def _text(self, query: exp.Select) -> str:
        """Indented, unless that would make it too long."""
        dialect = self.writer.dialect
        for pretty in (True, False):
            text = query.sql(self.writer.name, pretty=pretty, max_text_width=100)
            if (n_bytes := len(text.encode())) <= dialect.most_bytes:
                return text
        raise ClusterError(
            f"The statement has {n_bytes:,} bytes, and {dialect.title} allows "
            f"{dialect.most_bytes:,}. Use fewer features, clusters or groups, or use `predict`."
        )

    def _table(self, table: str | Sequence[str]) -> Sql:
        parts = table.split(".") if isinstance(table, str) else table
        is_name = isinstance(parts, list | tuple) and all(isinstance(part, str) for part in parts)
        if not (is_name and 1 <= len(parts) <= 3):
            raise ClusterError(
                "`table` takes a name such as 'customers' or 'sales.customers', or a list of "
                f"its one to three parts, but is {type(table).__name__} {str(table)[:80]!r}."
            )
        if isinstance(table, str) and self.writer.dialect.has_upper_case_tables:
            parts = [part.upper() if _PLAIN_NAME.fullmatch(part) else part for part in parts]
        quoted = map(self.writer.identifier, reversed(parts))
        return exp.Table(**dict(zip(["this", "db", "catalog"], quoted, strict=False)))


class SqlRow(Statement):
    """What a step of a recipe needs to write itself as SQL. Arrays have a value for each group."""

    def __init__(
        self, writer: Writer, keys: Sequence[pl.Series], present: Array, precision: str
    ) -> None:
        super().__init__(writer, keys)
        self.present = present  # by group: the dimensions that it has
        self.precision = precision

    def where(self, groups: Array, value: Sql, otherwise: Sql | None = None) -> Sql:
        """One value in these groups, and another, or null, in the rest."""
        if groups.all():
            return value
        return f.case([(self.given(groups.astype(int)).eq(1), value)], otherwise=otherwise)

    def shifted(self, cell: Sql, shift: Array) -> Sql:
        return f.minus(cell, self.given(shift)) if shift.any() else cell

    def rescaled(self, cell: Sql, shift: Array, spread: Array) -> Sql:
        """(cell - shift) / spread, where a spread of 0 is a group that lacks the step."""
        cell, spread = self.shifted(cell, shift), np.where(spread > 0, spread, 1)
        return cell if (spread == 1).all() else f.over(cell, self.given(spread))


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


def _lateral_view(stage: Stage, name: exp.Identifier) -> exp.Lateral:
    row = f.call("INLINE", f.call("ARRAY", f.call("STRUCT", *stage.values())))
    alias = exp.TableAlias(this=name, columns=[*map(exp.to_identifier, stage)])
    # Without OUTER, Spark would compute the stage again to test that it has a row.
    return exp.Lateral(this=row, view=True, outer=True, alias=alias)


def _json_table(stage: Stage, name: exp.Identifier) -> exp.Join:
    double, path = exp.DataType.build("DOUBLE"), exp.Literal.string
    columns = [
        exp.JSONColumnDef(this=exp.to_identifier(column), kind=double, path=path(f"$[{i}]"))
        for i, column in enumerate(stage)
    ]
    row = exp.JSONTable(
        this=f.call("JSON_ARRAY", *stage.values()),
        path=path("$"),
        schema=exp.JSONSchema(expressions=columns),
    )
    return exp.Join(this=exp.Table(this=row, alias=exp.TableAlias(this=name)), kind="CROSS")


def _aliased(stage: Stage) -> list[Sql]:
    return [exp.alias_(value, name, copy=False) for name, value in stage.items()]


def _references(values: Iterable[Sql]) -> set[str]:
    """The earlier stages' columns that are used. Those of a table are always qualified."""
    columns = (column for value in values for column in value.find_all(exp.Column))
    return {column.name for column in columns if not column.table}
