"""The `.cluster` namespace of expressions."""

from __future__ import annotations

from typing import Literal

import polars as pl

from polars_kmeans._api.verbs import clusters_of, verb
from polars_kmeans._capabilities import EXPRESSION
from polars_kmeans._choose_k.choice import chooser
from polars_kmeans._features.select import Missing
from polars_kmeans._methods.solution import Effort
from polars_kmeans._methods.solver import Algorithm
from polars_kmeans._options import AUTO, ByColumn, K, Options, Outliers, Start
from polars_kmeans._prepare.metrics import Metric
from polars_kmeans._prepare.plan import Scale, Scaling
from polars_kmeans._prepare.scaled import scaled_expr


class ClusterExpr:
    """What `pl.col(...).cluster` gives, and its typed spelling. Both verbs honour `.over()`."""

    def __init__(self, expr: pl.Expr) -> None:
        self._expr = expr

    @verb
    def scale(self, method: Scaling = "zscore") -> pl.Expr:
        """Scale each column by itself, as `Cluster.scale` does.

        Examples
        --------
        >>> pl.DataFrame({"x": [2, 4, 6]}).select(pl.col("x").cluster.scale())["x"].to_list()
        [-1.0, 0.0, 1.0]
        """
        return scaled_expr(self._expr, method)

    @verb
    def kmeans(
        self,
        *,
        k: K = None,
        k_min: int = 1,
        k_max: int = 10,
        scale: Scale = "auto",
        metric: Metric = "euclidean",
        weights: str | None = None,
        missing: Missing = "partial",
        outliers: Outliers = AUTO,
        importance: ByColumn = None,
        cyclic: ByColumn = None,
        min_size: float | None = None,
        max_size: float | None = None,
        balanced: bool = False,
        algorithm: Algorithm = "auto",
        effort: Effort = "normal",
        init: Start = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float | None = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> pl.Expr:
        """Cluster the expression's columns jointly, into a column named `cluster`.

        The options are those of `Cluster.fit`. Under `.over()` a group with too few rows is an
        error; `Cluster.kmeans(by=...)` allows it.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [0, 1, 2, 10, 11], "y": [0, 1, 0, 9, 9]})
        >>> frame.select(pl.col("x", "y").cluster.kmeans(k=2))["cluster"].to_list()
        [0, 0, 0, 1, 1]
        """
        options = Options.of(locals()).checked_for(EXPRESSION)
        return clusters_of(self._expr, chooser(options.checked_k(k), k_min, k_max), options)
