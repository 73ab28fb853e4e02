"""One SELECT of a table's columns and a label, which may be worked out in stages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from sqlglot import exp

from polars_kmeans._sql.formulas import Sql
from polars_kmeans._sql.parameters import Parameters
from polars_kmeans._sql.writer import ROW, Writer
from polars_kmeans.errors import ClusterError

Stage = dict[str, Sql]


@dataclass
class Statement:
    """Each stage computes named values from the table's columns and from earlier stages."""

    writer: Writer
    given: Parameters
    stages: list[Stage] = field(default_factory=list)

    def stage(self, title: str, values: Iterable[Sql]) -> list[Sql]:
        """Compute values once, and return references to them."""
        prefix = self.writer.prefix
        self.stages.append({f"{prefix}{title}{i}": value for i, value in enumerate(values)})
        return [exp.column(name) for name in self.stages[-1]]

    def select(self, table: str | Sequence[str], label: Sql, name: str) -> str:
        """The text of the statement."""
        rows = exp.Select(expressions=[exp.Column(this=exp.Star(), table=exp.to_identifier(ROW))])
        rows.from_(self._table(table), copy=False)
        stages, alias = self.stages, self.writer.identifier(name)
        if self.given.keys:
            rows.append("joins", self.given.join())
            stages = [self.given.stage(), *stages]
        if self.writer.dialect.can_exclude and stages:
            query = self._stacked(rows, stages, exp.Alias(this=label, alias=alias))
        else:
            label = self._correlated(stages, label)
            query = rows.select(exp.Alias(this=label, alias=alias), copy=False)
        return self._checked(
            query.sql(self.writer.name, copy=False, pretty=True, max_text_width=100)
        )

    def _stacked(self, rows: exp.Select, stages: list[Stage], label: Sql) -> exp.Select:
        """Each stage adds columns to the table, and the last step drops them again."""
        working = [exp.column(name) for stage in stages for name in stage]
        self.writer.check_width(len(working))
        first, *later = map(_aliased, stages)
        queries = [exp.Select(expressions=[exp.Star(), *columns]) for columns in later]
        last = exp.Select(expressions=[exp.Star(except_=working), label])
        return self._chained([rows.select(*first, copy=False), *queries, last], ROW)

    def _correlated(self, stages: list[Stage], label: Sql) -> Sql:
        """The stages run inside a subquery for each row, so their columns never come out."""
        if not stages:
            return label
        queries, needed = [exp.Select(expressions=[label])], _references([label])
        for stage in reversed(stages):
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

    def _checked(self, text: str) -> str:
        if len(text) > (dialect := self.writer.dialect).most_characters:
            raise ClusterError(
                f"The statement has {len(text):,} characters, and {dialect.title} allows "
                f"{dialect.most_characters:,}. Use fewer features, clusters or groups, or use "
                "`predict`."
            )
        return text

    def _table(self, table: str | Sequence[str]) -> Sql:
        parts = table.split(".") if isinstance(table, str) else table
        is_name = isinstance(parts, list | tuple) and all(isinstance(part, str) for part in parts)
        if not (is_name and 1 <= len(parts) <= 3):
            raise ClusterError(
                "`table` takes a name such as 'customers' or 'sales.customers', or a list of "
                f"its one to three parts, but is {type(table).__name__} {str(table)[:80]!r}."
            )
        quoted = map(self.writer.identifier, reversed(parts))
        names = dict(zip(["this", "db", "catalog"], quoted, strict=False))
        return exp.alias_(exp.Table(**names), ROW, table=True)


def _aliased(stage: Stage) -> list[Sql]:
    return [exp.alias_(value, name, copy=False) for name, value in stage.items()]


def _references(values: Iterable[Sql]) -> set[str]:
    """The earlier stages' columns that are used. Those of a table are always qualified."""
    columns = (column for value in values for column in value.find_all(exp.Column))
    return {column.name for column in columns if not column.table}
