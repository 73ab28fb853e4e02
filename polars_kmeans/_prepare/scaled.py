"""The verb `scale`, for frames and for expressions.

The columns become numbers as they do for a fit, and a Polars expression then scales them.
"""

from collections.abc import Sequence
from functools import partial
from typing import cast, get_args

import numpy as np
import polars as pl

from polars_kmeans._data import frames
from polars_kmeans._data.blocks import Array, columns_of
from polars_kmeans._data.frames import By, Frame
from polars_kmeans._data.groups import Groups, Layout
from polars_kmeans._data.passes import InMemory
from polars_kmeans._features.encode import Encoding, Numbers, has_missing
from polars_kmeans._features.feature import Feature, all_missing
from polars_kmeans._features.select import Columns, Inputs, Missing, select
from polars_kmeans._features.settle import not_to_scale
from polars_kmeans._prepare.plan import Plan, Scaling
from polars_kmeans._prepare.recipe import clean, learn_transforms
from polars_kmeans._prepare.steps.log import PLAIN_KNEE, SAFE_KNEE
from polars_kmeans._prepare.training import TrainingData
from polars_kmeans.errors import ClusterError, NoRowsError, check_choice

_COMPLETE = "\0complete"
_NUMBERS = pl.col(r"^number \d+$")


def with_scaled(frame: Frame, columns: Columns, method: Scaling, by: By, missing: Missing) -> Frame:
    """The verb `scale`."""
    check_choice("method", method, get_args(Scaling))
    check_choice("missing", missing, get_args(Missing))
    keys: list[str] = frames.key_names(frame.collect_schema(), by)
    selection = select(frame.lazy(), columns, exclude=keys, text=True)
    inputs: Inputs = Inputs(selection, selection.features, missing=missing)
    schema = selection.schema
    outputs = {f.name: _scaled_dtype(schema[f.name]) for f in inputs.features if not f.is_indicator}
    if not outputs:
        raise ClusterError(
            "There is nothing to scale, as Booleans and text stay as they are. "
            f"{frames.describe(schema)} If numbers were read as text, read the file with "
            "`null_values` or `decimal_comma`, or cast them."
        )
    if replaced := [key for key in keys if key in outputs]:
        raise ClusterError(
            f"Scaling would replace {replaced[0]!r}, which `by` names. Leave that column out."
        )
    if missing == "drop":
        outputs[_COMPLETE] = pl.Boolean()
    compute = partial(_scale_table, inputs, method)
    scaled = frames.attach(frame, [*inputs.columns, *keys], compute, outputs)
    return frames.without_nulls(scaled, _COMPLETE).drop(_COMPLETE) if missing == "drop" else scaled


def scaled_expr(values: pl.Expr, method: Scaling) -> pl.Expr:
    """The expression `scale`."""
    check_choice("method", method, get_args(Scaling))

    def scale(column: pl.Series, groups: Groups | None) -> pl.Series:
        feature = Feature.of(column.name, column.dtype)
        if feature.kind not in ("number", "array"):
            raise ClusterError(f"Column {column.name!r} is {column.dtype}. Use `df.cluster.scale`.")
        if column.is_empty():
            return column
        keys = []
        if groups:
            numbers = np.arange(len(groups.counts), dtype=np.uint32).repeat(groups.counts)
            keys = [pl.Series("group", numbers).set_sorted()]
        return _scale_columns([feature.with_size_of(column)], [column], keys, method)[0]

    # These make any number a float, and leave Float32 as it is.
    return frames.over_groups(values / 1 * pl.lit(1, pl.Float32), scale, pl.self_dtype())


def _scale_table(inputs: Inputs, method: Scaling, table: pl.DataFrame) -> list[pl.Series]:
    """Scale a table of the inputs and then the keys.

    With `missing="drop"`, one more column follows, which is null in the rows to drop.
    """
    keys = table.get_columns()[len(inputs.columns) :]
    values = inputs.features_of(table)
    identifiers = not_to_scale(inputs, InMemory([values]))
    selected = {
        feature.with_size_of(column): column
        for feature, column in zip(inputs.features, values, strict=True)
        if not (feature.is_indicator and feature.name in inputs.selection.optional)
    }
    _check_usable(selected, inputs.missing)
    features = [feature for feature in selected if not feature.is_indicator]
    columns = [selected[feature] for feature in features]
    flags = []
    if inputs.missing == "drop":
        complete = _complete_rows(selected)
        kept, kept_keys = ([each.filter(complete) for each in part] for part in (columns, keys))
        places = pl.select(pl.when(complete).then(complete.cum_sum() - 1)).to_series()
        scaled = [each.gather(places) for each in _scale_columns(features, kept, kept_keys, method)]
        flags = [places.cast(pl.Boolean)]
    else:
        scaled = _scale_columns(features, columns, keys, method)
    # An identifier keeps its values, by which a later fit knows to leave it out.
    for j, feature in enumerate(features):
        if feature.name in identifiers and len(identifiers) < len(features):
            scaled[j] = columns[j].cast(scaled[j].dtype)
    return scaled + flags


