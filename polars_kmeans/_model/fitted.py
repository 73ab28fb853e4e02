"""What a fit learns, for one table or for many groups at once."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._methods.assign import Centers, nearest
from polars_kmeans._methods.solution import Solution
from polars_kmeans._model.checks import Training
from polars_kmeans._model.reference import Reference
from polars_kmeans._prepare.recipe import Recipe, taken
from polars_kmeans._prepared import PreparedData
from polars_kmeans.errors import ClusterError

BY_CLUSTER = "centers", "precedence", "sizes", "wcss", "prices"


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
    n_outliers: Array
    limit: Array  # the squared distance beyond which a row is trimmed
    prices: Array  # added to the squared distance from each centre
    names: tuple[str, ...] = ()  # of the clusters
    baseline: Reference | None = None  # if it is one table, and was fitted to be kept

    @classmethod
    def of(cls, data: PreparedData, solution: Solution, numbers: Array) -> Self:
        """A solution whose clusters take these numbers."""
        numbers = np.atleast_2d(numbers)
        each, order = np.arange(len(numbers))[:, None], numbers.argsort()
        centers = solution.centers.reshape(*order.shape, -1)[each, order]
        by_cluster = solution.sizes, solution.tally.wcss, solution.prices
        sizes, wcss, prices = (np.broadcast_to(a, order.shape)[each, order] for a in by_cluster)
        n_rows = np.atleast_1d(solution.tally.n_rows)
        return cls(
            data.recipe,
            centers,
            numbers,
            sizes.round().astype(np.int64) if data.options.weights is None else sizes,
            wcss,
            np.atleast_1d(solution.total_ss(data.options.settings.spherical)),
            n_rows,
            (data.layout.counts if data.layout else data.summary.n_rows) - n_rows,
            np.atleast_1d(solution.n_iter),
            np.atleast_1d(solution.converged),
            np.atleast_1d(solution.sample_size),
            np.atleast_1d(solution.tally.n_outliers),
            np.full(len(n_rows), solution.limit),
            prices,
            data.options.names,
            data.baseline.result() if data.baseline else None,
        )

    def take(self, tables: Array) -> Self:
        """Some of the tables."""
        return replace(taken(self, tables), recipe=self.recipe.take(tables))

    def alone(self, table: int) -> Self:
        """One table, without its spare clusters."""
        one, k = self.take(np.array([table])), self.ks[table]
        return replace(one, **{name: getattr(one, name)[:, :k] for name in BY_CLUSTER})

    @cached_property
    def ks(self) -> Array:
        """Each table's number of clusters."""
        return np.asarray(np.count_nonzero(self.sizes, axis=1))

    @cached_property
    def ranked(self) -> Array:
        """The centres in the order that decides ties."""
        return self.centers[np.arange(len(self.centers))[:, None], self.precedence]

    @cached_property
    def training(self) -> Training:
        """What new rows are compared with, for the only table."""
        counts = int(self.n_rows[0]), int(self.n_missing[0]), int(self.n_outliers[0])
        baseline = self.baseline or Reference.from_recipe(self.recipe, *counts)
        return Training(baseline, self.sizes, self.n_rows)

    def label(self, block: Block) -> Array:
        """For each row of a prepared block, its place among the ranked centres."""
        if self.prices.any():
            prices = np.where(self.sizes > 0, self.prices, np.inf)
            return block.cheapest(self.ranked, np.take_along_axis(prices, self.precedence, axis=1))
        if block.observed is None and len(block.spans) == 1 and self.sizes.all():
            return nearest(block, self.screened)
        return block.label(self.ranked, self.ks)[0]

    @cached_property
    def screened(self) -> Centers:
        """Those of the only table, ready to label many rows."""
        return Centers(self.ranked[0])


def label_type(names: tuple[str, ...]) -> pl.DataType:
    """Labels are the clusters' names if they have any, and otherwise their numbers."""
    return pl.Enum(names) if names else pl.Int32()


def named(numbers: pl.Series, names: tuple[str, ...]) -> pl.Series:
    """Clusters' numbers as labels of that type."""
    return pl.Series(numbers.name, names, label_type(names)).gather(numbers) if names else numbers


def renamed(labels: tuple[str, ...], names: Mapping[Any, str]) -> tuple[str, ...]:
    """New names, given by the clusters' numbers or by their present labels."""
    numbers: dict[object, int] = {key: c for c, label in enumerate(labels) for key in (c, label)}
    if not isinstance(names, Mapping):
        raise ClusterError(f"`names` is {names!r}. Use a mapping, such as {{0: 'Loyal'}}.")
    found = [*labels]
    for key, name in names.items():
        if key not in numbers:
            raise ClusterError(
                f"There is no cluster {key!r}: they run from 0 to {len(labels) - 1}."
            )
        if not isinstance(name, str):
            raise ClusterError(f"The name for cluster {key!r} is {name!r}. Use a string.")
        found[numbers[key]] = name
    for name in (name for name, count in Counter(found).items() if count > 1):
        raise ClusterError(f"Two clusters would be called {name!r}. Give each its own name.")
    return tuple(found)
