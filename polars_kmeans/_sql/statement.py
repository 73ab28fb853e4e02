"""One SELECT of a table's columns and a label: its columns, its parameters and its stages."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from sqlglot import Generator, exp, parse_one

from polars_kmeans._data.blocks import Array
from polars_kmeans._features.feature import UNSEEN, Feature
from polars_kmeans._sql.dialects import DIALECTS
from polars_kmeans._sql.formulas import Sql, call, case, cast, indicator, is_known, real, total
from polars_kmeans.errors import ClusterError, check_choice

_GROUP = "g"  # the alias of the groups' values
_EXACT_DIGITS = 15  # a shorter decimal becomes the nearest double in every database
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")  # which needs no quotes
_TINY = 1e-130  # far below any column's range, and differences of larger values can be squared


class Writer:
    """The columns of a table, and users' values, as expressions of one dialect."""

    def __init__(self, dialect: str, names: Iterable[str] = ()) -> None:
        """The `names` are the columns that the statement will read or add."""
        check_choice("dialect", dialect, DIALECTS)
        self.name, self.dialect = dialect, DIALECTS[dialect]
        self.prefix = "_km_"  # of working columns
        seen: dict[str, str] = {}
        for name in names:
            while name.lower().startswith(self.prefix):
                self.prefix += "_"
            if self.dialect.ignores_case and seen.setdefault(name.lower(), name) != name:
                raise ClusterError(
                    f"{self.dialect.title} takes {seen[name.lower()]!r} and {name!r} for the same "
                    "name. Rename one of them."
                )

    def check_width(self, width: int) -> None:
        """Refuse more columns than a query may have."""
        if width > self.dialect.most_columns:
            raise ClusterError(
                f"The model needs at least {width:,} working columns, and SQL for "
                f"{self.dialect.title} may have {self.dialect.most_columns:,}. Use fewer features, "
                "levels or clusters, or use `predict`."
            )

    def identifier(self, name: str) -> exp.Identifier:
        """A name, quoted, and known to be read back as that very name."""
        quoted = exp.to_identifier(self._quotable(name), quoted=True)
        if re.search(self.dialect.bad_name, name):
            raise ClusterError(f"{self.dialect.title} does not allow the name {name!r}. Rename it.")
        return quoted

    def column(self, name: str, element: int | None = None) -> Sql:
        """A column of the table, or one element of it."""
        column = exp.column(self.identifier(name), self.dialect.alias)
        if element is None:
            return column
        return self._fill(self.dialect.element.format(index=element, position=element + 1), column)

    def comparable(self, name: str, dtype: pl.DataType, element: int | None = None) -> Sql:
        """A column in the form in which it compares with a `bound` as it does in Polars."""
        feature, column = Feature.of(name, dtype), self.column(name, element)
        if feature.kind == "category":
            return self._fill(self.dialect.text, column)
        if dtype.is_temporal():
            return self.values(feature)[0]
        has_fractions = dtype.is_float() or getattr(dtype, "scale", 0) > 0
        if has_fractions or element is not None:  # JSON may hold an element untyped
            return self._fill(self.dialect.number, column)
        return column

    def values(self, feature: Feature, offset: Sql | None = None) -> list[Sql]:
        """A feature's numbers as `Feature.encode` gives them, with null for NaN.

        The `offset` is added exactly. Subtracted, it could overflow an unsigned column.
        """
        column = self.column(feature.name)
        if feature.kind == "category":
            return [self._level_number(feature, column)]
        if feature.words:
            plain = self._fill(
                self.dialect.text, exp.Lower(this=exp.Trim(this=cast(column, "TEXT")))
            )
            words = feature.numbers_by_word.items()
            return [case(((self.literal(word), real(n)) for word, n in words), of=plain)]
        if feature.kind == "boolean":
            return [cast(indicator(column), "DOUBLE")]
        if feature.kind == "array":
            elements = (self.column(feature.name, i) for i in range(feature.size))
            return [self._fill(self.dialect.number, element) for element in elements]
        is_time = feature.kind != "number"
        if is_time:
            column = self._seconds(feature, column)
        if offset:
            column = total([self._fill(self.dialect.signed, column), offset])
        return [cast(column, "DOUBLE") if is_time else self._fill(self.dialect.number, column)]

    def flushed(self, value: Sql) -> Sql:
        """A double that can be squared, where an underflow would be an error."""
        if not self.dialect.refuses_underflow:
            return value
        return case([(call("ABS", value) < real(_TINY), real(0))], otherwise=value)

    def literal(self, value: Any) -> Sql:
        """A label or a level."""
        if isinstance(value, date | time) and self.name == "sqlite":
            return exp.Literal.string(value)
        return exp.convert(self._quotable(value) if isinstance(value, str) else value)

    def bound(self, value: Any) -> Sql:
        """A threshold or a key. Times are seconds."""
        if isinstance(value, date | time | timedelta):
            times = pl.Series([value])
            value = Feature.of("", times.dtype).encode(times, pl.Float64).item()
        is_long = isinstance(value, float) and len(repr(value)) > _EXACT_DIGITS
        return real(value) if is_long else self.literal(value)

    def respell(self, query: exp.Select) -> None:
        """Replace the functions and the literals that this database lacks."""
        for function in reversed([*query.find_all(exp.Anonymous)]):  # the innermost first
            if snippet := self.dialect.functions.get(function.name):
                function.replace(self._fill(snippet, function.expressions[0]))
        if self.dialect.has_double_literals:
            return
        for literal in [*query.find_all(exp.Literal)]:
            if literal.is_number and "e" in literal.name:
                number = literal.parent if isinstance(literal.parent, exp.Neg) else literal
                text = literal.name if number is literal else f"-{literal.name}"
                number.replace(cast(exp.Literal.string(text), "DOUBLE"))

    def _level_number(self, feature: Feature, column: Sql) -> Sql:
        text = self._fill(self.dialect.text, column)
        branches = [
            (self.literal(value), self.literal(number))
            for number, level in enumerate(feature.levels)
            for value in feature.members(level)
        ]
        branches += [(self.literal(word), exp.null()) for word in feature.missing_words]
        return case(branches, of=text, otherwise=case([(is_known(column), self.literal(UNSEEN))]))

    def _seconds(self, feature: Feature, column: Sql) -> Sql:
        if feature.local:
            if not self.dialect.local_seconds:
                raise ClusterError(
                    f"Column {feature.name!r} wraps by the local clock of {feature.zone}, and "
                    f"{self.dialect.title} may not know time zones. Fit on a column that holds the "
                    "local time, as `.dt.replace_time_zone(None)` gives."
                )
            zone = self.literal(feature.zone).sql(self.name)
            return self._fill(self.dialect.local_seconds.format(zone=zone), column)
        kind = "zoned" if feature.zone else feature.kind
        if kind not in self.dialect.seconds:
            raise ClusterError(
                f"Column {feature.name!r} holds {kind}s, for which {self.dialect.title} has no "
                "type. Make it a number of seconds, both in the frame and in the table."
            )
        return self._fill(self.dialect.seconds[kind], column)

    def _fill(self, snippet: str, value: Sql) -> Sql:
        return _parsed(snippet, self.name).transform(
            lambda node: value.copy() if isinstance(node, exp.Column) else node
        )

    def _quotable(self, text: str) -> str:
        if found := re.search(f"{self.dialect.unquotable}|{Generator.SENTINEL_LINE_BREAK}", text):
            raise ClusterError(
                f"{text!r} holds {found[0]!r}, which {self.dialect.title} would not read as plain "
                "text. Rename the column or replace the value."
            )
        return text


