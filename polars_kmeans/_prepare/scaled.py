"""The verb `scale`, for frames and for expressions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl

from polars_kmeans._data.frames import (
    By,
    Frame,
    attach,
    describe,
    key_names,
    over_groups,
    with_nulls,
    without_nulls,
)
from polars_kmeans._data.groups import Groups
from polars_kmeans._features.encode import has_missing
from polars_kmeans._features.feature import Feature
from polars_kmeans._features.select import Columns, Inputs, Missing
from polars_kmeans._features.text import check_text
from polars_kmeans._prepare.plan import Scaling
from polars_kmeans._prepare.scaled_columns import scale_columns, scaled_dtype
from polars_kmeans._prepare.scaled_floats import scale_floats
from polars_kmeans._prepare.survey import check_usable, counts_rows
from polars_kmeans.errors import ClusterError, check_choice

_COMPLETE = "\0complete"
_GLANCE = 16  # rows


def with_scaled(frame: Frame, columns: Columns, method: Scaling, by: By, missing: Missing) -> Frame:
    """The verb `scale`."""
    check_choice("method", method, get_args(Scaling))
    check_choice("missing", missing, get_args(Missing))
    keys: list[str] = key_names(frame.collect_schema(), by)
    inputs: Inputs = Inputs.select(frame.lazy(), columns, missing=missing, keys=keys)
    schema = inputs.selection.schema
    outputs = {f.name: scaled_dtype(schema[f.name]) for f in inputs.features if not f.is_indicator}
    if not outputs:
        raise ClusterError(
            f"There is nothing to scale, as Booleans and text stay as they are. {describe(schema)} "
            "If numbers were read as text, read the file with `null_values` or "
            "`decimal_comma`, or cast them."
        )
    for key in outputs.keys() & keys:
        raise ClusterError(
            f"Scaling would replace {key!r}, which `by` names. Leave that column out."
        )
    if missing == "drop":
        outputs[_COMPLETE] = pl.Boolean()

    def compute(values: pl.DataFrame) -> list[pl.Series]:
        values, groups = Groups.split(values, len(keys)) if keys else (values, None)
        return _scale(inputs.checked(values), inputs, method, groups if values.height else None)

    scaled = attach(frame, [*inputs.columns, *keys], compute, outputs)
    return without_nulls(scaled, _COMPLETE).drop(_COMPLETE) if missing == "drop" else scaled


def scaled_expr(values: pl.Expr, method: Scaling) -> pl.Expr:
    """The expression `scale`."""
    check_choice("method", method, get_args(Scaling))

    def scale(column: pl.Series, groups: Groups | None) -> pl.Series:
        (quick,) = scale_floats([column], method, groups.counts if groups else None)
        if quick is not None:
            return quick
        feature = Feature.of(column.name, column.dtype)
        if feature.kind not in ("number", "array"):
            raise ClusterError(f"Column {column.name!r} is {column.dtype}. Use `df.cluster.scale`.")
        if column.is_empty():
            return column
        return next(scale_columns([feature], [column.alias("0")], method, groups)).columns[0]

    # These make any number a float, and leave Float32 as it is.
    return over_groups(values / 1 * pl.lit(1, pl.Float32), scale, pl.self_dtype())


def _scale(
    values: pl.DataFrame, inputs: Inputs, method: Scaling, groups: Groups | None
) -> list[pl.Series]:
    """The scaled columns. With `missing="drop"`, then a column that is null in rows to drop."""
    lists = [
        f if f.is_indicator else _sized(f, s) for f, s in zip(inputs.features, values, strict=True)
    ]
    inputs = replace(inputs, features=tuple(lists))
    _check(values, inputs)
    pairs = zip(inputs.features, values.get_columns(), strict=True)
    features, columns = zip(*(pair for pair in pairs if not pair[0].is_indicator), strict=True)
    flags = [_complete(values, inputs)] if inputs.missing == "drop" else []
    if not flags and (quick := _as_floats(columns, method, groups)):
        return quick
    # As a weight, the flag keeps rows that will be dropped out of the statistics.
    weights = [flag.fill_null(False) for flag in flags]
    scaled = [*scale_columns(features, columns, method, groups, weights)]
    for some in scaled:
        check_usable(some.summary, some.encoding)
    # A row number keeps its values, by which a later fit knows to leave it out.
    counting = {
        some.encoding.owners[j].name
        for some in scaled
        for j in np.flatnonzero(counts_rows(some.summary))
    }
    kept = counting & inputs.selection.optional if len(counting) < len(features) else set()
    results = zip(
        features, columns, (column for some in scaled for column in some.columns), strict=True
    )
    return [*(old.cast(new.dtype) if f.name in kept else new for f, old, new in results), *flags]


def _as_floats(
    columns: Sequence[pl.Series], method: Scaling, groups: Groups | None
) -> list[pl.Series]:
    """All columns scaled the quick way, or none. Whole numbers might be row numbers."""
    if not all(map(_has_fractions, columns)):
        return []
    ordered = pl.DataFrame(columns)[groups.rows].get_columns() if groups else columns
    found = scale_floats(ordered, method, groups.counts if groups else None)
    scaled = [groups.in_place([each]) if groups else each for each in found if each is not None]
    return scaled if len(scaled) == len(columns) else []


def _has_fractions(column: pl.Series) -> bool:
    return column.dtype.is_float() and any((x or 0) % 1 > 0 for x in column.head(_GLANCE).to_list())


def _sized(feature: Feature, values: pl.Series) -> Feature:
    return feature if feature.width else feature.settled(feature.kinds_in(values) or frozenset([1]))


def _check(values: pl.DataFrame, inputs: Inputs) -> None:
    for feature, series in zip(inputs.features, values, strict=True):
        if inputs.missing == "raise" and feature.is_missing(series).any():
            raise has_missing(feature.name)
        if series.dtype == pl.String:
            check_text(series, feature.name, named=True)


def _complete(values: pl.DataFrame, inputs: Inputs) -> pl.Series:
    complete = ~np.any([*map(Feature.is_missing, inputs.features, values)], axis=0)
    return with_nulls(complete, np.flatnonzero(~complete)).alias("complete")
