"""Finding and reading a frame's columns, whatever they are called."""

from collections.abc import Collection, Iterable, Sequence
from typing import cast

import polars as pl

from polars_kmeans.errors import ClusterError

Column = str | pl.Expr  # exactly the column of this name, or an expression for one
By = str | Sequence[str] | None


def literal(column: Column) -> pl.Expr:
    """A column as an expression, even if Polars would take its name for a pattern."""
    if isinstance(column, pl.Expr):
        return column
    return pl.col(f"^{pl.escape_regex(column)}$" if is_pattern(column) else column)


def existing(schema: pl.Schema, name: str, argument: str = "columns") -> str:
    """The name that an argument gives, or an error that lists the columns there are."""
    check_name(argument, name)
    if name not in schema:
        raise ClusterError(
            f"`{argument}` names {name!r}, which is not a column. {describe(schema)}"
        )
    return name


def check_name(argument: str, name: object) -> None:
    """Refuse an expression, or anything else, where only a name will do."""
    if not isinstance(name, str):
        raise ClusterError(
            f"`{argument}` takes a column's name, not {name}. "
            "Add the column with `with_columns` first."
        )


def describe(schema: pl.Schema) -> str:
    """List a frame's columns for an error, with a hint if they look like a misread file."""
    names = schema.names()
    shown = ", ".join(f"{name[:200]!r} ({schema[name]})" for name in names[:30])
    return f"{_misreading(names)}The columns are: {shown or 'none'}{', ...' * (len(names) > 30)}."


def _misreading(names: list[str]) -> str:
    if any("\r" in name for name in names):
        return "If the file's lines end in a carriage return, pass `eol_char='\\r'`. "
    for separator in ";\t|,":
        if len(names) == 1 and separator in names[0]:
            return f"If the file was read as one column, pass `separator={separator!r}`. "
    if any(name.startswith("_duplicated_") for name in names):
        return "If the file has lines above its header, pass `skip_rows`. "
    if any(name != name.strip() for name in names):
        return "If the file has spaces after its commas, strip the names and values, and cast. "
    return ""


def is_pattern(name: str) -> bool:
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def numbered(columns: Iterable[Column]) -> list[pl.Expr]:
    """Name columns by position, so that no name of the user's can clash or pass for a pattern."""
    return [literal(column).alias(str(position)) for position, column in enumerate(columns)]


def read(frame: pl.DataFrame | pl.LazyFrame, columns: Sequence[Column]) -> pl.DataFrame:
    """The columns in memory, `numbered`, with a row for each of the frame's."""
    if isinstance(frame, pl.LazyFrame):
        return frame.select(numbered(columns)).collect()
    names = [column for column in columns if isinstance(column, str)]
    if len(names) == len(columns):  # which spares the cost of a query
        return pl.DataFrame([frame.get_column(name).alias(str(i)) for i, name in enumerate(names)])
    values = frame.select(numbered(columns))
    if values.height != frame.height:
        raise ClusterError(
            f"The features have {values.height} rows, but the frame has {frame.height}. "
            "Use expressions that give one value for each row."
        )
    return values


def key_names(schema: pl.Schema, by: By) -> list[str]:
    """The columns that `by` names, each once."""
    names = [] if by is None else [*by] if isinstance(by, list | tuple) else [by]
    return [*dict.fromkeys(existing(schema, name, "by") for name in cast(list[str], names))]


def unclaimed(name: str, taken: Collection[str]) -> str:
    """A user's column name, with underscores added if our own columns have taken it."""
    return unclaimed(name + "_", taken) if name in taken else name


def side_by_side(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """A frame in which, of columns with one name, the last keeps its spelling."""
    taken: dict[str, None] = {}
    for series in reversed(columns):
        taken[unclaimed(series.name, taken)] = None
    return pl.DataFrame([*map(pl.Series.alias, columns, reversed(taken))])
