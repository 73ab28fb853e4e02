"""What a fit learns: a recipe, an assigner and statistics, for one table or for each group.

Arrays are indexed by table first, and then by cluster number. A table with fewer clusters than
the others has spare ones, of size 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.frames import side_by_side
from polars_kmeans._methods.assign import Centers, nearest
from polars_kmeans._model.reference import Reference
from polars_kmeans._prepare.recipe import Recipe, taken
from polars_kmeans.errors import ClusterError

Evidence = Literal["strong", "weak", "none"]
EVIDENCE: tuple[Evidence | None, ...] = None, "none", "weak", "strong"


@dataclass(frozen=True, eq=False)
class Assigner:
    """Gives each point the cluster with the least squared distance plus price.

    Only size limits set prices, and only trimming sets a limit. A fit may have both.
    """

    centers: Array
    precedence: Array  # of equally near clusters, the one listed first takes the row
    ks: Array  # how many of those are not spare
    prices: Array
    limit: Array  # the squared distance beyond which a row is trimmed

    @cached_property
    def ranked_centers(self) -> Array:
        """The centres in order of precedence."""
        return np.take_along_axis(self.centers, self.precedence[..., None], axis=1)

    @cached_property
    def ranked_prices(self) -> Array:
        """The prices in order of precedence."""
        return np.take_along_axis(self.prices, self.precedence, axis=1)

    def assign(self, block: Block) -> Array:
        """For each row of a prepared block, its cluster's place in the order of precedence."""
        return nearest(block, self._for_search)

    @cached_property
    def _for_search(self) -> Centers:
        return Centers(self.ranked_centers, self.ks, self.ranked_prices)


@dataclass(frozen=True, eq=False)
class Statistics:
    """How the training rows fell, and how the search went."""

    sizes: Array
    predicted_sizes: Array  # as `predict` labels the same rows: it cannot share out tied ones
    wcss: Array
    total_ss: Array
    n_rows: Array
    n_missing: Array
    n_outliers: Array
    n_iter: Array
    converged: Array
    sample_size: Array  # 0 if the search saw all rows
    evidence: Array  # for k, as a place in `EVIDENCE`: 0 unless k was recommended


@dataclass(frozen=True, eq=False)
class Fitted:
    """The result of one fit: of a table, or of consecutive groups that shared a block."""

    recipe: Recipe
    assigner: Assigner
    statistics: Statistics
    names: tuple[str, ...] = ()  # of the clusters
    weights: str | None = None  # the column that weighed the rows

    def __len__(self) -> int:
        return len(self.assigner.ks)

    def take(self, tables: Array) -> Self:
        """Some of the tables."""
        return replace(
            self,
            recipe=self.recipe.take(tables),
            assigner=taken(self.assigner, tables),
            statistics=taken(self.statistics, tables),
        )

    def alone(self, table: int) -> Self:
        """One table, without its spare clusters."""
        one, k = self.take(np.array([table])), self.assigner.ks[table]

        def by_cluster(record: Assigner | Statistics) -> dict[str, Array]:
            return {name: array[:, :k] for name, array in vars(record).items() if array.ndim > 1}

        return replace(
            one,
            assigner=replace(one.assigner, **by_cluster(one.assigner)),
            statistics=replace(one.statistics, **by_cluster(one.statistics)),
        )


