"""The `.cluster` namespace of expressions."""

from typing import Unpack, get_args

import polars as pl

from polars_kmeans._api.labelling import Labelling
from polars_kmeans._api.scale import scale_lists
from polars_kmeans._data import progress
from polars_kmeans._options import FitOptions, K, Options
from polars_kmeans._prepare.inputs import read
from polars_kmeans._prepare.scale import Method
from polars_kmeans._prepare.select import literal
from polars_kmeans.errors import ClusterError, check_choice


class ClusterExpr:
    """What `pl.col(...).cluster` gives, and its typed spelling. Both verbs honour `.over()`."""

    def __init__(self, expr: pl.Expr) -> None:
        self._expr = expr

    def scale(self, method: Method = "zscore") -> pl.Expr:
        """Scale each column by itself, as `Cluster.scale` does.

        Examples
        --------
        >>> pl.DataFrame({"x": [2, 4, 6]}).select(pl.col("x").cluster.scale())["x"].to_list()
        [-1.0, 0.0, 1.0]
        """
        check_choice("method", method, get_args(Method))
        # The products make any number a float, and leave Float32 as it is.
        lists = (self._expr * 1.0 * pl.lit(1, pl.Float32)).implode()
        scaled = lists.map_batches(
            lambda each: scale_lists(each, method), pl.self_dtype(), is_elementwise=True
        )
        return scaled.explode(empty_as_null=False)

    def kmeans(self, *, k: K = None, **options: Unpack[FitOptions]) -> pl.Expr:
        """Cluster the expression's columns jointly, into a column named `cluster`.

        The options are those of `Cluster.fit`. Under `.over()` this sees one group at a time, so
        a group with too few rows is an error; `Cluster.kmeans(by=...)` allows it, and is faster.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [0, 1, 2, 10, 11], "y": [0, 1, 0, 9, 9]})
        >>> frame.select(pl.col("x", "y").cluster.kmeans(k=2))["cluster"].to_list()
        [0, 0, 0, 1, 1]
        """
        checked = Options.of(options)
        checked_k = checked.checked_k(k)
        if checked.missing == "drop":
            raise ClusterError("An expression cannot drop rows. Filter on the null labels instead.")
        weights = [] if checked.weights is None else [literal(checked.weights).alias("weights")]

        def labels(rows: pl.Series) -> pl.Series:
            features, *weight = rows.struct.unnest()
            frame = features.struct.unnest()
            names = [name for name in frame.columns if name != checked.weights or frame.width == 1]
            frame = frame.with_columns(series.alias(checked.weights or "") for series in weight)
            inputs = checked.inputs(frame.lazy(), (names,))
            with progress.shown(checked.progress):
                return Labelling(inputs, checked_k, checked).whole(read(frame, inputs.columns))[0]

        columns = pl.struct(pl.struct(self._expr).alias("features"), *weights)
        return columns.map_batches(labels, pl.Int32).alias("cluster")
