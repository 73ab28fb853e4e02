"""The models that users hold: of one table, or of each group."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, Self, get_args

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.frames import Frame, attach, key_names, numbered, without_nulls
from polars_kmeans._features.select import Missing
from polars_kmeans._model import file, printed
from polars_kmeans._model.fitted import EVIDENCE, Evidence, Fitted, Model
from polars_kmeans._model.predict import Distance, Outputs, Predictor, predict
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans.errors import ClusterError, check_choice, result


class _PublicModel:
    """What a model offers whether or not it has groups."""

    _model: Model

    @property
    def features(self) -> list[str]:
        """The names of the columns that were clustered."""
        return [feature.name for feature in self._recipe.encoding.features]

    @property
    def weights(self) -> str | None:
        """The column that weighed the rows, if there was one and the model's file records it."""
        return self._model.runs[0].weights

    @property
    def centers(self) -> pl.DataFrame:
        """Any keys, `cluster`, and the features in the data's units.

        A category has a column for each level's share.
        """
        return self._model.table(lambda run: run.recipe.restore(run.assigner.centers))

    @property
    def clusters(self) -> pl.DataFrame:
        """Any keys, `cluster`, `size` and `wcss`. With weights, `size` is the total weight."""

        def columns(run: Fitted) -> list[pl.Series]:
            sizes, wcss = run.statistics.sizes.flatten(), run.statistics.wcss.flatten()
            return [pl.Series("size", sizes), pl.Series("wcss", wcss)]

        return self._model.table(columns)

    def to_sql(
        self, table: str | Sequence[str], dialect: str = "duckdb", *, name: str = "cluster"
    ) -> str:
        """One SELECT of a table's columns and the label that `predict` gives. It needs sqlglot.

        Parameters
        ----------
        table
            A name such as "customers" or "sales.customers", or a list of its parts.
        dialect
            "duckdb", "sqlite", "postgres", "mysql", "clickhouse", "spark", "databricks",
            "bigquery" or "snowflake".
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

        return model_sql(self._model.runs, self._model.keys.get_columns(), table, dialect, name)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON. If that fails, a file that was there stays whole."""
        file.save(path, self._model)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model that `save` wrote. No code in the file is ever run."""
        return cls(file.load(path, grouped=issubclass(cls, GroupedModel)))  # type: ignore[call-arg]

    @property
    def _recipe(self) -> Recipe:
        return self._model.recipe

    def __repr__(self) -> str:
        return printed.as_text(self._model)

    def _repr_html_(self) -> str:
        return printed.as_html(self._model)


@result
class KMeansModel(_PublicModel):
    """Cluster centres, with the preparation that leads to them. It holds no training row."""

    _model: Model

    @property
    def k(self) -> int:
        """The number of clusters."""
        return self._model.k

    @property
    def scale(self) -> str | Mapping[str, str]:
        """The `scale` of the fit."""
        return copy(self._recipe.scale)

    @property
    def preparation(self) -> pl.DataFrame:
        """For each `column` that was considered: whether it is `used`, and its `treatment`."""
        return self._recipe.preparation()

    @property
    def metric(self) -> str:
        """The metric of the fit."""
        return self._recipe.metric

    @property
    def wcss(self) -> float:
        """The within-cluster sum of squares, in the fitted space, without the outliers."""
        return float(self._fitted.statistics.wcss.sum())

    @property
    def total_ss(self) -> float:
        """The sum of squares about one centre, in the fitted space."""
        return float(self._fitted.statistics.total_ss[0])

    @property
    def between_ss(self) -> float:
        """The part of `total_ss` that the clusters explain."""
        return self.total_ss - self.wcss

    @property
    def n_rows(self) -> int:
        """The rows that got a label."""
        return int(self._fitted.statistics.n_rows[0])

    @property
    def n_missing(self) -> int:
        """The rows that were left out for missing values."""
        return int(self._fitted.statistics.n_missing[0])

    @property
    def n_outliers(self) -> int:
        """The rows that were set aside. They have a label, but shaped no centre."""
        return int(self._fitted.statistics.n_outliers[0])

    @property
    def n_iter(self) -> int:
        """The iterations that led from the best start to the centres, at most `max_iter`."""
        return int(self._fitted.statistics.n_iter[0])

    @property
    def converged(self) -> bool:
        """Whether the last descent settled within `max_iter`."""
        return bool(self._fitted.statistics.converged[0])

    @property
    def sample_size(self) -> int | None:
        """The distinct rows that the search saw, or None for all. Its results cover all rows."""
        return int(self._fitted.statistics.sample_size[0]) or None

    @property
    def evidence(self) -> Evidence | None:
        """How plain the clusters are, as in `choose_k`. It is None unless k was recommended."""
        return EVIDENCE[int(self._fitted.statistics.evidence[0])]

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
        fitted = replace(self._fitted, names=_renamed(labels, names))
        return type(self)(replace(self._model, runs=(fitted,)))

    def expr(self) -> pl.Expr:
        """The nearest cluster as an expression, named `cluster`. It streams, as `predict` does.

        Examples
        --------
        >>> model = pl.DataFrame({"x": [0, 1, 2, 10, 11]}).cluster.fit(k=2)
        >>> pl.DataFrame({"x": [9, 3]}).filter(model.expr() == 1)["x"].to_list()
        [9]
        """
        outputs = Outputs(names=self._fitted.names)
        predictor = Predictor(self._model, outputs)
        labels = pl.struct(numbered(self._recipe.columns)).map_batches(
            lambda rows: predictor(rows.struct.unnest())[0],
            outputs.schema["cluster"],
            is_elementwise=True,
        )
        return labels.alias("cluster")

    @property
    def _fitted(self) -> Fitted:
        return self._model.runs[0]

    @property
    def _centers(self) -> Array:
        """The centres in the fitted space."""
        return np.asarray(self._fitted.assigner.centers[0])

    def _predict(self, frame: pl.DataFrame, outputs: Outputs | None = None) -> list[pl.Series]:
        """The label columns for a frame that holds the features by position, without a check."""
        return predict(self._model, frame, outputs or Outputs())


def _renamed(labels: tuple[str, ...], names: Mapping[Any, str]) -> tuple[str, ...]:
    """The labels with new names, which are given by the clusters' numbers or present labels."""
    if not isinstance(names, Mapping):
        raise ClusterError(f"`names` is {names!r}. Use a mapping, such as {{0: 'Loyal'}}.")
    numbers: dict[object, int] = {key: c for c, label in enumerate(labels) for key in (c, label)}
    found = [*labels]
    for key, name in names.items():
        if key not in numbers:
            raise ClusterError(
                f"There is no cluster {key!r}: they run from 0 to {len(labels) - 1}."
            )
        if not isinstance(name, str):
            raise ClusterError(f"The name for cluster {key!r} is {name!r}. Use a string.")
        found[numbers[key]] = name
    ((commonest, count),) = Counter(found).most_common(1)
    if count > 1:
        raise ClusterError(f"Two clusters would be called {commonest!r}. Give each its own name.")
    return tuple(found)


