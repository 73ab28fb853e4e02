"""Which columns a verb works on."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import polars as pl

from polars_kmeans._data.columns import Column, describe, existing, is_pattern
from polars_kmeans._prepare.names import OUR_OUTPUT, why_no_feature
from polars_kmeans.errors import ClusterError

IntoColumns = str | pl.Expr | Iterable[str | pl.Expr]
Columns = tuple[IntoColumns, ...]

_TEXT, _EMBEDDING, _NO_NUMBER = "text", "an embedding beside numbers", "not a number"


@dataclass(frozen=True)
class Selection:
    """The selected columns."""

    schema: pl.Schema
    computed: dict[str, pl.Expr] = field(default_factory=dict)  # those that are not the frame's
    passed_over: dict[str, pl.DataType] = field(default_factory=dict)  # text and embeddings
    optional: frozenset[str] = frozenset()  # those that their values may yet rule out
    considered: dict[str, str] = field(default_factory=dict)  # why each is left out, if it is

    @property
    def columns(self) -> dict[str, Column]:
        return {name: self.computed.get(name, name) for name in self.schema}

    @property
    def embeddings(self) -> dict[str, pl.DataType]:
        """Those that the default passed over for numbers."""
        return {name: dtype for name, dtype in self.passed_over.items() if dtype != pl.String}

    def without(self, reasons: dict[str, str]) -> "Selection":
        """The selection less these columns, unless nothing else is left."""
        kept = {name: dtype for name, dtype in self.schema.items() if name not in reasons}
        if not (schema := kept or self.embeddings):
            return self
        considered = self.considered | reasons | dict.fromkeys(schema, "")
        passed_over = self.embeddings if kept else {}  # by now the text has been checked
        return Selection(pl.Schema(schema), {}, passed_over, self.optional - {*reasons}, considered)


def select(
    frame: pl.LazyFrame,
    columns: Columns,
    *,
    exclude: Collection[str] = (),
    named: Collection[str] = (),
) -> Selection:
    """Resolve names, selectors and expressions. With none, take the `named` and the usual ones."""
    schema = frame.collect_schema()
    if not columns:
        return _default(schema, exclude, named)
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


def _default(schema: pl.Schema, exclude: Collection[str], named: Collection[str]) -> Selection:
    free = {name: dtype for name, dtype in schema.items() if name not in exclude or name in named}
    reasons = {
        n: "" if n in named else why_no_feature(n, schema) or _why_not(free[n]) for n in free
    }
    numbers = (name for name, dtype in free.items() if dtype.is_numeric() or dtype == pl.List)
    chosen = (
        [name for name, reason in reasons.items() if not reason]
        or [name for name, reason in reasons.items() if reason == _EMBEDDING]
        or [name for name in numbers if reasons[name] not in (_NO_NUMBER, OUR_OUTPUT)]
    )
    if not chosen:
        raise ClusterError(
            f"There is no numeric column to use. {describe(schema)} Name the columns you want. "
            "If numbers were read as text, check that the file has rows, and read it with "
            "`null_values` or `decimal_comma`, or cast them."
        )
    reasons |= dict.fromkeys(chosen, "")
    passed_over = {name: free[name] for name in free if reasons[name] in (_TEXT, _EMBEDDING)}
    optional = frozenset(name for name in chosen if name not in named and free[name].is_numeric())
    return Selection(
        pl.Schema({name: free[name] for name in chosen}), {}, passed_over, optional, reasons
    )


def _why_not(dtype: pl.DataType) -> str:
    """Why the default selection does not take a column of this type as a number."""
    if isinstance(dtype, pl.Array | pl.List) and dtype.inner.is_numeric():
        return _EMBEDDING if dtype == pl.Array or dtype.inner.is_float() else "a list"
    return "" if dtype.is_numeric() else _TEXT if dtype == pl.String else _NO_NUMBER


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
