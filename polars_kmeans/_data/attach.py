"""Add computed columns to a frame, at once or as a step of its query."""

from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

import numpy as np
import polars as pl

from polars_kmeans._data.columns import Column, literal, numbered, read
from polars_kmeans._data.groups import Groups
from polars_kmeans.errors import ClusterError

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
Compute = Callable[[pl.DataFrame], list[pl.Series]]

_RESULT = "\0polars_kmeans"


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
        is_new = outputs.keys().isdisjoint(frame.collect_schema())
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
    for clash in sorted({*outputs} & {*protected}):
        raise ClusterError(
            f"The output {clash!r} would replace a column that is a feature, weight or key. "
            "Pass another `name`, or leave that column out."
        )


def without_nulls(frame: Frame, name: str) -> Frame:
    """The rows in which a column has a value."""
    return frame.filter(literal(name).is_not_null())
