"""The table's columns: those that describe the clusters, and what became of each."""

from dataclasses import replace

import polars as pl

from polars_kmeans._features.select import CALENDAR, ROW_NUMBER, why_no_feature
from polars_kmeans._prepare.recipe import treatments
from polars_kmeans._report.clustering import Clustering
from polars_kmeans._view.labelled import Group
from polars_kmeans._view.variables import is_categorical

_MOST_LEVELS = 60  # as many as a country has regions; more are names or free text
_ROWS_PER_LEVEL = 3  # with fewer, the levels name rows


def described_columns(found: Clustering) -> Group:
    """The features as a reader knows them, and then the other columns that can be profiled."""
    columns, schema = found.familiar_features, found.frame.schema
    taken = {*columns, *found.labelled.taken, found.request.truth}
    # Of the reasons for which a column is no feature, only these leave it worth describing.
    named = {name for name in schema if why_no_feature(name, schema) in (None, CALENDAR)}
    named -= taken | {name for name, why in found.recipe.considered.items() if why == ROW_NUMBER}
    others = (v.name for v in found.frame if v.name in named and _can_describe(v))
    return found.group(columns | {name: name for name in others})


def _can_describe(values: pl.Series) -> bool:
    values, dtype = values.alias("").drop_nulls(), values.dtype
    if is_categorical(dtype):
        return 1 < values.n_unique() <= min(_MOST_LEVELS, max(len(values) / _ROWS_PER_LEVEL, 2))
    return (dtype.is_numeric() or dtype.is_temporal()) and bool(values.min() != values.max())


def readable_columns(group: Group) -> Group:
    """Without embeddings, whose positions mean nothing alone. Two-valued codes become levels."""
    single = [values for values in group.columns if not values.dtype.is_nested()]
    return replace(group, columns=[*map(_as_levels, single)])


def _as_levels(values: pl.Series) -> pl.Series:
    own = values.alias("")
    is_flag = own.dtype.is_integer() and ((own == own.min()) != (own == own.max())).all()
    return own.cast(pl.String).alias(values.name) if is_flag else values


def column_roles(found: Clustering, fitted: Group, described: Group) -> pl.DataFrame:
    """What became of each column, the features first."""
    request, done = found.request, dict(treatments(found.recipe)["column", "treatment"].rows())
    rows: dict[str, tuple[pl.DataType, str, int | None, str]] = {}
    for values in fitted.columns:
        computed = values.name in found.recipe.computed
        role = "clustered on" if found.model else "compared on"
        role += ", through an expression" * computed
        treatment = "computed, " * computed + done[values.name]
        rows[values.name] = values.dtype, role, _missing(values), treatment
    others = {values.name: "described only" for values in described.columns}
    special = {request.truth: "known classes", request.options.weights: "weights"}
    for name, dtype in found.frame.schema.items():
        role = special.get(name) or others.get(name, "not used")
        rows.setdefault(name, (dtype, role, None, special.get(name) or done.get(name, "left out")))
    del rows[found.label]
    table = [(name, str(dtype.base_type()), *rest) for name, (dtype, *rest) in rows.items()]
    return pl.DataFrame(table, ["column", "type", "role", "missing", "treatment"], orient="row")


def _missing(values: pl.Series) -> int:
    return (values.alias("").fill_nan(None) if values.dtype.is_float() else values).null_count()
