"""A whole fit: prepare the table, run the method, number the clusters and build the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import cast

import numpy as np
import polars as pl

from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.frames import read
from polars_kmeans._data.groups import Layout
from polars_kmeans._data.passes import InMemory
from polars_kmeans._features.feature import Feature
from polars_kmeans._methods import numbering
from polars_kmeans._methods.size_limits.constrained import counted_weights, fit_within_limits
from polars_kmeans._methods.solution import Solution
from polars_kmeans._methods.spans import fit_groups
from polars_kmeans._model.fitted import Fitted
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._model.predict import LabelColumns, Outputs, predict
from polars_kmeans._options import Options
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepared import PreparedData, prepare, with_shape
from polars_kmeans._sources.memory import MemoryTable, Table
from polars_kmeans.errors import ClusterError, TooFewRowsError, warn

Chooser = Callable[[PreparedData], int]  # finds k


def fit(
    table: Table,
    options: Options,
    k: int | Callable[[PreparedData], int | Array],
    keep_labels: bool = False,
) -> "Fit":
    """Cluster a table, or each of its groups, for its labels or else for its model."""
    with progress.shown(options.progress):
        data = prepare(table, options, remember=not keep_labels)
        try:
            return fit_prepared(data, k(data) if callable(k) else k, keep_labels)
        except TooFewRowsError:
            if not (data.recipe.has_outliers.any() or options.settings.trim):
                raise
        return fit(table, replace(options, outliers="keep"), k, keep_labels)  # k needs those rows


def fit_prepared(data: PreparedData, k: int | Array, keep_labels: bool = False) -> "Fit":
    """Run the method, number the clusters and build the model."""
    options = data.options
    if options.metric == "mahalanobis" and not options.earlier:
        data = with_shape(data, int(k))
    given = _given(data)
    if data.layout:
        solution = fit_groups(data.blocks()[0], k, given, options.settings)
    elif options.limits:
        data = replace(data, rows=InMemory(data.blocks()))  # the labels belong to these
        solution = fit_within_limits(
            data.solver, int(k), None if given is None else given[0], options.limits
        )
    else:
        solution = data.solver.fit(int(k), None if given is None else given[0], keep_labels)
    fitted = Fitted.of(data, solution, _numbers(solution, given, options))
    return Fit(data, _checked(fitted, options), solution.tally.labels)


def allowed_k(k: int, data: PreparedData) -> int:
    """The closest to a suggested k that the size limits allow."""
    limits = data.options.limits
    return limits.nearest_k(k, counted_weights(data.rows)) if limits else k


def fillable_k(k: int, data: PreparedData) -> int:
    """k, or as many clusters as the rows can fill. Size limits share out copies of a row."""
    filling = counted_weights(data.rows) if data.options.limits else data.solver.sample(k)
    return max(min(k, len(filling)), 1)


def _given(data: PreparedData) -> Array | None:
    """The centres in `init`, for each table."""
    if isinstance(init := data.options.init, str):
        return None
    if isinstance(init, KMeansModel):
        return init._fitted.centers.copy()
    return given_centers(init, data.recipe)


def _numbers(solution: Solution, given: Array | None, options: Options) -> Array:
    if given is None:
        return numbering.by_size(solution.centers, solution.sizes)
    if options.settings.method.textbook or options.earlier:  # each centre stayed in its place
        return np.tile(np.arange(solution.sizes.shape[-1], dtype=np.int32), (len(given), 1))
    return numbering.by_match(solution.centers, given)


def _checked(fitted: Fitted, options: Options) -> Fitted:
    """Refuse, or warn of, what only the finished fit shows."""
    if options.missing == "raise" and fitted.n_missing.any():
        raise ClusterError(
            f"Some rows have no direction under the {options.metric} metric, and `missing` is "
            "'raise'. Filter them out, or leave `missing` out."
        )
    if not fitted.converged.all():
        limit = options.max_iter
        warn(f"The fit did not converge in {limit} iterations. Raise `max_iter` or `tol`.")
    if isinstance(options.init, KMeansModel):
        warn_of_new_meanings(options.init._fitted, fitted)
    return fitted


@dataclass(frozen=True)
class Fit:
    """A model, with the rows that it was fitted on."""

    data: PreparedData
    fitted: Fitted
    labels: list[Array]  # for each block, if the last pass kept them

    @property
    def model(self) -> KMeansModel:
        return KMeansModel(self.fitted)

    def columns(self, outputs: Outputs) -> list[pl.Series]:
        """What `predict` would give for a table in memory, without preparing it again."""
        table, rows = cast(MemoryTable, self.data.table), self.data.rows
        if not (self.labels and isinstance(rows, InMemory)):
            return predict(self.fitted, outputs, table.inputs.features_of(table.frame))
        starts = [0, *accumulate(block.n_rows for block in rows.parts)]
        columns = LabelColumns(self.fitted, starts[-1], outputs)
        each = [*zip(starts, rows.parts, self.labels, strict=False)]
        pool.run(lambda part: columns.fill(*part), each)
        return columns.series(table.layout.slots if table.layout else None)


def given_centers(init: pl.DataFrame, recipe: Recipe) -> Array:
    """The centres in each table's fitted space, in the order of their numbers."""
    if "cluster" in init.columns and "cluster" not in recipe.names:
        init = init.sort("cluster")
        if init["cluster"].to_physical().to_list() != [*range(init.height)]:
            raise ClusterError(
                f"`init` numbers its centres {init['cluster'].head(9).to_list()}, but clusters run "
                f"from 0 to {init.height - 1}. Renumber them, or drop `cluster` to go by row order."
            )
    # A category may come as `model.centers` gives it: a column of shares for each level.
    features = tuple(
        part
        for feature in recipe.encoding.features
        for part in (
            [Feature(name, "boolean") for name in feature.names]
            if feature.kind == "category" and feature.name not in init.columns
            else [feature]
        )
    )
    encoding, k = replace(recipe.encoding, features=features), init.height
    try:
        columns = replace(recipe, encoding=encoding, computed={}).inputs(init.lazy()).columns
        numbers = encoding.numbers(read(init, columns))
        layout = Layout(np.full(len(recipe.extremes), k))
        each = numbers.take(np.arange(len(layout.slots)) % k)
        block = recipe.apply(layout.block(each, encoding.block))
    except ClusterError as error:
        raise ClusterError(f"The centres in `init` do not fit the features. {error}") from error
    for row in np.flatnonzero(~block.usable()[layout.slots]):
        raise ClusterError(f"Row {row % k} of `init` has a missing value or no direction.")
    return block.take(layout.slots).reshape(len(layout.counts), k, -1)


