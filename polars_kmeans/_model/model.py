"""A fitted model."""

from dataclasses import dataclass
from functools import partial
from html import escape
from os import PathLike
from typing import Self

import numpy as np
import polars as pl

from polars_kmeans._data.attach import Frame, attach
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.columns import numbered, unclaimed
from polars_kmeans._model import storage
from polars_kmeans._model.fitted import Fitted
from polars_kmeans._model.labels import Outputs
from polars_kmeans._model.predict import predict
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans.errors import ClusterError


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
    def scale(self) -> str:
        """The scaling applied inside the fit, or "none"."""
        return self._recipe.scale

    @property
    def metric(self) -> str:
        """The metric of the fit."""
        return self._recipe.metric

    @property
    def centers(self) -> pl.DataFrame:
        """`cluster` and the features, in the data's units. A category has a share per level."""
        columns = [self._numbers(), *self._recipe.restore(self._centers)]
        taken: dict[str, None] = {}
        for series in reversed(columns):  # the user's own names keep their spelling
            taken[unclaimed(series.name, taken)] = None
        return pl.DataFrame([*map(pl.Series.alias, columns, reversed(taken))])

    @property
    def clusters(self) -> pl.DataFrame:
        """`cluster`, `size` and `wcss`. In a weighted fit, `size` is the total weight."""
        sizes, wcss = self._fitted.sizes[0].copy(), self._fitted.wcss[0].copy()
        return pl.DataFrame({"cluster": self._numbers(), "size": sizes, "wcss": wcss})

    @property
    def wcss(self) -> float:
        """The within-cluster sum of squares, in the fitted space, over all usable rows."""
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
        """The rows that were clustered."""
        return int(self._fitted.n_rows[0])

    @property
    def n_missing(self) -> int:
        """The rows that were left out for missing values."""
        return int(self._fitted.n_missing[0])

    @property
    def n_iter(self) -> int:
        """The iterations of the fit's last stage."""
        return int(self._fitted.n_iter[0])

    @property
    def converged(self) -> bool:
        """Whether that stage ended before `max_iter`."""
        return bool(self._fitted.converged[0])

    @property
    def sample_size(self) -> int | None:
        """The distinct rows that the search saw, or None for all. Its results cover all rows."""
        return int(self._fitted.sample_size[0]) or None

    def expr(self) -> pl.Expr:
        """The nearest cluster as an expression, named `cluster`. It streams, as `predict` does.

        Examples
        --------
        >>> model = pl.DataFrame({"x": [0, 1, 2, 10, 11]}).cluster.fit(k=2)
        >>> pl.DataFrame({"x": [9, 3]}).filter(model.expr() == 1)["x"].to_list()
        [9]
        """
        features = pl.struct(numbered(self._recipe.columns))
        return features.map_batches(
            lambda rows: self._predict(rows.struct.unnest())[0], pl.Int32, is_elementwise=True
        ).alias("cluster")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON. If that fails, a file that was there stays whole."""
        storage.save(path, self._fitted)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model that `save` wrote. No code in the file is ever run."""
        return cls(storage.load(path))

    def _numbers(self) -> pl.Series:
        return pl.Series("cluster", range(self.k), pl.Int32)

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


def check_model(model: object) -> None:
    """Refuse what is not a model."""
    if not isinstance(model, KMeansModel):
        raise ClusterError(
            f"`model` is {type(model).__name__}. Pass what `fit`, `KChoice.model()` or "
            "`KMeansModel.load` gives."
        )


def with_predictions(frame: Frame, model: KMeansModel, name: str, distance: bool) -> Frame:
    """The verb `predict`."""
    check_model(model)
    inputs = model._recipe.inputs(frame.lazy())
    outputs = Outputs.of(frame.collect_schema(), inputs.selection.schema, name, distance)
    compute = partial(model._predict, outputs=outputs)
    return attach(frame, inputs.columns, compute, outputs.schema, row_by_row=True)
