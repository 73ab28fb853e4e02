"""A whole fit: prepare the table, run the method, number the clusters and build the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple, cast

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
from polars_kmeans._methods.size_limits.limits import OverfullError
from polars_kmeans._methods.solution import Solution
from polars_kmeans._methods.spans import fit_spans
from polars_kmeans._model.fitted import EVIDENCE, Assigner, Evidence, Fitted, Model, Statistics
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._model.predict import LabelColumns, Outputs, label_rows
from polars_kmeans._options import Options
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._space import PreparedData, prepare, with_shape
from polars_kmeans._tables.memory import MemoryTable, Table
from polars_kmeans.errors import ClusterError, TooFewRowsError, listed, warn

_UNLABELLED_SHARE = 0.1  # of the rows; a fit that leaves out more says so
_UNLABELLED_ROWS = 5  # but fewer are plain to see in so small a table
_CLEARLY = 0.8  # in squared distance. A centre midway between two old ones draws on both.


class Chosen(NamedTuple):
    """A k that was found for the user, with the place of its evidence. Groups have one each."""

    k: int | Array
    evidence: int | Array = 0


Chooser = Callable[[PreparedData], Chosen]


@dataclass(frozen=True)
class Fit:
    """What a fit learned, with the rows that it learned from."""

    data: PreparedData
    fitted: Fitted
    labels: list[Array]  # for each block, if the last pass kept them

    @property
    def model(self) -> KMeansModel:
        reference = self.data.reference.result() if self.data.reference else None
        return KMeansModel(Model((self.fitted,), reference))

    def columns(self, outputs: Outputs) -> list[pl.Series]:
        """The label columns of a table in memory, without preparing it again."""
        table, rows = cast(MemoryTable, self.data.table), self.data.rows
        if not (self.labels and isinstance(rows, InMemory)):
            return label_rows(self.fitted, table.inputs.features_of(table.frame), outputs)
        columns = LabelColumns(self.fitted, outputs, table.frame.height, table.layout)
        starts = accumulate((block.n_rows for block in rows.parts), initial=0)
        parts = [*zip(starts, rows.parts, self.labels, strict=False)]
        pool.run(lambda part: columns.fill(*part), parts)
        return columns.series()


def fit(
    table: Table,
    options: Options,
    k: int | Chooser,
    keep_labels: bool = False,
    at_most: bool = False,
) -> Fit:
    """Cluster a table, or each of its groups, for its labels or else for its model.

    With `at_most`, a table that has too few distinct rows gets fewer than k clusters.
    """
    with progress.shown(options.progress):
        data = prepare(table, options, with_reference=not keep_labels)
        try:
            if callable(k):
                found = _fit_with_room(data, k(data), keep_labels)
            else:
                found = fit_prepared(data, _fillable_k(k, data) if at_most else k, keep_labels)
        except TooFewRowsError:
            if not (data.recipe.has_outliers.any() or options.settings.trim):
                raise
            # The rows that were set aside count after all, as k needs them.
            return fit(table, replace(options, outliers="keep"), k, keep_labels, at_most)
    if not table.is_group:
        statistics = found.fitted.statistics
        warn_of_unlabelled(int(statistics.n_missing[0]), int(statistics.n_rows[0]))
    return found


def fit_prepared(
    data: PreparedData, k: int | Array, keep_labels: bool = False, evidence: int | Array = 0
) -> Fit:
    """Run the method, number the clusters and build the model."""
    options = data.options
    if options.metric == "mahalanobis" and not options.earlier:
        data = with_shape(data, int(k))
    if options.limits:
        data = replace(data, rows=InMemory(data.blocks()))  # the labels will belong to these
    given = _given_centers(data)
    solution = _solve(data, k, given, keep_labels)
    fitted = _fitted(data, solution, _numbers(solution, given, options), evidence)
    _check(fitted, options)
    if not data.table.is_group:  # groups warn once for all, and on the caller's thread
        warn_unless_converged(fitted.statistics.converged, options.max_iter)
    return Fit(data, fitted, solution.tally.labels)


def _solve(data: PreparedData, k: int | Array, given: Array | None, keep_labels: bool) -> Solution:
    """Run the method that the options call for."""
    if data.table.layout:
        return fit_spans(data.blocks()[0], k, given, data.options.settings)
    start = None if given is None else given[0]
    if limits := data.options.limits:
        return fit_within_limits(data.solver, int(k), start, limits)
    return data.solver.fit(int(k), start, keep_labels)


def _numbers(solution: Solution, given: Array | None, options: Options) -> Array:
    """The number of each of the solution's clusters."""
    if given is None:
        return numbering.by_size(solution.centers, solution.sizes)
    if options.settings.method.textbook or options.earlier:  # each centre stayed in its place
        return np.tile(np.arange(solution.sizes.shape[-1], dtype=np.int32), (len(given), 1))
    return numbering.by_match(solution.centers, given)


