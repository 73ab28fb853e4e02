"""The models that users hold: of one table, or of each group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from html import escape
from os import PathLike
from threading import Lock
from typing import Any, Self, get_args

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.frames import (
    Compute,
    Frame,
    attach,
    key_names,
    numbered,
    side_by_side,
    without_nulls,
)
from polars_kmeans._data.groups import Groups
from polars_kmeans._features.select import Inputs, Missing
from polars_kmeans._model import file
from polars_kmeans._model.checks import OnFault, Training, looked_at, warn_once
from polars_kmeans._model.file import document_of, document_of_groups, fitted_from, groups_from
from polars_kmeans._model.fitted import Fitted, named, renamed
from polars_kmeans._model.predict import Distance, Outputs, predict, predict_groups
from polars_kmeans._model.reference import Reference
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans.errors import ClusterError, check_choice, warn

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
        return self._recipe.preparation()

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
        file.save(path, file.MODEL, document_of(self._fitted))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model that `save` wrote. No code in the file is ever run."""
        return cls(file.load(path, file.MODEL, fitted_from))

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


@dataclass(frozen=True, eq=False, repr=False)
class GroupedModel(Mapping[Any, KMeansModel]):
    """What `fit(by=)` gives: a mapping from each group's key to its model.

    With several `by` columns, a key is a tuple.

    Examples
    --------
    >>> frame = pl.DataFrame({"shop": [*"aaabbb"], "x": [0, 2, 9, 10, 30, 34]})
    >>> models = frame.cluster.fit(k=2, by="shop")
    >>> models["b"].centers["x"].round(6).to_list()
    [32.0, 10.0]
    """

    _keys: pl.DataFrame  # a row for each group
    _runs: tuple[Fitted, ...]  # each holds consecutive groups
    _baseline: Reference  # of all groups together

    @property
    def by(self) -> list[str]:
        """The columns that make the groups."""
        return self._keys.columns

    @property
    def features(self) -> list[str]:
        """The names of the columns that were clustered."""
        return [feature.name for feature in self._recipe.encoding.features]

    @property
    def centers(self) -> pl.DataFrame:
        """The keys, `cluster` and the features, in the data's units."""
        return self._table(lambda run: run.recipe.restore(run.centers))

    @property
    def clusters(self) -> pl.DataFrame:
        """The keys, `cluster`, `size` and `wcss`."""
        return self._table(
            lambda run: [pl.Series("size", run.sizes.ravel()), pl.Series("wcss", run.wcss.ravel())]
        )

    def to_sql(
        self, table: str | Sequence[str], dialect: str = "duckdb", *, name: str = "cluster"
    ) -> str:
        """One SELECT that labels each row by its group's model. See `KMeansModel.to_sql`."""
        from polars_kmeans._model.sql import model_sql

        return model_sql(self._runs, self._keys.get_columns(), table, dialect, name)

    def save(self, path: str | PathLike[str]) -> None:
        """Write all the models as one file. If that fails, a file that was there stays whole."""
        file.save(path, file.GROUPS, document_of_groups(self._keys, self._runs, self._baseline))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote. No code in the file is ever run."""
        return cls(*file.load(path, file.GROUPS, groups_from))

    def __len__(self) -> int:
        return self._keys.height

    def __iter__(self) -> Iterator[Any]:
        return iter(self._numbers)

    def __getitem__(self, key: Any) -> KMeansModel:
        single = len(self.by) == 1 and isinstance(key, tuple) and len(key) == 1
        group = self._numbers[key[0] if single else key]
        run = int(self._starts.searchsorted(group, "right")) - 1
        return KMeansModel(self._runs[run].alone(group - int(self._starts[run])))

    __eq__, __hash__ = object.__eq__, object.__hash__

    def _summary(self) -> str:
        return f"GroupedModel: {len(self):,} groups by {', '.join(self.by)}."

    def __repr__(self) -> str:
        return f"{self._summary()}\n{self.centers}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._summary())}</p>{self.centers._repr_html_()}"

    @property
    def _recipe(self) -> Recipe:
        """The first groups' recipe. All read the same columns."""
        return self._runs[0].recipe

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        keys = self._keys.rows() if len(self.by) > 1 else self._keys.to_series().to_list()
        return dict(zip(keys, range(len(self)), strict=True))

    @cached_property
    def _starts(self) -> Array:
        """The first group of each run, and then their count."""
        return np.cumsum([0, *(len(run.centers) for run in self._runs)])

    def _table(self, columns: Callable[[Fitted], list[pl.Series]]) -> pl.DataFrame:
        parts = []
        for start, run in zip(self._starts, self._runs, strict=False):
            groups, clusters = np.indices(run.sizes.shape, np.int32).reshape(2, -1)
            labels = named(pl.Series("cluster", clusters), run.names)
            table = side_by_side([*self._keys[start + groups], labels, *columns(run)])
            parts.append(table.filter(run.sizes.ravel() > 0))
        return pl.concat(parts, how="diagonal")

    def _predict(
        self,
        frame: pl.DataFrame,
        outputs: Outputs,
        missing: Missing | None,
        unknown: Callable[[str], None],
        report: OnFault,
    ) -> list[pl.Series]:
        """The label columns for a frame that holds the features, and then the keys."""
        if frame.is_empty():
            return outputs.nulls(0)
        some_rows = frame[seen := looked_at(frame.height)]
        frame, groups = Groups.split(frame, len(self.by))
        numbers = self._find(groups.keys)
        for group in np.flatnonzero(numbers < 0)[:1]:
            unknown(groups.name(int(group)))
        groups, numbers = groups.take(numbers.argsort()), np.sort(numbers)
        runs, parts = self._starts.searchsorted(numbers, "right") - 1, []
        for some, rows in groups.batches(
            self._recipe.encoding.width, np.diff(runs).nonzero()[0] + 1
        ):
            if (run := runs[some.start]) < 0:
                parts.append(outputs.nulls(len(rows)))
            else:
                fitted = self._runs[run].take(numbers[some] - self._starts[run])
                parts.append(
                    predict_groups(fitted, outputs, frame[rows], groups.counts[some], missing)
                )
        series = [groups.in_place(column) for column in zip(*parts, strict=True)]
        self._look(some_rows, series[0][seen], report)
        return series

    @cached_property
    def _training(self) -> Training:
        k = max(run.sizes.shape[1] for run in self._runs)
        sizes = np.zeros((len(self), k), self._runs[0].sizes.dtype)
        for start, run in zip(self._starts, self._runs, strict=False):
            sizes[start : start + len(run.sizes), : run.sizes.shape[1]] = run.sizes
        return Training(self._baseline, sizes, np.concatenate([run.n_rows for run in self._runs]))

    def _look(self, frame: pl.DataFrame, labels: pl.Series, report: OnFault) -> None:
        census, n_keys = self._baseline.census, len(self.by)
        values = census.values(census.encoding.numbers(frame[:, :-n_keys]))
        self._training.look(
            values, lambda: self._places(self._find(frame[:, -n_keys:]), labels), report
        )

    def _places(self, groups: Array, labels: pl.Series) -> Array:
        """For each row with a label, the place of its cluster among those of all groups."""
        firsts = groups * self._training.sizes.shape[1]
        return (labels.to_physical().cast(pl.Int64) + pl.Series(firsts)).drop_nulls().to_numpy()

    def _find(self, keys: pl.DataFrame) -> Array:
        """The number of the group with each of these keys, or -1."""
        own = pl.DataFrame([*map(pl.Series.alias, map(_comparable, self._keys), keys.columns)])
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
                f"{self._keys.dtypes}. Cast them."
            ) from error
        return found["group"].cast(pl.Int64).fill_null(-1).to_numpy()


