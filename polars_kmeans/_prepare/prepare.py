"""A table to fit, wherever it lives, and what is learned from it before the fit."""

from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from polars_kmeans._data.passes import Rows, Source, Through
from polars_kmeans._prepare import advice
from polars_kmeans._prepare.encode import Encoding, all_missing
from polars_kmeans._prepare.inputs import Inputs
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.scale import Metric, Scale, Scaling
from polars_kmeans._prepare.summary import Summary, merge_summaries, summarize
from polars_kmeans.errors import ClusterError


class Table(Protocol):
    @property
    def inputs(self) -> Inputs: ...

    @property
    def streaming(self) -> bool:
        """Whether each pass reads the rows anew."""

    def frames(self) -> Source[pl.DataFrame]:
        """The columns as they are."""

    def blocks(self, encoding: Encoding) -> Rows:
        """The columns as unscaled numbers."""


class Prepared(NamedTuple):
    """A table in the fitted space."""

    rows: Rows
    recipe: Recipe
    summary: Summary
    streaming: bool


def prepare(table: Table, scale: Scale, metric: Metric, earlier: Recipe | None = None) -> Prepared:
    """Learn a recipe from the table, or reuse an earlier one, and apply it to the rows."""
    encoding = earlier.encoding if earlier else Encoding.learn(table.inputs, table.frames)
    raw = table.blocks(encoding)
    summary = raw.fold(partial(summarize, "none" if earlier else scale), merge_summaries)
    check_usable(summary, encoding)
    extremes = np.concatenate([summary.moments.low, summary.moments.high])
    if earlier:
        advice.about_range(encoding, earlier.extremes, extremes, summary.n_rows)
        recipe = Recipe(encoding, earlier.scaling, earlier.scale, extremes, earlier.computed)
    else:
        scaling = learn_scaling(raw, summary, encoding, table.inputs, scale, metric)
        recipe = Recipe(
            encoding, scaling, scale or "none", extremes, table.inputs.selection.computed
        )
    return Prepared(Through(raw, recipe.apply), recipe, summary, table.streaming)


def learn_scaling(
    raw: Rows, summary: Summary, encoding: Encoding, inputs: Inputs, scale: Scale, metric: Metric
) -> Scaling:
    """Learn the scaling, and warn of features that look like a mistake."""
    scaling = Scaling.learn(raw, summary, encoding, scale, metric)
    advice.about_row_numbers(inputs.selection, summary)
    if scale is None:
        advice.about_spreads(encoding, summary)
    return scaling


def check_usable(summary: Summary, encoding: Encoding) -> None:
    """Refuse a table that has no row to fit, and say why."""
    if summary.n_rows == 0:
        raise ClusterError("The frame has no rows. Check the filters and joins that made it.")
    for j in np.flatnonzero(~summary.seen):
        raise all_missing(encoding.owners[j].name)
    if not np.isfinite(summary.moments.low).any():
        raise ClusterError(
            "Every weight is 0. Give some rows a positive weight."
            if summary.n_weightless
            else "No row is complete: each has a null or NaN in some feature or in its weight. "
            "Fill the gaps, or leave out the columns that have most of them."
        )
