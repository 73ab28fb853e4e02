"""What a fit learns, for one table or for many groups at once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._methods.pruning import Centers
from polars_kmeans._methods.solution import Solution
from polars_kmeans._prepare.prepare import PreparedData
from polars_kmeans._prepare.recipe import Recipe, taken


@dataclass(frozen=True, eq=False)
class Fitted:
    """Arrays are indexed by table, and then by cluster number. Spare clusters have size 0."""

    recipe: Recipe
    centers: Array
    precedence: Array  # of equally near clusters, the one listed first takes the row
    sizes: Array
    wcss: Array
    total_ss: Array
    n_rows: Array
    n_missing: Array
    n_iter: Array
    converged: Array
    sample_size: Array  # 0 if the search saw all rows

    @classmethod
    def of(cls, data: PreparedData, solution: Solution, numbers: Array) -> Self:
        """A solution whose clusters take these numbers."""
        numbers = np.atleast_2d(numbers)
        each, order = np.arange(len(numbers))[:, None], numbers.argsort()
        centers = solution.centers.reshape(*order.shape, -1)[each, order]
        sizes, wcss = (
            np.atleast_2d(a)[each, order] for a in (solution.sizes, solution.cluster_wcss)
        )
        n_rows = np.atleast_1d(solution.n_rows)
        return cls(
            data.recipe,
            centers,
            numbers,
            sizes if data.options.weights else sizes.astype(np.int64),
            wcss,
            np.atleast_1d(solution.total_ss(data.options.settings.spherical)),
            n_rows,
            (data.layout.counts if data.layout else data.summary.n_rows) - n_rows,
            *np.atleast_1d(solution.n_iter, solution.converged, solution.sample_size),
        )

    def take(self, tables: Array) -> Self:
        """Some of the tables."""
        return replace(taken(self, tables), recipe=self.recipe.take(tables))

    @cached_property
    def ks(self) -> Array:
        """Each table's number of clusters."""
        return np.asarray(np.count_nonzero(self.sizes, axis=1))

    @cached_property
    def ranked(self) -> Array:
        """The centres in the order that decides ties."""
        return self.centers[np.arange(len(self.centers))[:, None], self.precedence]

    @cached_property
    def screened(self) -> Centers:
        """Those of the only table, ready to label many rows."""
        return Centers(self.ranked[0])