@lru_cache
def _parsed(snippet: str, dialect: str) -> Sql:
    return parse_one(snippet, dialect=dialect)


def without_tiny(values: Array) -> Array:
    """A model's numbers, flushed as a table's are."""
    return np.where(np.abs(values) < _TINY, 0, values)


def inexpressible(name: str) -> ClusterError:
    """The error for a computed feature."""
    return ClusterError(
        f"{name!r} is a Polars expression, which cannot be written as SQL. "
        "Make it a column, both in the frame and in the table."
    )


@dataclass
class Parameters:
    """A model's values: literals where all groups agree, and otherwise a joined table."""

    writer: Writer
    keys: Sequence[pl.Series] = ()  # with a value for each group; none for a single model
    columns: list[Array] = field(default_factory=list)

    def __call__(self, values: Array) -> Sql:
        """The value for a row's own group, given that of each group."""
        is_shared = len(values) == 1 or (values == values[0]).all()
        return self._literal(values.item(0)) if is_shared else self.column(values)

    def column(self, values: Array) -> Sql:
        """The value for a row's own group, and null in a row of an unknown group."""
        if not self.keys:
            return self(values)
        self.columns.append(values)
        place = len(self.columns)
        if self.writer.dialect.staging == "except":  # only its first query sees the joined table
            return exp.column(self._name(place))
        return _cell(place)

    def stage(self) -> dict[str, Sql]:
        """The joined columns, under the names by which later queries know them."""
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
        """The first settles the column's type.

        Some databases would take a float for a decimal, and ClickHouse would give an unknown group
        0 for null.
        """
        head, *rest = map(self._literal, values.tolist())
        type_ = {"f": "DOUBLE", "i": "BIGINT"}.get(values.dtype.kind)
        return [cast(head, type_) if type_ else head, *rest]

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


