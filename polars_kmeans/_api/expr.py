"""The `.cluster` namespace of expressions."""

from __future__ import annotations

from typing import Unpack

import polars as pl

from polars_kmeans._api.calls import clusters_of, verb, wanted_k
from polars_kmeans._capabilities import EXPRESSION
from polars_kmeans._options import FitOptions, K, Options
from polars_kmeans._prepare.plan import Scaling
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
    def kmeans(self, *, k: K = None, **options: Unpack[FitOptions]) -> pl.Expr:
        """Cluster the expression's columns jointly, into a column named `cluster`.

        It takes the options of `Cluster.fit`. Under `.over()` it fits each group, as `by` does.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [0, 1, 2, 10, 11], "y": [0, 1, 0, 9, 9]})
        >>> frame.select(pl.col("x", "y").cluster.kmeans(k=2))["cluster"].to_list()
        [0, 0, 0, 1, 1]
        """
        checked = Options.of(options).checked_for(EXPRESSION)
        return clusters_of(self._expr, wanted_k(k, checked), checked)
