"""A fitted model."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from os import PathLike
from typing import Self

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.columns import numbered, side_by_side
from polars_kmeans._model import storage
from polars_kmeans._model.document import document_of, fitted_from
from polars_kmeans._model.fitted import Fitted
from polars_kmeans._model.labels import Outputs
from polars_kmeans._model.names import named, renamed
from polars_kmeans._model.predict import predict
from polars_kmeans._model.watch import warn_once
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.treatments import treatments
from polars_kmeans.errors import ClusterError

_LISTED = 6  # columns on a line of the summary


@dataclass(frozen=True, eq=False, repr=False)
class KMeansModel:
    """Cluster centres, with the preparation that leads to them. It holds no training row."""

    _fitted: Fitted

    @property
    def k(self) -> int:
        """The number of clusters."""
        return len(self._centers)

    @property
    def features(self) -> list[str]:
        """The names of the columns that were clustered."""
        return [feature.name for feature in self._recipe.encoding.features]

    @property
    def scale(self) -> str | Mapping[str, str]:
        """The `scale` of the fit."""
        return copy(self._recipe.scale)

    @property
    def preparation(self) -> pl.DataFrame:
        """For each `column` that was considered: whether it is `used`, and its `treatment`."""
        return treatments(self._recipe)

    @property
    def metric(self) -> str:
        """The metric of the fit."""
        return self._recipe.metric

    @property
    def centers(self) -> pl.DataFrame:
        """`cluster` and the features, in the data's units. A category has a share per level."""
        return side_by_side([self._labels(), *self._recipe.restore(self._centers)])

    @property
    def clusters(self) -> pl.DataFrame:
        """`cluster`, `size` and `wcss`. In a weighted fit, `size` is the total weight."""
        sizes, wcss = self._fitted.sizes[0].copy(), self._fitted.wcss[0].copy()
        return pl.DataFrame({"cluster": self._labels(), "size": sizes, "wcss": wcss})

    @property
    def wcss(self) -> float:
        """The within-cluster sum of squares, in the fitted space, without the outliers."""
        return float(self._fitted.wcss.sum())

    @property
    def total_ss(self) -> float:
        """The sum of squares about one centre, in the fitted space."""
        return float(self._fitted.total_ss[0])

    @property
    def between_ss(self) -> float:
        """The part of `total_ss` that the clusters explain."""
        return self.total_ss - self.wcss

    @property
    def n_rows(self) -> int:
        """The rows that got a label."""
        return int(self._fitted.n_rows[0])

    @property
    def n_missing(self) -> int:
        """The rows that were left out for missing values."""
        return int(self._fitted.n_missing[0])

    @property
    def n_outliers(self) -> int:
        """The rows that were set aside. They have a label, but shaped no centre."""
        return int(self._fitted.n_outliers[0])

    @property
    def n_iter(self) -> int:
        """The iterations of the fit's last descent."""
        return int(self._fitted.n_iter[0])

    @property
    def converged(self) -> bool:
        """Whether that descent settled within `max_iter`."""
        return bool(self._fitted.converged[0])

    @property
    def sample_size(self) -> int | None:
        """The distinct rows that the search saw, or None for all. Its results cover all rows."""
        return int(self._fitted.sample_size[0]) or None

    def with_names(self, names: Mapping[int, str] | Mapping[str, str]) -> Self:
        """A model whose labels are an Enum of these names. Other clusters keep their label.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [0, 1, 2, 10, 11]})
        >>> model = frame.cluster.fit(k=2).with_names({0: "low", 1: "high"})
        >>> frame.cluster.predict(model)["cluster"].to_list()
        ['low', 'low', 'low', 'high', 'high']
        """
        labels = self._fitted.names or tuple(map(str, range(self.k)))
        return replace(self, _fitted=replace(self._fitted, names=renamed(labels, names)))

    def expr(self) -> pl.Expr:
        """The nearest cluster as an expression, named `cluster`. It streams, as `predict` does.

        Examples
        --------
        >>> model = pl.DataFrame({"x": [0, 1, 2, 10, 11]}).cluster.fit(k=2)
        >>> pl.DataFrame({"x": [9, 3]}).filter(model.expr() == 1)["x"].to_list()
        [9]
        """
        features, outputs = (
            pl.struct(numbered(self._recipe.columns)),
            Outputs(names=self._fitted.names),
        )
        label = partial(predict, self._fitted, outputs, report=warn_once(in_stretches=True))
        return features.map_batches(
            lambda rows: label(rows.struct.unnest())[0],
            outputs.schema["cluster"],
            is_elementwise=True,
        ).alias("cluster")

    def to_sql(
        self, table: str | Sequence[str], dialect: str = "duckdb", *, name: str = "cluster"
    ) -> str:
        """One SELECT of a table's columns and the label that `predict` gives. It needs sqlglot.

        Parameters
        ----------
        table
            A name such as "customers" or "sales.customers", or a list of its parts.
        dialect
            "duckdb", "sqlite", "postgres", "bigquery", "snowflake" or "spark".
        name
            The column for the label. The table should not have one of that name.

        Examples
        --------
        >>> import sqlite3
        >>> model = pl.DataFrame({"x": [0, 1, 2, 10, 11]}).cluster.fit(k=2)
        >>> database = sqlite3.connect(":memory:")
        >>> _ = database.execute("CREATE TABLE new AS SELECT 9 AS x UNION ALL SELECT 3")
        >>> database.execute(model.to_sql("new", "sqlite")).fetchall()
        [(9, 1), (3, 0)]
        """
        from polars_kmeans._model.sql import model_sql

        return model_sql([self._fitted], [], table, dialect, name)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON. If that fails, a file that was there stays whole."""
        storage.save(path, storage.MODEL, document_of(self._fitted))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model that `save` wrote. No code in the file is ever run."""
        return cls(storage.load(path, storage.MODEL, fitted_from))

    def _labels(self) -> pl.Series:
        return named(pl.Series("cluster", range(self.k), pl.Int32), self._fitted.names)

    @property
    def _recipe(self) -> Recipe:
        return self._fitted.recipe

    @property
    def _centers(self) -> Array:
        """The centres in the fitted space."""
        return np.asarray(self._fitted.centers[0])

    def _predict(self, frame: pl.DataFrame, outputs: Outputs | None = None) -> list[pl.Series]:
        return predict(self._fitted, outputs or Outputs(), frame)

    def _summary(self) -> str:
        share = self.between_ss / self.total_ss if self.total_ss else 0.0
        notes = [
            f"KMeansModel: {self.k} cluster{'s' * (self.k != 1)} of {self.n_rows:,} rows",
            f" ({self.n_missing:,} left out)" * (self.n_missing > 0),
            f", {self.n_outliers:,} set aside as outliers" * (self.n_outliers > 0),
            f", {self.metric}. WCSS {self.wcss:.6g}, {share:.1%} explained.",
            f" Searched on {self.sample_size or 0:,} rows." * (self.sample_size is not None),
            " Not converged." * (not self.converged),
        ]
        return "".join(notes)

    def _treatments(self) -> list[str]:
        """A line for each treatment, with its columns."""
        grouped = self.preparation.group_by("treatment", maintain_order=True).agg("column")
        lines = [f"{_some(names)}: {words}" for words, names in grouped.head(2 * _LISTED).rows()]
        return lines + ["... and more in `preparation`"] * (grouped.height > 2 * _LISTED)

    def _table(self) -> pl.DataFrame:
        centers = self.centers
        if "size" in centers.columns:
            return centers
        return centers.insert_column(1, self.clusters["size"])

    def __repr__(self) -> str:
        return "\n  ".join([self._summary(), *self._treatments()]) + f"\n{self._table()}"

    def _repr_html_(self) -> str:
        text = "<br>".join(map(escape, [self._summary(), *self._treatments()]))
        return f"<p>{text}</p>{self._table()._repr_html_()}"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(name or '""' for name in names[:_LISTED]) + more


def check_model(model: object) -> None:
    """Refuse what is not a model."""
    if hasattr(model, "by") and isinstance(model, Mapping):
        raise ClusterError(
            "`model` holds a model for each group, and this takes one. Pass `model[key]`, with "
            "the rows of that group."
        )
    if not isinstance(model, KMeansModel):
        raise ClusterError(
            f"`model` is {type(model).__name__}. Pass what `fit`, `KChoice.model()` or "
            "`KMeansModel.load` gives. From a fit with `by`, take one group's: `models[key]`."
        )