Stage = dict[str, Sql]


@dataclass
class Statement:
    """Each stage computes named values from the table's columns and from earlier stages."""

    writer: Writer
    given: Parameters
    stages: list[Stage] = field(default_factory=list)

    def stage(self, title: str, values: Iterable[Sql]) -> list[Sql]:
        """Compute numbers once, and return references to them."""
        stage = Stage()
        references: list[Sql] = []
        for i, value in enumerate(values):
            if isinstance(value, exp.Column):
                references.append(value)
            else:
                name = f"{self.writer.prefix}{title}{i}"
                stage[name] = value
                references.append(exp.column(name))
        if stage:
            self.stages.append(stage)
        return references

    def select(self, table: str | Sequence[str], label: Sql, name: str) -> str:
        """The text of the statement."""
        alias = exp.to_identifier(self.writer.dialect.alias)
        query = exp.Select(expressions=[exp.Column(this=exp.Star(), table=alias)])
        query.from_(exp.alias_(self._table(table), alias, table=True), copy=False)
        if self.given.keys:
            query.append("joins", self.given.join())
        staging = self.writer.dialect.staging
        if staging == "subquery" and self.stages:
            label = self._correlated(label)
        labelled = exp.Alias(this=label, alias=self.writer.identifier(name))
        if staging == "except" and self.stages:
            query = self._stacked(query, labelled)
        else:
            query.select(labelled, copy=False)
        if staging in ("lateral view", "json table"):
            self._join_stages(query)
        self.writer.respell(query)
        return self._text(query)

    def _stacked(self, rows: exp.Select, label: Sql) -> exp.Select:
        """Each stage adds columns to the table, and the last step drops them again."""
        stages = [self.given.stage(), *self.stages] if self.given.keys else self.stages
        working = [exp.column(name) for stage in stages for name in stage]
        self.writer.check_width(len(working))
        first, *later = map(_aliased, stages)
        queries = [exp.Select(expressions=[exp.Star(), *columns]) for columns in later]
        last = exp.Select(expressions=[exp.Star(except_=working), label])
        rows.select(*first, copy=False)
        return self._chained([rows, *queries, last], self.writer.dialect.alias)

    def _join_stages(self, query: exp.Select) -> None:
        for i, stage in enumerate(self.stages, 1):
            self.writer.check_width(len(stage))
            name = exp.to_identifier(f"{self.writer.prefix}step{i}")
            if self.writer.dialect.staging == "lateral view":
                query.append("laterals", _lateral_view(stage, name))
            else:
                query.append("joins", _json_table(stage, name))

    def _correlated(self, label: Sql) -> Sql:
        """The stages run inside a subquery for each row, so their columns never come out."""
        queries, needed = [exp.Select(expressions=[label])], _references([label])
        for stage in reversed(self.stages):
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
        names = dict(zip(["this", "db", "catalog"], quoted, strict=False))
        return exp.Table(**names)


def _lateral_view(stage: Stage, name: exp.Identifier) -> exp.Lateral:
    row = call("INLINE", call("ARRAY", call("STRUCT", *stage.values())))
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
        this=call("JSON_ARRAY", *stage.values()),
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
