"""The one view of a labelled frame: its labels, weights, groups and columns, seen through a model.

A weight counts as copies: 3 is three equal rows, and 0 is none. A row lighter than 1 matters less
in a mean, but is still one whole row, and so is never its own neighbour.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, cast

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.frames import (
    By,
    Column,
    check_name,
    describe,
    key_names,
    read,
    unclaimed,
)
from polars_kmeans._data.groups import Groups
from polars_kmeans._data.sampling import members
from polars_kmeans._features.encode import check_weight_range
from polars_kmeans._features.feature import Feature
from polars_kmeans._features.select import Columns, check_weights, places, select
from polars_kmeans._features.text import rating_words
from polars_kmeans._model.model import GroupedModel, KMeansModel, check_model, with_predictions
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.steps import Globe, MissingCodes
from polars_kmeans.errors import ClusterError

AnyModel = KMeansModel | GroupedModel

MAX_LEVELS = 1_000  # a table of two such columns still has only a million cells
_MOST_ANSWERS = 40  # spellings in a column of ratings
_SMALL = 2**16  # labels up to this are counted in an array, which is quicker than hashing


@dataclass(frozen=True)
class Coded:
    """A categorical column as its sorted `levels` and each row's position among them.

    A null has the code `len(levels)`. Rows may have positive `weights`, which count as copies.
    """

    levels: pl.Series
    codes: Array
    weights: Array | None = None

    @classmethod
    def of(cls, values: pl.Series) -> Self:
        """Encode a column that has a limited number of levels."""
        name, values = values.name, values.alias("level")
        if values.dtype == pl.Categorical:
            values = values.cast(pl.String)
        if (small := small_codes(values)) is not None:
            present = np.bincount(small) > 0
            levels = _limited(pl.Series("level", np.flatnonzero(present), values.dtype), name)
            return cls(levels, small if present.all() else (np.cumsum(present) - 1)[small])
        levels = _limited(values.unique().drop_nulls().sort(), name)
        if levels.is_empty():
            return cls(levels, np.zeros(len(values), dtype=np.intp))
        positions = pl.int_range(len(levels), eager=True)
        codes = values.replace_strict(levels, positions, default=len(levels), return_dtype=pl.Int64)
        return cls(levels, codes.to_numpy())

    @cached_property
    def counts(self) -> Array:
        """The number of rows at each level, and then of nulls."""
        return np.bincount(self.codes, minlength=len(self.levels) + 1)

    @cached_property
    def sizes(self) -> Array:
        """The rows at each level, or their weight."""
        if self.weights is None:
            return self.counts[:-1]
        return np.bincount(self.codes, self.weights, len(self.counts))[:-1]

    @cached_property
    def members(self) -> list[Array]:
        """The rows at each level."""
        return members(self.codes, self.counts)[:-1]

    def means(self, values: Array) -> Array:
        """The mean of finite values at each level, and then a 0 for the nulls."""
        weighted = values if self.weights is None else values * self.weights
        totals = np.bincount(self.codes, weighted, len(self.counts))
        return np.asarray(totals / np.append(np.where(self.sizes > 0, self.sizes, 1), np.inf))

    def take(self, rows: Array) -> "Coded":
        """The rows at these positions."""
        weights = None if self.weights is None else self.weights[rows]
        return Coded(self.levels, self.codes[rows], weights)

    def against(self, other: "Coded") -> Array:
        """The sizes of each pair of levels, by the other's weights. Nulls come last."""
        height, width = len(self.levels) + 1, len(other.levels) + 1
        cells = np.bincount(self.codes * width + other.codes, other.weights, height * width)
        return cells.reshape(height, width)

    def decode(self, codes: Array) -> pl.Series:
        """The values that these codes stand for."""
        return self.levels.extend_constant(None, 1).gather(codes)


def _limited(levels: pl.Series, name: str) -> pl.Series:
    if len(levels) > MAX_LEVELS:
        raise ClusterError(
            f"Column {name!r} has {len(levels):,} distinct values, and at most "
            f"{MAX_LEVELS:,} can be told apart. Merge its rare values, or bin it."
        )
    return levels


def small_codes(labels: pl.Series) -> Array | None:
    """The labels as they are, if all are small whole numbers and so need no hashing."""
    if not labels.dtype.is_integer() or labels.has_nulls() or labels.is_empty():
        return None
    small = cast(int, labels.min()) >= 0 and cast(int, labels.max()) <= _SMALL
    return labels.cast(pl.Int64).to_numpy() if small else None


def as_categories(values: pl.Series, argument: str) -> pl.Series:
    """A column of labels or classes. Whole floats pass, as pandas needs them for NaN."""
    if values.dtype.is_float():
        known = values.alias("").fill_nan(None)
        if (known.is_finite() & (known == known.round())).all():
            return known.cast(pl.Int64).alias(values.name)
    elif not values.dtype.is_nested() and values.dtype not in (pl.Object, pl.Duration, pl.Binary):
        return values
    raise ClusterError(
        f"`{argument}` is {values.name!r}, which holds {values.dtype} values and not categories. "
        "Name a column of whole numbers or text, or bin this one."
    )