_NAMED = 5  # clusters in a warning
_CLEARLY = 0.8  # in squared distance. A centre midway between two old ones draws on both.


def warn_of_new_meanings(old: Fitted, new: Fitted) -> None:
    """Warn of centres that left their own territory, or further than their neighbour was."""
    if (k := old.centers.shape[1]) == 1 or new.centers.shape[1] != k:
        return
    before, after = old.centers[0], new.centers[0]
    moved = ((after - before).astype(float) ** 2).sum(axis=1)
    changed = np.flatnonzero(
        moved > np.minimum(_CLEARLY * _to_others(after, before), _to_others(before, before))
    )
    if len(changed):
        names = [repr(old.names[c]) if old.names else str(c) for c in changed[:_NAMED]]
        listed = ", ".join(names) + ", ..." * (len(changed) > _NAMED)
        subject = f"Clusters {listed} have" if len(changed) > 1 else f"Cluster {listed} has"
        warn(
            f"{subject} a new meaning after this refit. Compare the two models' `centers`, and "
            "review the names and whatever else depends on those clusters."
        )


def _to_others(points: Array, centers: Array) -> Array:
    """The squared distance from each point to the nearest centre but the one of its own number."""
    squared = Block.of(points, np.ones(len(points))).to_all(centers[None])
    np.fill_diagonal(squared, np.inf)
    return np.asarray(squared.min(axis=1))
