"""From a table and options to a model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.memory import MemoryTable
from polars_kmeans._data.streaming import StreamingTable
from polars_kmeans._evaluate.subset import Subset, subset
from polars_kmeans._methods import numbering
from polars_kmeans._methods.lloyd import Solution
from polars_kmeans._methods.solver import Fitter
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._options import Options
from polars_kmeans._prepare.encode import Encoding
from polars_kmeans._prepare.feature import Feature
from polars_kmeans._prepare.inputs import read
from polars_kmeans._prepare.prepare import Prepared, Table, prepare
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.select import Columns, check_row_by_row
from polars_kmeans.errors import ClusterError, warn


def table_of(
    frame: pl.DataFrame | pl.LazyFrame, columns: Columns, options: Options, streaming: bool = False
) -> Table:
    """The columns to fit: in memory, or as a query to run on every pass."""
    inputs = options.inputs(frame.lazy(), columns)
    check_row_by_row(frame.lazy(), inputs.selection)
    if streaming:
        return StreamingTable(frame.lazy(), inputs)
    return MemoryTable(read(frame, inputs.columns), inputs)


@dataclass(frozen=True)
class Study:
    """A prepared table, to be fitted with one k or several."""

    prepared: Prepared
    options: Options

    @classmethod
    def of(cls, table: Table, options: Options) -> Self:
        if options.algorithm == "hartigan" and not isinstance(table, MemoryTable):
            raise ClusterError(
                "`algorithm` is 'hartigan', which moves one row at a time and so needs all rows in "
                "memory. Use 'auto' or 'lloyd' here."
            )
        return cls(prepare(table, options.scale, options.metric, options.earlier), options)

    @cached_property
    def fitter(self) -> Fitter:
        rows, recipe, summary, streaming = self.prepared
        return Fitter(rows, summary.n_rows, recipe.encoding.width, self.options.settings, streaming)

    @property
    def lightest(self) -> float:
        """The weight that counts as one row."""
        return float(self.prepared.summary.moments.lightest.min())

    def subset(self, size: int) -> Subset:
        """At most so many rows, to stand for all."""
        return subset(self.fitter.sample(), self.lightest, self.options.weights is not None, size)

    def fit(self, k: int, keep_labels: bool = False) -> tuple[KMeansModel, Solution]:
        given = _given_centers(self.options, self.prepared.recipe)
        solution = self.fitter.fit(k, given, keep_labels)
        return self.model(solution, given), solution

    def model(self, solution: Solution, given: Array | None = None) -> KMeansModel:
        if given is None:
            numbers = numbering.by_size(solution.centers, solution.sizes)
        elif self.options.algorithm != "auto" or self.options.earlier:  # already in their order
            numbers = np.arange(len(given), dtype=np.int32)
        else:
            numbers = numbering.by_match(solution.centers, given)
        model = KMeansModel._of(self.prepared, solution, numbers, self.options.weights is not None)
        if model.n_missing and self.options.missing == "raise":
            raise no_direction(self.options)
        if not model.converged:
            warn_unconverged(self.options)
        return model


def no_direction(options: Options) -> ClusterError:
    """The error for rows that only the metric makes missing."""
    return ClusterError(
        f"Some rows have no direction under the {options.metric} metric, and `missing` is 'raise'. "
        "Filter them out, or pass missing='keep' or 'drop'."
    )


def warn_unconverged(options: Options) -> None:
    warn(f"The fit did not converge in {options.max_iter} iterations. Raise `max_iter` or `tol`.")


def _given_centers(options: Options, recipe: Recipe) -> Array | None:
    """The centres in `init`, in the fitted space and in the order of their numbers."""
    init = options.init
    if isinstance(init, str):
        return None
    if isinstance(init, KMeansModel):
        return init.fitted_centers.copy()
    if "cluster" in init.columns and "cluster" not in recipe.names:
        init = init.sort("cluster")
        if init["cluster"].to_list() != [*range(init.height)]:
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
    recipe = replace(recipe, encoding=Encoding(features, recipe.encoding.precision), computed={})
    try:
        centers, usable = recipe.embed(init)
    except ClusterError as error:
        raise ClusterError(f"The centres in `init` do not fit the features. {error}") from error
    if not usable.all():
        raise ClusterError(f"Row {usable.argmin()} of `init` has a missing value or no direction.")
    return np.ascontiguousarray(centers, recipe.encoding.precision)