@dataclass(frozen=True)
class Group:
    """Rows whose labels come from one fit.

    Columns keep the user's names. Many Series methods read a name like `^a$` as a pattern, so
    rename a column before computing with it.
    """

    keys: list[pl.Series]
    columns: list[pl.Series]
    labels: Coded
    label: str
    is_labelled: bool = True  # if not, all rows are one cluster
    periods: Mapping[str, float] = field(default_factory=dict)  # of the columns that wrap
    places: Sequence[tuple[str, str]] = ()  # the names of each latitude and its longitude
    ratings: Mapping[str, Feature] = field(default_factory=dict)  # of the columns of such words
    model: KMeansModel | None = None

    @property
    def name(self) -> str:
        """The group's `by` values, in words."""
        return group_name(self.keys)

    def has_amounts(self, column: pl.Series) -> bool:
        """Whether a column has a mean and a spread, as a rating has, rather than levels."""
        return column.name in self.ratings or not is_categorical(column.dtype)

    def take(self, rows: Array) -> "Group":
        """The rows at these positions."""
        columns = [values.alias("").gather(rows).alias(values.name) for values in self.columns]
        return replace(self, columns=columns, labels=self.labels.take(rows))

    def labelled(self) -> "Group":
        """The rows that have a label."""
        known = self.labels.codes < len(self.labels.levels)
        return self if known.all() else self.take(known.nonzero()[0])

    def as_map(self) -> "Group":
        """If the columns are a latitude and its longitude, with east across and north up."""
        is_place = tuple(values.name for values in self.columns) in self.places
        return replace(self, columns=self.columns[::-1]) if is_place else self

    def keyed(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with the group's `by` values in front."""
        keys = (
            key.new_from_index(0, len(table)).alias(unclaimed(key.name, table.columns))
            for key in self.keys
        )
        return pl.DataFrame([*keys, *table])


class Labelled:
    """A frame, with the names of its labels, groups and weights. Nothing is read yet.

    A model supplies what the call leaves out: the labels, if the frame has no `cluster` column
    or if `relabel`, the groups, the weights and the columns. It also knows which values mean
    "missing", and which columns wrap. If `label` is None, all rows are one cluster.
    """

    def __init__(
        self,
        frame: pl.DataFrame | pl.LazyFrame,
        label: str | None,
        by: By = None,
        weights: str | None = None,
        model: AnyModel | None = None,
        relabel: bool = False,
    ) -> None:
        schema = frame.collect_schema()
        if label is not None:
            check_name("label", label)
        if model is not None:
            by = _keys_of(model, key_names(schema, by))
            if weights is None and model.weights in schema:
                weights = model.weights
            if label == "cluster" and (relabel or label not in schema or label in model.features):
                label = unclaimed(label, model.features)
                frame = with_predictions(frame, model, label)  # type: ignore[type-var]
        if label is not None and label not in frame.collect_schema():
            raise ClusterError(
                f"`label` is {label!r}, but there is no such column. Add one with `kmeans` or "
                f"`predict`, or name another. {describe(schema)}"
            )
        check_weights(frame.lazy(), weights)
        self.frame, self.label, self.weights, self.model = frame, label, weights, model
        self.by = key_names(schema, by)

    @property
    def taken(self) -> list[str]:
        """The columns that have a role here, and so are not described by default."""
        return [name for name in (self.label, self.weights, *self.by) if name is not None]

    def columns(self, named: Columns) -> dict[str, Column]:
        """The named columns. With none, the model's features, or else the numeric columns."""
        if self.model is not None and not named:
            return self.model._recipe.inputs(self.frame.lazy()).selection.columns
        return select(self.frame.lazy(), named, exclude=self.taken).columns

    def read(self, named: Columns) -> list[Group]:
        """The groups, with the named columns or the usual ones."""
        return self.collect(self.columns(named))

    def collect(self, columns: Mapping[str, Column]) -> list[Group]:
        """Run the frame once, and split it into the groups that have a label, in order of key."""
        labels = pl.repeat(0, pl.len()) if self.label is None else self.label
        weights = [] if self.weights is None else [self.weights]
        table = read(self.frame, [labels, *columns.values(), *weights, *self.by])
        if weights:
            table = table.filter(read_weights(table.to_series(len(columns) + 1)) > 0)
        if table.is_empty():
            raise ClusterError("The frame has no rows. Check the filters that led to it.")
        ratings = _ratings(map(pl.Series.alias, table.get_columns()[1:], columns))
        groups = [self._group(part, [*columns], keys, ratings) for part, keys in self._split(table)]
        if labelled := [group for group in groups if len(group.labels.levels)]:
            return labelled
        raise ClusterError(
            f"Column {self.label!r} is all null, so there are no clusters. Fit them first."
        )

    def model_of(self, keys: Iterable[pl.Series]) -> KMeansModel | None:
        """The model of the group that has these `by` values."""
        if isinstance(self.model, GroupedModel):
            return self.model.get(tuple(key[0] for key in keys))
        return self.model

    @cached_property
    def _places(self) -> list[tuple[str, str]]:
        return places(self.frame.collect_schema())

    def _split(self, table: pl.DataFrame) -> list[tuple[pl.DataFrame, list[pl.Series]]]:
        if not self.by:
            return [(table, [])]
        table, groups = Groups.split(table, len(self.by))
        order = groups.keys.with_row_index().sort(groups.keys.columns, nulls_last=True)["index"]
        rows = groups.each()
        return [(table[rows[i]], [*map(pl.Series.alias, groups.keys[i], self.by)]) for i in order]

    def _group(
        self,
        part: pl.DataFrame,
        names: list[str],
        keys: list[pl.Series],
        ratings: dict[str, Feature],
    ) -> Group:
        label, model = self.label or "", self.model_of(keys)
        values, *columns = map(pl.Series.alias, part, [label, *names])
        weights = None if self.weights is None else read_weights(part.to_series(-1))
        labels = replace(Coded.of(as_categories(values, "label")), weights=weights)
        is_labelled = self.label is not None
        group = Group(keys, columns, labels, label, is_labelled, {}, self._places, ratings, model)
        return group if model is None else as_modelled(group, model._recipe)


def group_name(keys: Iterable[pl.Series]) -> str:
    """The first row of some key columns, as "shop = north, year = 2024"."""
    return ", ".join(f"{key.name} = {'null' if key[0] is None else key[0]}" for key in keys)


def _keys_of(model: AnyModel, by: list[str]) -> list[str]:
    """The columns that make the groups, which a model for each group knows."""
    if not isinstance(model, GroupedModel):
        check_model(model)
        return by
    if by and {*by} != {*model.by}:
        raise ClusterError(f"`by` is {by}, but the model's groups are {model.by}. Leave `by` out.")
    return model.by


def read_weights(values: pl.Series) -> Array:
    """A column of weights, checked, with 0 for a missing one."""
    weights = values.cast(pl.Float64).fill_nan(0).fill_null(0).to_numpy()
    check_weight_range(weights)
    return weights


def unit_weight(weights: Array | None) -> float:
    """The weight that a row shares with itself: one copy, or all of it if it is lighter."""
    return 1.0 if weights is None else float(np.average(weights.clip(max=1), weights=weights))


def _ratings(columns: Iterable[pl.Series]) -> dict[str, Feature]:
    """The columns of rating words, each with the numbers that a fit would give them."""
    levels = {}
    for column in columns:
        values = column.alias("")
        # The first rows spare free text the cost of finding all its values.
        if is_text(values.dtype) and values.head(1000).n_unique() <= _MOST_ANSWERS:
            distinct = values.unique().drop_nulls().cast(pl.String)
            if len(distinct) < _MOST_ANSWERS:
                levels[column.name] = distinct.to_list()
    worded = rating_words(levels)
    return {name: Feature(name, "rating", words=words) for name, words in worded.items()}


def is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def is_categorical(dtype: pl.DataType) -> bool:
    """Whether a column of this type has levels rather than amounts."""
    return dtype == pl.Boolean or is_text(dtype)


def as_modelled(group: Group, recipe: Recipe) -> Group:
    """The group as a recipe sees it: its missing codes, ratings, cycles and places."""
    owners, globes = recipe.encoding.owners, (s for s in recipe.steps if isinstance(s, Globe))
    places = [(owners[globe.latitude].name, owners[globe.longitude].name) for globe in globes]
    ratings = {each.name: each for each in recipe.encoding.features if each.kind == "rating"}
    return replace(
        group,
        columns=[_without_missing_codes(values, recipe) for values in group.columns],
        periods=recipe.cyclic,
        places=[*places, *group.places],
        ratings={**group.ratings, **ratings},
    )


def _without_missing_codes(column: pl.Series, recipe: Recipe) -> pl.Series:
    """Any column. If it is a feature, null takes the place of the values that mean "missing"."""
    encoding, step, values = recipe.encoding, recipe.find(MissingCodes), column.alias("")
    names = [feature.name for feature in encoding.features]
    if column.name not in names or column.name in recipe.computed:
        return column
    position = names.index(column.name)
    feature = encoding.features[position]
    codes = np.empty(0) if step is None else step.of_column(encoding.slices[position].start)
    if is_text(values.dtype) and feature.missing_words:
        missing = feature.is_missing(values)
    elif len(codes):
        precision = pl.Float32 if encoding.precision == "float32" else pl.Float64
        missing = np.isin(feature.encode(values, precision)[:, 0], codes)
    else:
        return column
    return values.zip_with(pl.Series(~missing), values.clear(1)).alias(column.name)
