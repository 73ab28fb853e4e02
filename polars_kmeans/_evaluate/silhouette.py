"""Silhouette widths for labels from any source."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_kmeans._data import progress
from polars_kmeans._data.attach import Frame, attach, check_outputs
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.columns import By, existing, key_names
from polars_kmeans._data.groups import Groups
from polars_kmeans._data.sample import by_label
from polars_kmeans._evaluate.codes import small_codes
from polars_kmeans._evaluate.labelled import read_weights
from polars_kmeans._evaluate.widths import silhouettes
from polars_kmeans._options import Options
from polars_kmeans._prepare.inputs import Inputs
from polars_kmeans._prepare.select import Columns
from polars_kmeans._prepare.space import embed
from polars_kmeans.errors import ClusterError, check_count

MOST_ROWS = 500_000  # whose pairs take about a minute


def with_silhouette(
    frame: Frame,
    columns: Columns,
    options: Options,
    label: str,
    by: By,
    weights: str | None,
    name: str,
    sample: int | None,
) -> Frame:
    """The verb `silhouette`. The options give the space."""
    if not columns and options.earlier is None:
        raise ClusterError(
            "A frame does not remember how it was clustered. Name the columns, with the `scale` "
            "and `metric` of the fit, or pass its `model`."
        )
    if sample is not None:
        check_count("sample", sample, least=2)
    existing(frame.collect_schema(), label, "label")
    options = replace(options, weights=weights)
    keys: list[str] = key_names(frame.collect_schema(), by)
    inputs: Inputs = options.inputs(frame.lazy(), columns, (*keys, label))
    check_outputs(name, [name], [*inputs.names, *keys, label])
    score = partial(_widths, inputs=inputs, options=options, sample=sample)

    def compute(values: pl.DataFrame) -> list[pl.Series]:
        with progress.shown(None):
            if not keys or not values.height:
                return [score(values)]
            values, groups = Groups.split(values, len(keys))
            return [groups.in_place(score(values[rows]) for rows in groups.each())]

    return attach(frame, [*inputs.columns, label, *keys], compute, {name: pl.Float64()})


def _widths(
    values: pl.DataFrame, inputs: Inputs, options: Options, sample: int | None
) -> pl.Series:
    *features, labels = values.get_columns()
    labels = labels.fill_nan(None) if labels.dtype.is_float() else labels
    weights = np.ones(len(labels)) if options.weights is None else read_weights(features[-1])
    labelled = labels.is_not_null().to_numpy() & (weights > 0)
    if min(sample or values.height, labelled.sum()) > MOST_ROWS:
        raise ClusterError(
            f"An exact silhouette is limited to {MOST_ROWS:,} rows, as its time grows with their "
            f"square, but there are {labelled.sum():,}. Pass `sample=10_000`."
        )
    widths = np.full(values.height, np.nan)
    if labelled.any() or not values.height:
        frame = pl.DataFrame(features)
        space = embed(
            frame if labelled.all() else frame.filter(labelled), inputs, options
        ).without_outliers()
        rows = np.flatnonzero(labelled)[space.rows]
        codes = _codes(labels.filter(labelled))[space.rows]
        chosen, copies = by_label(space.positions(), codes, int(sample or len(rows)))
        rows, spherical = rows[chosen], options.settings.cosine
        points = space.take(chosen), copies * weights[rows], codes[None, chosen]
        widths[rows] = silhouettes(*points, spherical)[0]
    return pl.Series(widths, nan_to_null=True)


def _codes(labels: pl.Series) -> Array:
    """Labels of any type as small whole numbers."""
    codes = small_codes(labels)
    return (labels.rank("dense") - 1).cast(pl.Int32).to_numpy() if codes is None else codes