@dataclass(frozen=True, eq=False)
class Model:
    """The fits of all groups, with their keys. A single table is one fit, and has no keys."""

    runs: tuple[Fitted, ...]
    recorded: Reference | None = None  # of all groups together, if the rows were counted
    keys: pl.DataFrame = field(default_factory=pl.DataFrame)  # a row for each group

    @cached_property
    def by(self) -> list[str]:
        return self.keys.columns

    @property
    def recipe(self) -> Recipe:
        """The recipe of the first groups. All groups read the same columns."""
        return self.runs[0].recipe

    @cached_property
    def k(self) -> int:
        """The most clusters that any group has."""
        return max(int(run.assigner.ks.max()) for run in self.runs)

    @cached_property
    def starts(self) -> Array:
        """The first group of each run, and then the number of groups."""
        return np.cumsum([0, *map(len, self.runs)])

    @cached_property
    def reference(self) -> Reference:
        """What new rows are compared with."""
        if self.recorded:
            return self.recorded
        found = self.runs[0].statistics
        counts = found.n_rows[0], found.n_missing[0], found.n_outliers[0]
        return Reference.from_recipe(self.recipe, *map(int, counts))

    def statistic(self, name: str) -> Array:
        """One of the statistics for all groups. One that is by cluster gets `k` columns."""
        arrays = [getattr(run.statistics, name) for run in self.runs]
        if arrays[0].ndim > 1:
            arrays = [array[:, : self.k] for array in arrays]
            arrays = [np.pad(array, [(0, 0), (0, self.k - array.shape[1])]) for array in arrays]
        return np.concatenate(arrays)

    def table(self, columns: Callable[[Fitted], list[pl.Series]]) -> pl.DataFrame:
        """A row for each cluster: its group's keys, its label, and these columns of its run."""
        parts = []
        for start, run in zip(self.starts, self.runs, strict=False):
            sizes = run.statistics.sizes
            groups, clusters = np.indices(sizes.shape, np.int32).reshape(2, -1)
            keys = [key.gather(start + groups) for key in self.keys]
            labels = named(pl.Series("cluster", clusters), run.names)
            table = side_by_side([*keys, labels, *columns(run)])
            parts.append(table if sizes.all() else table.filter(sizes.ravel() > 0))
        return pl.concat(parts, how="diagonal")

    def group(self, number: int) -> "Model":
        """The model of one group."""
        run = int(self.starts.searchsorted(number, "right")) - 1
        return Model((self.runs[run].alone(number - int(self.starts[run])),))

    def split(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The features and the keys of a frame that holds both, in that order."""
        n_features = frame.width - len(self.by)
        return frame[:, :n_features], frame[:, n_features:]

    def find(self, keys: pl.DataFrame) -> Array:
        """The number of the group that has each row of keys, or -1 if there is none."""
        own = pl.DataFrame([*map(pl.Series.alias, map(_comparable, self.keys), keys.columns)])
        try:
            found = pl.DataFrame([*map(_comparable, keys)]).join(
                own.with_row_index("group"),
                keys.columns,
                "left",
                nulls_equal=True,
                maintain_order="left",
            )
        except pl.exceptions.PolarsError as error:
            raise ClusterError(
                f"The keys {self.by} are {keys.dtypes}, but were fitted as "
                f"{self.keys.dtypes}. Cast them."
            ) from error
        return found["group"].cast(pl.Int64).fill_null(-1).to_numpy()

    def count_labels(self, frame: pl.DataFrame, labels: pl.Series) -> Array:
        """How many of a frame's rows have each label, by group and cluster."""
        places = labels.to_physical()
        if self.by:
            places = places + pl.Series(self.find(self.split(frame)[1]) * self.k)
        counts = np.bincount(places.drop_nulls().to_numpy(), minlength=self.starts[-1] * self.k)
        return counts.reshape(-1, self.k)


def _comparable(keys: pl.Series) -> pl.Series:
    return keys.cast(pl.String) if keys.dtype in (pl.Categorical, pl.Enum) else keys


def label_type(names: tuple[str, ...]) -> pl.DataType:
    """Labels are the clusters' names if they have any, and otherwise their numbers."""
    return pl.Enum(names) if names else pl.Int32()


def named(numbers: pl.Series, names: tuple[str, ...]) -> pl.Series:
    """The labels for clusters' numbers."""
    return pl.Series(numbers.name, names, label_type(names)).gather(numbers) if names else numbers
