"""The table's columns: those that describe the clusters, and what became of each."""

from dataclasses import replace

import polars as pl

from polars_kmeans._evaluate.labelled import Group
from polars_kmeans._evaluate.variables import is_categorical
from polars_kmeans._report.clustering import Clustering

_MOST_LEVELS = 60  # as many as a country has regions; more are names or free text
_ROWS_PER_LEVEL = 3  # with fewer, the levels name rows


def fitted_columns(found: Clustering) -> Group:
    """The features as the fit saw them."""
    return found.labelled.collect(found.features)[0]


def described_columns(found: Clustering) -> Group:
    """The features as a reader knows them, and then the other columns that can be profiled."""
    labelled, columns = found.labelled, found.familiar_features
    taken = {*columns, *labelled.taken, found.request.truth}
    columns |= {v.name: v.name for v in found.frame if v.name not in taken and _can_describe(v)}
    return labelled.collect(columns)[0]


def _can_describe(values: pl.Series) -> bool:
    values, dtype = values.alias("").drop_nulls(), values.dtype
    if is_categorical(dtype):
        return 1 < values.n_unique() <= min(_MOST_LEVELS, max(len(values) / _ROWS_PER_LEVEL, 2))
    return (dtype.is_numeric() or dtype.is_temporal()) and bool(values.min() != values.max())


def readable(group: Group) -> Group:
    """Without embeddings, whose positions mean nothing alone, and with 0/1 columns as levels."""
    single = [values for values in group.columns if not values.dtype.is_nested()]
    return replace(group, columns=[*map(_as_levels, single)])


def _as_levels(values: pl.Series) -> pl.Series:
    own = values.alias("")
    is_flag = own.dtype.is_integer() and (own.min(), own.max()) == (0, 1)
    return own.cast(pl.String).alias(values.name) if is_flag else values


def roles(found: Clustering, fitted: Group, described: Group) -> pl.DataFrame:
    """What became of each column, the features first."""
    request, recipe = found.request, found.recipe
    others: dict[str | None, str] = {v.name: "described only" for v in described.columns}
    others |= {request.truth: "known classes", request.options.weights: "weights"}
    rows: dict[str, tuple[pl.DataType, str, int | None]] = {}
    for values in fitted.columns:
        role = "clustered on" if found.model else "compared on"
        role += ", through an expression" * (values.name in recipe.computed)
        rows[values.name] = values.dtype, role, _missing(values)
    for name, dtype in found.frame.schema.items():
        if name != found.label:
            rows.setdefault(name, (dtype, others.get(name, "not used"), None))
    table = [(name, str(dtype.base_type()), *rest) for name, (dtype, *rest) in rows.items()]
    return pl.DataFrame(table, ["column", "type", "role", "missing"], orient="row")


def _missing(values: pl.Series) -> int:
    return (values.alias("").fill_nan(None) if values.dtype.is_float() else values).null_count()