def _scale_columns(
    features: Sequence[Feature],
    columns: Sequence[pl.Series],
    keys: list[pl.Series],
    method: Scaling,
) -> list[pl.Series]:
    """Each column over its own values, within the groups of the keys."""
    encoding = Encoding(tuple(features), "float64")
    matrices = [*map(partial(Feature.encode, precision=pl.Float64), features, columns)]
    lines = (line for matrix in matrices for line in matrix.T)
    numbers = [pl.Series(f"number {j}", line, nan_to_null=True) for j, line in enumerate(lines)]
    table, names = pl.DataFrame([*numbers, *keys]), [key.name for key in keys]
    rebased = encoding.rebased((each.dtype for each in columns), _extremes(table, names, encoding))
    if rebased != encoding:
        return _scale_columns(rebased.features, columns, keys, method)
    if method == "auto":
        groups = Groups.split(pl.DataFrame(keys), len(keys))[1] if keys else None
        scaled = [*map(pl.Series, _scaled_automatically(encoding, Numbers(matrices, None), groups))]
    else:
        scaled = _by_formula(table, names, method).get_columns()
    return [
        _like(column, scaled[own]) for column, own in zip(columns, encoding.slices, strict=True)
    ]


def _extremes(table: pl.DataFrame, keys: list[str], encoding: Encoding) -> Array:
    """Each number's least and greatest value, if all are such that their squares can be summed."""
    ends = pl.struct(_NUMBERS.min()).alias("low"), pl.struct(_NUMBERS.max()).alias("high")
    by_group = table.group_by(keys).agg(ends) if keys else table.select(ends)
    low, high = (by_group[end].struct.unnest().to_numpy() for end in ("low", "high"))
    extremes = np.array([np.fmin.reduce(low), np.fmax.reduce(high)])
    encoding.check_finite(*extremes)
    encoding.check_extents(high - low)
    return extremes


def _by_formula(table: pl.DataFrame, keys: list[str], method: Scaling) -> pl.DataFrame:
    """The numbers, scaled. A constant becomes 0, and a missing value NaN."""

    def replaced(table: pl.DataFrame, numbers: pl.Expr) -> pl.DataFrame:
        return table.with_columns(numbers.over(keys) if keys else numbers)

    x = _NUMBERS
    if method == "log":
        low = x.min()
        knee = pl.when(low > 0).then(low * PLAIN_KNEE).otherwise((x.mean() - low) * SAFE_KNEE)
        table = replaced(table, (x / _or_one(knee)).arcsinh())
    if method == "robust":
        iqr = x.quantile(0.75, "linear") - x.quantile(0.25, "linear")
        table = replaced(table, x - x.median())
        scaled = x / pl.when(iqr > 0).then(iqr).otherwise(_or_one(x.std()))
    else:
        # Without its offset, a column's mean keeps its digits, and a constant is exactly 0.
        table = replaced(table, x - x.min())
        scaled = x / _or_one(x.max()) if method == "minmax" else (x - x.mean()) / _or_one(x.std())
    return replaced(table, scaled).select(x.fill_null(np.nan))


def _or_one(divisor: pl.Expr) -> pl.Expr:
    return pl.when(divisor > 0).then(divisor).otherwise(1.0)


def _scaled_automatically(encoding: Encoding, numbers: Numbers, groups: Groups | None) -> Array:
    """The numbers as a fit would scale them, a line for each column."""
    plan = Plan(encoding, "auto", finds_outliers=True, wraps=False)
    groups = groups or Groups.consecutive(np.array([numbers.n_rows]))
    lines = np.empty((encoding.width, numbers.n_rows))
    for some, positions in groups.batches(encoding.width):
        layout = Layout(groups.counts[some])
        block = layout.block(numbers.take(positions), partial(encoding.block, missing=None))
        cleaned = clean(TrainingData.of(plan, InMemory([block])), missing=None)
        for step in learn_transforms(cleaned.data):
            step.apply(block)
        lines[:, positions] = columns_of(block.tiles, block.n_rows)[:, layout.slots]
    return lines


def _like(original: pl.Series, numbers: list[pl.Series]) -> pl.Series:
    """A column's scaled numbers in its own shape and precision, with its nulls."""
    scaled = pl.Series(np.column_stack(numbers)) if original.dtype.is_nested() else numbers[0]
    return frames.with_nulls_of(original, scaled.cast(_scaled_dtype(original.dtype)))


def _scaled_dtype(dtype: pl.DataType) -> pl.DataType:
    """Float32 stays, and all else becomes Float64."""
    if isinstance(dtype, pl.Array):
        return pl.Array(_scaled_dtype(cast(pl.DataType, dtype.inner)), dtype.size)
    if isinstance(dtype, pl.List):
        return pl.List(_scaled_dtype(cast(pl.DataType, dtype.inner)))
    return pl.Float32() if dtype == pl.Float32 else pl.Float64()


def _check_usable(selected: dict[Feature, pl.Series], missing: Missing) -> None:
    for feature, column in selected.items():
        if column.is_empty():
            raise NoRowsError("The frame has no rows. Check the filters and joins that made it.")
        if missing == "raise" and feature.is_missing(column).any():
            raise has_missing(feature.name)
        if not feature.is_indicator and not _has_a_value(feature, column):
            raise all_missing(feature.name)


def _has_a_value(feature: Feature, column: pl.Series) -> bool:
    """The first row nearly always settles it, which spares reading the others."""
    parts = column.head(1), column
    return any(not np.isnan(feature.encode(part, pl.Float64)).all() for part in parts)


def _complete_rows(selected: dict[Feature, pl.Series]) -> pl.Series:
    complete = ~np.any([feature.is_missing(column) for feature, column in selected.items()], axis=0)
    if not complete.any():
        raise NoRowsError(
            "No row is complete: each has nulls or NaN. Fill them, or leave out the columns "
            "that have most of them."
        )
    return pl.Series(complete)
