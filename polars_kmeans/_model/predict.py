"""Labelling new rows by fitted centres."""

from itertools import accumulate

import numpy as np
import polars as pl

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.groups import Layout
from polars_kmeans._data.memory import cut
from polars_kmeans._data.tiles import Columns
from polars_kmeans._features.encode import Numbers
from polars_kmeans._features.select import Missing
from polars_kmeans._methods.predict import label_columns
from polars_kmeans._model.fitted import Fitted
from polars_kmeans._model.labels import LabelColumns, Outputs
from polars_kmeans._model.watch import OnFault, looked_at

DIRECT_FROM = 200_000  # values; for fewer, it is not worth compiling another kernel
_BLOCKS_AT_ONCE = 8  # without a block to hold, larger slices cost no memory and fewer calls


def predict(
    fitted: Fitted,
    outputs: Outputs,
    frame: pl.DataFrame,
    missing: Missing | None = None,
    report: OnFault | None = None,
) -> list[pl.Series]:
    """The label columns for a frame that holds the features by position. Faults are reported."""
    encoding, columns = fitted.recipe.encoding, LabelColumns(fitted, frame.height, outputs)
    direct = len(outputs.schema) == 1 and _is_plain(fitted, frame)
    slices, seen = cut(frame, encoding, _BLOCKS_AT_ONCE if direct else 1), looked_at(len(frame))
    parts = zip([0, *accumulate(map(len, slices))], map(encoding.numbers, slices), strict=False)

    def label(part: tuple[int, Numbers]) -> Array:
        (_directly if direct else _by_block)(columns, missing, *part)
        start, rows = part
        own = seen[seen.searchsorted(start) : seen.searchsorted(start + rows.n_rows)] - start
        return fitted.training.baseline.census.values(rows, own) if report else own

    values, series = [*pool.feed(label, parts)], columns.series()
    if report:
        fitted.training.look(np.concatenate(values), lambda: places_of(series[0][seen]), report)
    return series


def places_of(labels: pl.Series) -> Array:
    """The numbers of the rows' clusters, where they have one."""
    return labels.drop_nulls().to_physical().to_numpy()


def predict_groups(
    fitted: Fitted, outputs: Outputs, frame: pl.DataFrame, counts: Array, missing: Missing | None
) -> list[pl.Series]:
    """The same for consecutive groups of rows, each with its own table of the fit."""
    layout = Layout(counts)
    block = fitted.recipe.block(
        fitted.recipe.encoding.numbers(frame), missing, layout, outputs.flags
    )
    columns = LabelColumns(fitted, block.n_rows, outputs)
    columns.fill(0, block, fitted.label(block))
    return columns.series(layout.slots)


def _is_plain(fitted: Fitted, frame: pl.DataFrame) -> bool:
    """Whether each column is one number, which is rescaled and no more."""
    recipe, large = fitted.recipe, frame.height * frame.width >= DIRECT_FROM
    single = large and all(f.width == 1 and not f.levels for f in recipe.encoding.features)
    return (
        single
        and len(recipe.steps) == 1
        and not fitted.prices.any()
        and bool(fitted.screened.screen)
    )


def _by_block(columns: LabelColumns, missing: Missing | None, start: int, rows: Numbers) -> None:
    block = columns.fitted.recipe.block(rows, missing, fence=columns.outputs.flags)
    columns.fill(start, block, columns.fitted.label(block))


def _directly(columns: LabelColumns, missing: Missing | None, start: int, rows: Numbers) -> None:
    fitted, recipe = columns.fitted, columns.fitted.recipe
    single = dict(enumerate(column for matrix in rows.matrices for column in matrix.T))
    holes, extremes = label_columns(
        Columns(single, rows.n_rows, len(single), recipe.encoding.precision),
        recipe.rescale.shift,
        recipe.rescale.spread,
        fitted.screened,
        fitted.precedence[0],
        columns.labels[start : start + rows.n_rows],
    )
    recipe.encoding.check_finite(*extremes)
    recipe.check_range(extremes)
    if len(holes):
        mended = LabelColumns(fitted, len(holes), columns.outputs)
        _by_block(mended, missing, 0, rows.take(holes))
        columns.labels[start + holes] = mended.labels
        columns.missing.append(start + holes[np.concatenate(mended.missing)])