def _comparable(keys: pl.Series) -> pl.Series:
    return keys.cast(pl.String) if keys.dtype in (pl.Categorical, pl.Enum) else keys


def with_predictions(
    frame: Frame,
    model: KMeansModel | GroupedModel,
    name: str = "cluster",
    distance: Distance = False,
    flags: bool = False,
    missing: Missing | None = None,
) -> Frame:
    """The frame with its labels. A lazy one is labelled batch by batch."""
    if not isinstance(model, GroupedModel):
        check_model(model)
    check_choice("missing", missing, (None, *get_args(Missing)))
    runs = model._runs if isinstance(model, GroupedModel) else (model._fitted,)
    schema: pl.Schema = frame.collect_schema()
    inputs: Inputs = runs[0].recipe.inputs(frame.lazy())
    keys: list[str] = key_names(schema, getattr(model, "by", None))
    k = max(int(run.ks.max()) for run in runs)
    outputs: Outputs = Outputs(name, distance, flags, k, runs[0].names).beside(
        schema, [*inputs.selection.schema, *keys]
    )
    report = warn_once(in_stretches=isinstance(frame, pl.LazyFrame))
    compute: Compute = partial(predict, runs[0], outputs, missing=missing, report=report)
    if isinstance(model, GroupedModel):
        unknown = partial(_warn_of_unknown_group, Lock())
        compute = partial(
            model._predict, outputs=outputs, missing=missing, unknown=unknown, report=report
        )
    labelled = attach(frame, [*inputs.columns, *keys], compute, outputs.schema, row_by_row=True)
    return without_nulls(labelled, name) if missing == "drop" else labelled


def _warn_of_unknown_group(once: Lock, key: str) -> None:
    if once.acquire(blocking=False):
        warn(f"Some groups, such as {key}, have no model, so their rows get a null label.")
