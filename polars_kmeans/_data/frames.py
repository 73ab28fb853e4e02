"""Reading a frame's columns, whatever they are called, and adding computed ones."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TypeVar, cast

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.groups import Groups
from polars_kmeans.errors import ClusterError

Column = str | pl.Expr  # exactly the column of this name, or an expression for one
By = str | Sequence[str] | None
Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
Compute = Callable[[pl.DataFrame], list[pl.Series]]

_RESULT = "\0polars_kmeans"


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
    shown = ", ".join(f"{name[:200]!r} ({schema[name]})" for name in names[:30]) or "none"
    if len(names) > 30:
        shown += ", ..."
    return f"{misreading(names)}The columns are: {shown}."


def misreading(names: list[str]) -> str:
    """A hint, to go before another sentence, if these column names suggest a misread file."""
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
    if len({*names}) == len(columns):  # which spares the cost of a query
        values = frame[:, names]
        values.columns = [*map(str, range(len(names)))]
        return values
    values = frame.select(numbered(columns))
    if values.height != frame.height:
        raise ClusterError(
            f"The features have {values.height} rows, but the frame has {frame.height}. "
            "Use expressions that give one value for each row."
        )
    return values


def key_names(schema: pl.Schema, by: By) -> list[str]:
    """The columns that `by` names, each once."""
    if by is None:
        return []
    names = [*by] if isinstance(by, list | tuple) else [by]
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


def attach(
    frame: Frame,
    inputs: list[Column],
    compute: Compute,
    outputs: Mapping[str, pl.DataType],
    *,
    row_by_row: bool = False,
) -> Frame:
    """Give `compute` the inputs, and add its columns. Only work done `row_by_row` can stream."""
    if isinstance(frame, pl.DataFrame):
        added: list[pl.Series] = [*map(pl.Series.alias, compute(read(frame, inputs)), outputs)]
        is_new = outputs.keys().isdisjoint(frame.columns)
        return frame.hstack(added) if is_new else frame.with_columns(added)
    rows = pl.struct(numbered(inputs))
    if len(outputs) == 1:
        ((name, dtype),) = outputs.items()
        only = rows.map_batches(
            lambda rows: compute(rows.struct.unnest())[0], dtype, is_elementwise=row_by_row
        )
        return frame.with_columns(only.alias(name))
    fields: dict[str, pl.DataType] = {
        f"{_RESULT}{position}": dtype for position, dtype in enumerate(outputs.values())
    }

    def as_struct(rows: pl.Series) -> pl.Series:
        columns: list[pl.Series] = compute(rows.struct.unnest())
        return pl.DataFrame([*map(pl.Series.alias, columns, fields)]).to_struct()

    # An expression that unnests would compute once for each field.
    result = rows.map_batches(as_struct, pl.Struct(fields), is_elementwise=row_by_row)
    unnested = frame.with_columns(result.alias(_RESULT)).unnest(_RESULT)
    renamed = unnested.with_columns(map(pl.Expr.alias, map(pl.col, fields), outputs))
    return renamed.drop(*fields)


def over_groups(
    values: pl.Expr,
    compute: Callable[[pl.Series, Groups | None], pl.Series],
    list_type: pl.DataType | pl.DataTypeExpr,
) -> pl.Expr:
    """An expression that under `.over()` gives `compute` all groups in one call, as lists."""

    def on_lists(lists: pl.Series) -> pl.Series:
        if len(lists) == 1:
            return pl.Series([compute(lists[0].alias(lists.name), None)])
        import pyarrow

        counts = lists.list.len().to_numpy().astype(np.intp)
        found = compute(lists.explode(empty_as_null=False), Groups.consecutive(counts))
        offsets = pl.Series(np.append(0, np.cumsum(counts))).to_arrow()
        return pl.Series(pyarrow.LargeListArray.from_arrays(offsets, found.to_arrow()))

    lists = values.implode().map_batches(on_lists, list_type, is_elementwise=True)
    return lists.explode(empty_as_null=False)


def check_outputs(name: str, outputs: Collection[str], protected: Collection[str]) -> None:
    """Refuse to overwrite a column that the result depends on."""
    if not isinstance(name, str):
        raise ClusterError(f"`name` is {name!r}. Use a string.")
    if clashes := {*outputs} & {*protected}:
        raise ClusterError(
            f"The output {min(clashes)!r} would replace a column that is a feature, weight or key. "
            "Pass another `name`, or leave that column out."
        )


def without_nulls(frame: Frame, name: str) -> Frame:
    """The rows in which a column has a value."""
    return frame.filter(literal(name).is_not_null())


def with_nulls(values: Array | pl.Series, missing: Array) -> pl.Series:
    """A column that is null in the rows with these numbers, given in rising order."""
    series = values if isinstance(values, pl.Series) else pl.Series(values)
    if len(missing) and series.dtype == pl.Array:  # Polars scatters into no Array
        return series.gather(with_nulls(np.arange(len(values)), missing))
    return series.scatter(missing, None) if len(missing) else series


def with_nulls_of(original: pl.Series, values: pl.Series) -> pl.Series:
    """Values that are null where the original column is."""
    if not original.has_nulls():
        return values
    return values.zip_with(original.is_not_null(), pl.Series([None], dtype=values.dtype))
