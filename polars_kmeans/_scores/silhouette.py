"""Rousseeuw's silhouette widths for labels from any source: exact, in memory linear in the rows."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, cast

import numpy as np
import polars as pl

from polars_kmeans._data import progress
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.frames import attach, check_outputs, existing
from polars_kmeans._data.groups import Groups
from polars_kmeans._data.sampling import by_label
from polars_kmeans._features.select import Columns, Inputs
from polars_kmeans._model.model import GroupedModel, KMeansModel
from polars_kmeans._options import Options
from polars_kmeans._scores.distances import for_each_slab
from polars_kmeans._space import embed
from polars_kmeans._view.labelled import Labelled, read_weights, small_codes
from polars_kmeans.errors import ClusterError, check_count

MOST_ROWS = 500_000  # whose pairs take about a minute
_SUMS_AT_ONCE = 2**19  # a few megabytes


def silhouettes(values: Array, weights: Array, labelings: Array, spherical: bool) -> Array:
    """Each row's width under each labelling, from one pass over the distances.

    Weights count rows, and labels are whole numbers. With a single cluster the width is NaN.
    """
    order = np.lexsort(labelings[::-1])
    values, weights, labelings = values[order], weights[order], labelings[:, order]
    # A cell is a run of rows that share their cluster under every labelling.
    changes = np.flatnonzero((labelings[:, 1:] != labelings[:, :-1]).any(axis=0)) + 1
    edges = np.concatenate([[0], changes, [len(order)]])
    clusterings = [_Labelling(labels, weights, edges) for labels in labelings]
    widths = np.empty(labelings.shape)

    def score(rows: slice, sums: Array) -> None:
        for clustering, own_widths in zip(clusterings, widths, strict=True):
            own_widths[order[rows]] = clustering.widths(rows, sums)

    if spherical:
        # One minus the cosine is linear in the other row, so a cell acts through its sum.
        totals = np.array([weights[a:b] @ values[a:b] for a, b in pairwise(edges)], values.dtype)
        masses = np.add.reduceat(weights, edges[:-1])[:, None]
        size = max(_SUMS_AT_ONCE // len(edges), 1)
        for rows in (slice(start, start + size) for start in range(0, len(order), size)):
            sums = masses - totals @ values[rows].T
            score(rows, np.where(sums > 8 * np.finfo(values.dtype).eps * masses, sums, 0.0))
    else:
        for_each_slab(values, weights, edges, score, "Silhouette")
    return widths


class _Labelling:
    """Turns sums of distances by cell into widths, for one labelling."""

    def __init__(self, labels: Array, weights: Array, edges: Array) -> None:
        _, self.own = np.unique(labels, return_inverse=True)
        self.sizes = np.bincount(self.own, weights)
        self.selves = weights.clip(max=1)  # a row is no neighbour of itself, but its copies are
        of_cell = self.own[edges[:-1]]
        self.cells = of_cell.argsort(kind="stable")
        self.firsts = of_cell[self.cells].searchsorted(np.arange(len(self.sizes)))

    def widths(self, rows: slice, sums: Array) -> Array:
        if len(self.sizes) == 1:
            return np.full(sums.shape[1], np.nan)
        if len(self.cells) > len(self.sizes):
            sums = np.array(
                [sums[cells].sum(axis=0) for cells in np.split(self.cells, self.firsts[1:])]
            )
        else:
            sums = sums[self.cells]
        own, each = self.own[rows], np.arange(sums.shape[1])
        others = self.sizes[own] - self.selves[rows]
        within = sums[own, each] / np.where(others > 0, others, 1)
        sums[own, each] = np.inf
        between = (sums / self.sizes[:, None]).min(axis=0)
        greater = np.maximum(within, between)
        defined = (others > 0) & (greater > 0)
        return np.where(defined, (between - within) / np.where(defined, greater, 1), 0.0)


def with_silhouette(
    labelled: Labelled,
    columns: Columns,
    space: Mapping[str, Any],
    name: str = "silhouette",
    sample: int | None = None,
) -> pl.DataFrame | pl.LazyFrame:
    """The verb `silhouette`. Rows are measured in the model's space, or by the `space` options."""
    frame, model, keys = labelled.frame, labelled.model, labelled.by
    if not columns and model is None:
        raise ClusterError(
            "A frame does not remember how it was clustered. Name the columns, with the `scale` "
            "and `metric` of the fit, or pass its `model`."
        )
    if sample is not None:
        check_count("sample", sample, least=2)
    label = existing(frame.collect_schema(), cast(str, labelled.label), "label")

    def measured_by(model: KMeansModel | None) -> tuple[Inputs, Options]:
        options = Options.of_space({**space, "weights": labelled.weights, "model": model})
        return options.inputs(frame.lazy(), columns, (*keys, label)), options

    # The models of all groups read the same columns.
    one_model = next(iter(model.values())) if isinstance(model, GroupedModel) else model
    inputs, options = measured_by(one_model)
    check_outputs(name, [name], [*inputs.names, *keys, label])

    def of_group(values: pl.DataFrame, key: pl.DataFrame) -> pl.Series:
        if not isinstance(model, GroupedModel):
            return _widths(values, inputs, options, sample)
        if (own := labelled.model_of(key)) is None:
            return pl.Series(dtype=pl.Float64).clear(values.height)
        return _widths(values, *measured_by(own), sample)

    def compute(values: pl.DataFrame) -> list[pl.Series]:
        with progress.shown(None):
            if not keys or not values.height:
                return [_widths(values, inputs, options, sample)]
            values, groups = Groups.split(values, len(keys))
            parts = (of_group(values[rows], groups.keys[i]) for i, rows in enumerate(groups.each()))
            return [groups.in_place(parts)]

    needed = [*inputs.columns, label, *keys]
    return attach(frame, needed, compute, {name: pl.Float64()})  # type: ignore[type-var]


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
        chosen, copies = by_label(space.positions(), codes, int(sample or len(rows)), weights[rows])
        points, spherical = space.take(chosen), options.settings.cosine
        widths[rows[chosen]] = silhouettes(points, copies, codes[None, chosen], spherical)[0]
    return pl.Series(widths, nan_to_null=True)


def _codes(labels: pl.Series) -> Array:
    """Labels of any type as small whole numbers."""
    codes = small_codes(labels)
    return (labels.rank("dense") - 1).cast(pl.Int32).to_numpy() if codes is None else codes
