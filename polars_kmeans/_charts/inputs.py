"""What each chart reads from a frame, where that is more than columns and labels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import polars as pl

from polars_kmeans._charts.cloud import Cloud
from polars_kmeans._data.columns import By, describe, key_names
from polars_kmeans._evaluate.labelled import Group, collect_groups, label_column, read_groups
from polars_kmeans._evaluate.silhouette import with_silhouette
from polars_kmeans._evaluate.variables import is_categorical
from polars_kmeans._model.model import check_model, with_predictions
from polars_kmeans._prepare.select import Columns, select
from polars_kmeans.errors import ClusterError

if TYPE_CHECKING:
    from polars_kmeans._model.model import KMeansModel

_TRACED_ROWS = 1_500


def placed(
    frame: pl.LazyFrame, columns: Columns, label: str | None, by: By, model: KMeansModel | None
) -> list[Group]:
    """The rows of a scatter. A model supplies the columns and the labels that are not given."""
    if model is None:
        return read_groups(frame, columns, label, by)
    check_model(model)
    if label == "cluster" and label not in frame.collect_schema():
        frame = with_predictions(frame, model, "cluster", False)
    selection = select(frame, columns) if columns else model._recipe.inputs(frame).selection
    # A computed feature may have the name of its source, and the centres are those of the result.
    shown = {name: model._recipe.computed.get(name, own) for name, own in selection.columns.items()}
    return collect_groups(frame, shown, label, by)


def categorical(frame: pl.LazyFrame, columns: Columns, label: str, by: By) -> list[Group]:
    """The rows of a bar chart, by default in every categorical column."""
    if columns:
        return read_groups(frame, columns, label, by)
    schema = frame.collect_schema()
    taken = [label, *key_names(schema, by)]
    names = [name for name in schema if is_categorical(schema[name]) and name not in taken]
    if not names:
        raise ClusterError(
            "There is no categorical column to draw. Name a column of whole numbers, or show "
            f"numeric columns with `plot.box`. {describe(schema)}"
        )
    return collect_groups(frame, {name: name for name in names}, label, by)


def scored(
    frame: pl.LazyFrame, columns: Columns, label: str, by: By, **options: Any
) -> list[Group]:
    """The rows' silhouette widths: those in the frame, unless there is a space to measure in."""
    schema = frame.collect_schema()
    label_column(schema, label)
    if columns or options["model"] is not None:
        frame = with_silhouette(frame, columns, label=label, by=by, **options)
    elif "silhouette" not in schema:
        raise ClusterError(
            "The frame has no 'silhouette' column to draw. Name the columns that were clustered "
            "on, or pass the `model`."
        )
    return collect_groups(frame, {"silhouette": "silhouette"}, label, by)


def traceable(frame: pl.LazyFrame, columns: Columns) -> tuple[pl.DataFrame, str | None]:
    """Few enough complete rows of two columns to draw at every step, and a note if sampled."""
    (group,) = read_groups(frame, columns, None, None)
    if len(group.columns) != 2 or any(values.dtype.is_nested() for values in group.columns):
        found = ", ".join(f"{values.name!r} ({values.dtype})" for values in group.columns)
        raise ClusterError(f"`plot.steps` got {found}. Name two numeric columns, x and y.")
    cloud = Cloud.of(group, 2, None)
    sampled = cloud.rows.take(cloud.sample(_TRACED_ROWS))
    rows = pl.DataFrame([*map(_on_the_wall_clock, sampled.columns)])
    total = len(cloud.rows.labels.codes)
    note = f"Run on a sample of {len(rows):,} of {total:,} rows."
    return rows, note if len(rows) < total else None


def _on_the_wall_clock(values: pl.Series) -> pl.Series:
    """Charts show local times, so the centres must be found in them too."""
    if values.dtype != pl.Datetime:
        return values
    return values.alias("").dt.replace_time_zone(None).alias(values.name)