def _fitted(
    data: PreparedData, solution: Solution, numbers: Array, evidence: int | Array
) -> Fitted:
    """The solution with a first axis for the tables, and its clusters in their numbers' order."""
    options, numbers = data.options, np.atleast_2d(numbers)
    in_order = np.arange(len(numbers))[:, None], numbers.argsort()

    def by_table(values: Array | float) -> Array:
        return np.full(len(numbers), values)

    def by_cluster(values: Array | float) -> Array:
        return np.full(numbers.shape, values)[in_order]

    def as_sizes(weights: Array) -> Array:
        return weights.round().astype(np.int64) if options.weights is None else weights

    sizes = predicted_sizes = as_sizes(by_cluster(solution.sizes))
    assigner = Assigner(
        centers=solution.centers.reshape(*numbers.shape, -1)[in_order],
        precedence=numbers,
        ks=np.count_nonzero(sizes, axis=1),
        prices=by_cluster(solution.prices),
        limit=by_table(solution.limit),
    )
    if options.limits:
        weights = data.rows.fold(partial(_weights_assigned, assigner), partial(np.sum, axis=0))
        predicted_sizes = as_sizes(by_cluster(weights))
    n_rows = by_table(solution.tally.n_rows)
    statistics = Statistics(
        sizes,
        predicted_sizes,
        wcss=by_cluster(solution.tally.wcss),
        total_ss=by_table(solution.total_ss(options.settings.spherical)),
        n_rows=n_rows,
        n_missing=(data.table.layout.counts if data.table.layout else data.summary.n_rows) - n_rows,
        n_outliers=by_table(solution.tally.n_outliers),
        n_iter=by_table(solution.n_iter),
        converged=by_table(solution.converged),
        sample_size=by_table(solution.sample_size),
        evidence=by_table(evidence),
    )
    return Fitted(data.recipe, assigner, statistics, options.names, options.weights)


def _weights_assigned(assigner: Assigner, block: Block) -> Array:
    weights = block.readmit().weights.ravel()
    return np.bincount(assigner.assign(block).ravel(), weights, assigner.centers.shape[1])


def _check(fitted: Fitted, options: Options) -> None:
    """Refuse, or warn of, what only the finished fit shows."""
    if options.missing == "raise" and fitted.statistics.n_missing.any():
        raise ClusterError(
            f"Some rows have no direction under the {options.metric} metric, and `missing` is "
            "'raise'. Filter them out, or leave `missing` out."
        )
    if isinstance(options.init, KMeansModel):
        _warn_of_new_meanings(options.init._centers, fitted.assigner.centers[0], fitted.names)


def warn_unless_converged(converged: Array, max_iter: int) -> None:
    """Warn if the fit of any table was cut short."""
    if not converged.all():
        warn(f"The fit did not converge in {max_iter} iterations. Raise `max_iter` or `tol`.")


def warn_of_unlabelled(n_unlabelled: int, n_labelled: int) -> None:
    """Warn if a fit has left out many of its rows."""
    n_rows = n_unlabelled + n_labelled
    if n_unlabelled > _UNLABELLED_SHARE * n_rows and n_unlabelled >= _UNLABELLED_ROWS:
        warn(
            f"{n_unlabelled:,} of {n_rows:,} rows ({n_unlabelled / n_rows:.0%}) get no label, as "
            "they lack too many features, a weight or a direction. Fill them in, or `exclude` the "
            "columns that have most of the nulls."
        )


