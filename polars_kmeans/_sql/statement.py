"""One SELECT of a table's columns and a label, which may be worked out in stages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from polars_kmeans._sql.parameters import Parameters
from polars_kmeans._sql.writer import ROW, Sql, Writer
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
        self.stages.append({f"pk_{title}_{i}": value for i, value in enumerate(values)})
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
        return query.sql(self.writer.name, copy=False, pretty=True, max_text_width=100)

    def _stacked(self, rows: exp.Select, stages: list[Stage], label: Sql) -> exp.Select:
        """Each stage is a subquery that adds columns, and the last step drops them again."""
        working = [exp.column(name) for stage in stages for name in stage]
        self._check_width(len(working))
        for stage in stages:
            inner = rows.select(*_aliased(stage), copy=False).subquery(ROW, copy=False)
            rows = exp.select("*").from_(inner, copy=False)
        return rows.select(exp.Star(except_=working), label, append=False, copy=False)

    def _correlated(self, stages: list[Stage], label: Sql) -> Sql:
        """The stages run inside a subquery for each row, so their columns never come out."""
        if not stages:
            return label
        outer = query = exp.Select(expressions=[label])
        needed = _references([label])
        for stage in reversed(stages):
            passed = sorted(needed - stage.keys())
            self._check_width(len(passed) + len(stage))
            inner = exp.Select(expressions=[*map(exp.column, passed), *_aliased(stage)])
            # An offset stops the planner from pasting a stage's formulas into each of their uses.
            fenced = inner.limit(1, copy=False).offset(0, copy=False).subquery("s", copy=False)
            query.from_(fenced, copy=False)
            query, needed = inner, {*passed, *_references(stage.values())}
        return outer.subquery(copy=False)

    def _check_width(self, width: int) -> None:
        if width > (dialect := self.writer.dialect).most_columns:
            raise ClusterError(
                f"The model needs {width:,} working columns, and SQL for {dialect.title} may have "
                f"{dialect.most_columns:,}. Use fewer features or clusters, or use `predict`."
            )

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