@result
class GroupedModel(_PublicModel, Mapping[Any, KMeansModel]):
    """What `fit(by=)` gives: a mapping from each group's key to its model.

    With several `by` columns, a key is a tuple. A time that is finer than Python's microseconds
    is a NumPy value.

    Examples
    --------
    >>> frame = pl.DataFrame({"shop": [*"aaabbb"], "x": [0, 2, 9, 10, 30, 34]})
    >>> models = frame.cluster.fit(k=2, by="shop")
    >>> models["b"].centers["x"].round(6).to_list()
    [32.0, 10.0]
    """

    _model: Model

    @property
    def by(self) -> list[str]:
        """The columns that make the groups."""
        return [*self._model.by]

    def __len__(self) -> int:
        return len(self._model.keys)

    def __iter__(self) -> Iterator[Any]:
        return (key if len(key) > 1 else key[0] for key in self._numbers)

    def __getitem__(self, key: Any) -> KMeansModel:
        parts = key if isinstance(key, tuple) else (key,)
        if (number := self._numbers.get(tuple(map(_key_part, parts)))) is None:
            raise KeyError(key)
        return KMeansModel(self._model.group(number))

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getstate__(self) -> dict[str, Model]:
        return {"_model": self._model}  # a NaN among the keys would come back as another object

    @cached_property
    def _numbers(self) -> dict[tuple[Any, ...], int]:
        keys = zip(*map(_key_parts, self._model.keys), strict=True)
        return {key: number for number, key in enumerate(keys)}


def _key_parts(keys: pl.Series) -> list[Any]:
    """A column of keys as Python values that differ wherever the keys do."""
    values = keys.to_list()
    if keys.dtype == pl.Time or getattr(keys.dtype, "time_unit", None) == "ns":
        exact = np.datetime64 if keys.dtype == pl.Datetime else np.timedelta64
        for row, ticks in enumerate(keys.to_physical()):
            if ticks and ticks % 1000:
                values[row] = exact(ticks, "ns")
    return [*map(_key_part, values)]


def _key_part(value: Any) -> Any:
    """The one spelling of a key by which a dictionary finds it."""
    if isinstance(value, float | np.floating) and math.isnan(value):
        return math.nan  # it equals nothing, but is found by identity
    if isinstance(value, np.datetime64 | np.timedelta64):
        coarse = value.astype(f"{value.dtype.char}8[us]")
        return coarse.item() if coarse == value else value
    return value


def check_model(model: object) -> None:
    """Refuse what is not the model of one table."""
    if isinstance(model, GroupedModel):
        raise ClusterError(
            "`model` holds a model for each group, and this takes one. Pass `model[key]`, with "
            "the rows of that group."
        )
    inner_model(model)


def inner_model(model: object) -> Model:
    """The inside of a model, with groups or without. Anything else is refused."""
    if not isinstance(model, _PublicModel):
        raise ClusterError(
            f"`model` is {type(model).__name__}. Pass what `fit`, `KChoice.model()` or "
            "`KMeansModel.load` gives. From a fit with `by`, take one group's: `models[key]`."
        )
    return model._model


def with_predictions(
    frame: Frame,
    model: KMeansModel | GroupedModel,
    name: str = "cluster",
    distance: Distance = False,
    flags: bool = False,
    missing: Missing | None = None,
) -> Frame:
    """The verb `predict`. A lazy frame is labelled batch by batch."""
    inner: Model = inner_model(model)
    check_choice("missing", missing, (None, *get_args(Missing)))
    schema = frame.collect_schema()
    features: dict[str, pl.DataType] = inner.recipe.checked_types(frame, schema)
    keys: list[str] = key_names(schema, inner.by)
    outputs = Outputs(name, distance, flags, inner.k, inner.runs[0].names)
    outputs = outputs.beside(schema, protected=[*features, *keys])
    predictor = Predictor(inner, outputs, missing, lazy=isinstance(frame, pl.LazyFrame))
    columns = [*inner.recipe.columns, *keys]
    labelled = attach(frame, columns, predictor, outputs.schema, row_by_row=True)
    return without_nulls(labelled, name) if missing == "drop" else labelled
