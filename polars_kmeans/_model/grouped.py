"""A model for each group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from os import PathLike
from typing import Any, Self

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.columns import side_by_side
from polars_kmeans._data.groups import Groups
from polars_kmeans._features.select import Missing
from polars_kmeans._model import storage
from polars_kmeans._model.document import document_of_groups, groups_from
from polars_kmeans._model.fitted import Fitted
from polars_kmeans._model.labels import Outputs
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._model.names import named
from polars_kmeans._model.predict import predict_groups
from polars_kmeans._model.watch import OnFault, Training, looked_at
from polars_kmeans._prepare.baseline import Baseline
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans.errors import ClusterError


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
    _baseline: Baseline  # of all groups together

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
        storage.save(
            path, storage.GROUPS, document_of_groups(self._keys, self._runs, self._baseline)
        )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote. No code in the file is ever run."""
        return cls(*storage.load(path, storage.GROUPS, groups_from))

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
