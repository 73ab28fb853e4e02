"""A fitted model."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from os import PathLike
from typing import Self

import numpy as np
import polars as pl

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array
from polars_kmeans._evaluate.labelled import unclaimed
from polars_kmeans._methods.lloyd import Solution
from polars_kmeans._methods.pruning import Centers
from polars_kmeans._model import storage
from polars_kmeans._model.predict import Predictor
from polars_kmeans._prepare.inputs import numbered
from polars_kmeans._prepare.prepare import Prepared
from polars_kmeans._prepare.recipe import Recipe


@dataclass(frozen=True, eq=False, repr=False)
class KMeansModel:
    """Cluster centres, with the scaling and encoding that lead to them. It holds no training row.

    Attributes
    ----------
    total_ss
        The sum of squares about one centre, in the fitted space.
    n_rows, n_missing
        The rows that were clustered, and those left out for a missing value.
    n_iter, converged
        The iterations of the last stage of the fit, and whether it ended before `max_iter`.
    sample_size
        The distinct rows on which the search ran, or None if it saw all. Centres, sizes and
        sums of squares are always those of all rows.
    """

    recipe: Recipe
    fitted_centers: Array
    precedence: Array  # of equally near clusters, the one listed first takes the row
    sizes: Array
    cluster_wcss: Array
    total_ss: float
    n_rows: int
    n_missing: int
    n_iter: int
    converged: bool
    sample_size: int | None

    def __post_init__(self) -> None:
        for array in (self.fitted_centers, self.precedence, self.sizes, self.cluster_wcss):
            array.setflags(write=False)

    @classmethod
    def _of(cls, prepared: Prepared, solution: Solution, numbers: Array, weighted: bool) -> Self:
        order, summary = numbers.argsort(), prepared.summary
        n_rows = int(solution.totals[:, kernels.lloyd.COUNT].sum()) + summary.n_weightless
        return cls(
            prepared.recipe,
            solution.centers[order],
            numbers,
            solution.sizes[order].astype(float if weighted else np.int64),
            solution.cluster_wcss[order],
            solution.total_ss(prepared.recipe.scaling.metric != "euclidean"),
            n_rows,
            summary.n_rows - n_rows,
            solution.n_iter,
            solution.converged,
            solution.sample_size,
        )

    @property
    def k(self) -> int:
        """The number of clusters."""
        return len(self.fitted_centers)

    @property
    def features(self) -> list[str]:
        """The names of the columns that were clustered."""
        return [feature.name for feature in self.recipe.encoding.features]

    @property
    def scale(self) -> str:
        """The scaling applied inside the fit, or "none"."""
        return self.recipe.scale

    @property
    def metric(self) -> str:
        """The metric of the fit."""
        return self.recipe.scaling.metric

    @property
    def centers(self) -> pl.DataFrame:
        """`cluster` and the features, in the data's units. A category has a share per level."""
        columns = [self._numbers(), *self.recipe.restore(self.fitted_centers)]
        names: list[str] = []
        for series in reversed(columns):  # the user's own names keep their spelling
            names.append(unclaimed(series.name, names))
        return pl.DataFrame([series.alias(names.pop()) for series in columns])

    @property
    def clusters(self) -> pl.DataFrame:
        """`cluster`, `size` and `wcss`. In a weighted fit, `size` is the total weight."""
        sizes, wcss = (
            pl.Series("size", self.sizes.copy()),
            pl.Series("wcss", self.cluster_wcss.copy()),
        )
        return pl.DataFrame([self._numbers(), sizes, wcss])

    @property
    def wcss(self) -> float:
        """The within-cluster sum of squares, in the fitted space, over all usable rows."""
        return float(self.cluster_wcss.sum())

    @property
    def between_ss(self) -> float:
        """The part of `total_ss` that the clusters explain."""
        return self.total_ss - self.wcss

    def expr(self) -> pl.Expr:
        """The nearest cluster as an expression, named `cluster`. It streams, as `predict` does.

        Examples
        --------
        >>> model = pl.DataFrame({"x": [0, 1, 2, 10, 11]}).cluster.fit(k=2)
        >>> pl.DataFrame({"x": [9, 3]}).filter(model.expr() == 1)["x"].to_list()
        [9]
        """
        features = pl.struct(numbered(self.recipe.columns))
        return features.map_batches(
            lambda rows: self._predict(rows.struct.unnest())[0], pl.Int32, is_elementwise=True
        ).alias("cluster")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON. If that fails, a file that was there stays whole."""
        storage.save(path, vars(self))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model that `save` wrote. No code in the file is ever run."""
        return cls(**storage.load(path))

    def _numbers(self) -> pl.Series:
        return pl.Series("cluster", range(self.k), pl.Int32)

    @cached_property
    def _predict(self) -> Predictor:
        ranked = Centers(self.fitted_centers[self.precedence])
        return Predictor(self.recipe, ranked, self.precedence.copy())

    def _summary(self) -> str:
        share = self.between_ss / self.total_ss if self.total_ss else 0.0
        notes = [
            f"KMeansModel: {self.k} cluster{'s' * (self.k != 1)} of {self.n_rows:,} rows",
            f" ({self.n_missing:,} left out)" * (self.n_missing > 0),
            f", scale {self.scale}, {self.metric}. WCSS {self.wcss:.6g}, {share:.1%} explained.",
            f" Searched on {self.sample_size or 0:,} rows." * (self.sample_size is not None),
            " Not converged." * (not self.converged),
        ]
        return "".join(notes)

    def _table(self) -> pl.DataFrame:
        centers = self.centers
        if "size" in centers.columns:
            return centers
        return centers.insert_column(1, self.clusters["size"])

    def __repr__(self) -> str:
        return f"{self._summary()}\n{self._table()}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._summary())}</p>{self._table()._repr_html_()}"
