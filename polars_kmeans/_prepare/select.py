"""Which columns a verb works on."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import polars as pl

from polars_kmeans._data.columns import Column, describe, existing, is_pattern
from polars_kmeans.errors import ClusterError

IntoColumns = str | pl.Expr | Iterable[str | pl.Expr]
Columns = tuple[IntoColumns, ...]


@dataclass(frozen=True)
class Selection:
    """The selected columns."""

    schema: pl.Schema
    computed: dict[str, pl.Expr] = field(default_factory=dict)  # those that are not the frame's
    by_default: bool = False
    passed_over: tuple[str, ...] = ()  # text columns that the default left out

    @property
    def columns(self) -> dict[str, Column]:
        return {name: self.computed.get(name, name) for name in self.schema}


def select(frame: pl.LazyFrame, columns: Columns, *, exclude: Collection[str] = ()) -> Selection:
    """Resolve names, selectors and expressions. With none, take the numeric columns."""
    schema = frame.collect_schema()
    if not columns:
        return _default(schema, exclude)
    found, computed = pl.Schema(), {}
    for item in _flatten(columns):
        for name, dtype, expr in _resolve(frame, schema, item, exclude):
            if name in found and (expr is not None or name in computed):
                raise ClusterError(
                    f"Two selected columns are called {name!r}. Rename one with `.alias`."
                )
            found[name] = dtype
            if expr is not None:
                computed[name] = expr
    if not found:
        raise ClusterError(f"The selection {columns!r} matches no column. {describe(schema)}")
    return Selection(found, computed)


def check_row_by_row(frame: pl.LazyFrame, selection: Selection) -> None:
    """Refuse a feature that looks at other rows. On new data it would see other ones."""
    for name, expr in selection.computed.items():
        empty = pl.LazyFrame(schema={**frame.collect_schema(), "\0": pl.Boolean()})
        # Polars moves a filter beneath a step just when that step works row by row.
        if empty.with_columns(expr).filter("\0").explain().startswith("FILTER"):
            raise ClusterError(
                f"Feature {name!r} depends on other rows, so a model could not apply it to new "
                "ones. Use `scale=`, or make it a column with `with_columns` first."
            )


def _is_our_output(name: str, schema: pl.Schema) -> bool:
    if (
        name in ("cluster", "silhouette")
        or name.startswith("cluster_")
        or name.endswith("_cluster")
    ):
        return True
    labels = name.removesuffix("_distance")
    return (
        schema.get(labels) in (pl.Int32, pl.Enum) and schema.get(f"{labels}_distance") == pl.Float64
    )


def _default(schema: pl.Schema, exclude: Collection[str]) -> Selection:
    free = {
        n: dtype
        for n, dtype in schema.items()
        if n not in exclude and not _is_our_output(n, schema)
    }
    numeric = pl.Schema({name: dtype for name, dtype in free.items() if dtype.is_numeric()})
    if not numeric:
        raise ClusterError(
            f"There is no numeric column to use. {describe(schema)} Name the columns you want. "
            "If numbers were read as text, check that the file has rows, and read it with "
            "`null_values` or `decimal_comma`, or cast them."
        )
    text = tuple(name for name, dtype in free.items() if dtype == pl.String)
    return Selection(numeric, by_default=True, passed_over=text)


def _flatten(columns: Iterable[object]) -> Iterator[str | pl.Expr]:
    for item in columns:
        if isinstance(item, str | pl.Expr):
            yield item
        elif isinstance(item, Iterable) and not isinstance(item, pl.Series | pl.DataFrame):
            yield from _flatten(item)
        else:
            raise ClusterError(
                f"Columns are names, selectors or expressions, but one is {item!r}. "
                "Pass options by keyword, as in `k=3`."
            )


def _resolve(
    frame: pl.LazyFrame, schema: pl.Schema, item: str | pl.Expr, exclude: Collection[str]
) -> Iterator[tuple[str, pl.DataType, pl.Expr | None]]:
    """Each column's name and type, and its expression if it is computed."""
    if isinstance(item, str) and (item in schema or not is_pattern(item)):
        yield existing(schema, item), schema[item], None
        return
    expr = pl.col(item) if isinstance(item, str) else item
    try:
        outputs = frame.select(expr).collect_schema()
    except pl.exceptions.ColumnNotFoundError as error:
        raise ClusterError(f"{expr} needs a column that is absent. {describe(schema)}") from error
    except pl.exceptions.InvalidOperationError as error:
        raise ClusterError(f"{expr} does not suit its columns: {error}") from error
    computed = not expr.meta.is_column_selection()
    for position, (name, dtype) in enumerate(outputs.items()):
        if computed:
            one = expr if len(outputs) == 1 else pl.struct(expr).struct[position].alias(name)
            yield name, dtype, one
        elif name not in exclude or len(outputs) == 1:
            yield name, dtype, None