# Which k is fitted


def _fit_with_room(data: PreparedData, chosen: Chosen, keep_labels: bool) -> Fit:
    """Fit with a k that was chosen for the user, and raise it if `max_size` needs that."""
    while True:
        try:
            return fit_prepared(data, chosen.k, keep_labels, chosen.evidence)
        except OverfullError as error:
            chosen = Chosen(chosen.k + error.n_lacking)


def allowed_k(k: int, data: PreparedData, evidence: Evidence | None = None) -> Chosen:
    """The closest to a suggested k that the size limits allow. The evidence holds for k alone."""
    limits = data.options.limits
    allowed = limits.nearest_k(k, counted_weights(data.rows)) if limits else k
    return Chosen(allowed, EVIDENCE.index(evidence if allowed == k else None))


def _fillable_k(k: int, data: PreparedData) -> int:
    """k, or as many clusters as the rows can fill. Size limits share out copies of a row."""
    filling = counted_weights(data.rows) if data.options.limits else data.solver.sample(k)
    return max(min(k, len(filling)), 1)


# Starting from given centres


def _given_centers(data: PreparedData) -> Array | None:
    """The centres in `init`, in each table's fitted space and in the order of their numbers."""
    init = data.options.init
    if isinstance(init, str):
        return None
    if isinstance(init, KMeansModel):
        return init._fitted.assigner.centers.copy()
    if "cluster" in init.columns and "cluster" not in data.recipe.names:
        init = init.sort("cluster")
        if init["cluster"].to_physical().to_list() != [*range(init.height)]:
            raise ClusterError(
                f"`init` numbers its centres {init['cluster'].head(9).to_list()}, but clusters run "
                f"from 0 to {init.height - 1}. Renumber them, or drop `cluster` to go by row order."
            )
    return _as_points(init, data.recipe)


def _as_points(init: pl.DataFrame, recipe: Recipe) -> Array:
    features: list[Feature] = []
    for feature in recipe.encoding.features:
        if feature.kind == "category" and feature.name not in init.columns:
            features += [Feature(name, "boolean") for name in feature.names]  # as in `centers`
        else:
            features.append(feature)
    encoding, k = replace(recipe.encoding, features=tuple(features)), init.height
    layout = Layout(np.full(len(recipe.extremes), k))
    try:
        columns = replace(recipe, encoding=encoding, computed={}).inputs(init.lazy()).columns
        repeated = encoding.numbers(read(init, columns)).take(np.arange(len(layout.slots)) % k)
        block = recipe.apply(layout.block(repeated, encoding.block))
    except ClusterError as error:
        raise ClusterError(f"The centres in `init` do not fit the features. {error}") from error
    if len(unusable := np.flatnonzero(~block.usable()[layout.slots])):
        raise ClusterError(f"Row {unusable[0] % k} of `init` has a missing value or no direction.")
    return block.take(layout.slots).reshape(len(layout.counts), k, -1)


def _warn_of_new_meanings(before: Array, after: Array, names: tuple[str, ...]) -> None:
    """Warn of centres that left their own territory, or moved further than their neighbour was."""
    if len(before) == 1 or len(after) != len(before):
        return
    moved = ((after - before).astype(float) ** 2).sum(axis=1)
    allowed = np.minimum(_CLEARLY * _to_others(after, before), _to_others(before, before))
    if changed := [repr(names[c]) if names else str(c) for c in np.flatnonzero(moved > allowed)]:
        subject = "Clusters {} have" if len(changed) > 1 else "Cluster {} has"
        warn(
            f"{subject.format(listed(changed, 5))} a new meaning after this refit. Compare the two "
            "models' `centers`, and review the names and whatever else depends on those clusters."
        )


def _to_others(points: Array, centers: Array) -> Array:
    """The squared distance from each point to the nearest centre but the one of its own number."""
    squared = Block.of(points, np.ones(len(points))).to_all(centers[None])
    np.fill_diagonal(squared, np.inf)
    return np.asarray(squared.min(axis=1))
