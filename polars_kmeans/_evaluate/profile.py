"""What sets each cluster apart: its means and level shares against those of all rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_kmeans._data.attach import with_nulls
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.distinct import ROUNDING
from polars_kmeans._evaluate.agreement import unit_weight
from polars_kmeans._evaluate.codes import Coded
from polars_kmeans._evaluate.labelled import Group
from polars_kmeans._evaluate.variables import Variable, is_categorical, variables

_NOTABLE = 0.4  # standard deviations from the overall mean
_TRAITS_IN_A_SENTENCE = 3


class _Trait(NamedTuple):
    """A variable, or one level of a category as a 0/1 indicator."""

    column: str
    level: str | None
    write: Callable[[float, float], str]
    moments: Array  # the size, mean and variance in each cluster


def profile(groups: list[Group]) -> pl.DataFrame:
    """The verb `profile`."""
    return pl.concat(group.keyed(group_profile(group)) for group in groups)


def group_profile(group: Group) -> pl.DataFrame:
    """A row for each cluster and trait. Missing values are left out column by column."""
    columns = [None if is_categorical(each.dtype) else variables([each]) for each in group.columns]
    moments = iter(_moments([each for own in columns for each in own or ()], group.labels))
    traits = []
    for values, own in zip(group.columns, columns, strict=True):
        if own is None:
            traits += _levels(values, group.labels)
        else:
            traits += [_Trait(each.name, None, each.text, next(moments)) for each in own]
    return _contrast(traits, group.labels)


def sentences(table: pl.DataFrame) -> list[str]:
    """A plain sentence for each cluster of one group's profile, on its most marked traits."""
    return [_sentence(rows) for rows in table.partition_by("cluster")]


def _moments(numbers: list[Variable], labels: Coded) -> Array:
    """The size, mean and variance of the finite values, by variable and cluster."""
    found = np.zeros((3, len(numbers), len(labels.levels) + 1))
    if numbers:
        columns = {str(i): _finite(variable.values) for i, variable in enumerate(numbers)}
        rows = pl.LazyFrame({"code": labels.codes, "weight": labels.weights, **columns})
        aggregates = _aggregates(pl.exclude("code", "weight"), labels.weights is not None)
        named = (expr.name.suffix(f" {i}") for i, expr in enumerate(aggregates))
        table = rows.group_by("code").agg(named).collect()
        values = np.nan_to_num(table.drop("code").to_numpy())
        found[:, :, table["code"].to_numpy()] = values.T.reshape(3, len(numbers), -1)
    return found[:, :, :-1].swapaxes(0, 1)


def _aggregates(values: pl.Expr, weighted: bool) -> list[pl.Expr]:
    if not weighted:
        return [values.count(), values.mean(), values.var(ddof=0)]
    size = values.is_not_null().cast(pl.Float64).dot("weight")
    mean = values.dot("weight") / size
    return [size, mean, ((values - mean) ** 2).dot("weight") / size]


def _finite(values: Array) -> pl.Series:
    return with_nulls(values, np.flatnonzero(~np.isfinite(values)))


def _levels(values: pl.Series, labels: Coded) -> list[_Trait]:
    coded = Coded.of(values)
    counts = coded.against(labels)[:-1, :-1]
    sizes = counts.sum(axis=0)
    shares = counts / np.where(sizes > 0, sizes, 1) if len(counts) else np.zeros((1, len(sizes)))
    return [
        _Trait(values.name, level, lambda p, _: f"{p:.0%}", np.array([sizes, p, p * (1 - p)]))
        for level, p in zip(coded.levels.cast(pl.String).to_list() or [None], shares, strict=True)
    ]


def _contrast(traits: list[_Trait], labels: Coded) -> pl.DataFrame:
    """The clusters' means against the overall ones. A category's variance is that of its levels."""
    sizes, means, variances = np.stack([trait.moments for trait in traits], axis=2)
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN stands for no values
        overall = (sizes * means).sum(axis=0) / sizes.sum(axis=0)
        between = (sizes * (means - overall) ** 2).sum(axis=0)
        total = between + (sizes * variances).sum(axis=0)
        spread = np.sqrt(total / (sizes.sum(axis=0) - unit_weight(labels.weights)))
    varies = spread > ROUNDING * abs(overall)
    between, total, spread = np.where(varies, [between, total, spread], 0)
    _, column = np.unique([trait.column for trait in traits], return_inverse=True)
    between, total = (np.bincount(column, squares)[column] for squares in (between, total))
    means = np.where(sizes > 0, means, np.nan)
    cluster, trait = np.indices(means.shape).reshape(2, -1)
    table = {
        "cluster": labels.levels.gather(cluster),
        "size": labels.sizes[cluster],
        "column": pl.Series([each.column for each in traits]).gather(trait),
        "level": pl.Series([each.level for each in traits], dtype=pl.String).gather(trait),
        "mean": means.ravel(),
        "overall": overall[trait],
        "z": ((means - overall) / np.where(varies, spread, np.inf)).ravel(),
        "explained": (between / np.where(total > 0, total, 1))[trait],
        "text": pl.concat(_written(traits, row, spread) for row in means),
        "overall_text": _written(traits, overall, spread).gather(trait),
    }
    return pl.DataFrame(table).fill_nan(None)


def _written(traits: list[_Trait], values: Array, spreads: Array) -> pl.Series:
    each = zip(traits, values.tolist(), spreads.tolist(), strict=True)
    texts = [None if np.isnan(value) else one.write(value, spread) for one, value, spread in each]
    return pl.Series(texts, dtype=pl.String)


def _sentence(rows: pl.DataFrame) -> str:
    # A level that is rare says less than the one that is common in its place.
    marked = rows.filter(
        pl.col("z").abs() >= _NOTABLE, pl.col("level").is_null() | (pl.col("z") > 0)
    )
    strongest = marked.sort(pl.col("z").abs().round(9), descending=True, maintain_order=True)
    top = strongest.unique("column", keep="first", maintain_order=True).head(_TRAITS_IN_A_SENTENCE)
    traits = [_trait(row) for row in top.iter_rows(named=True)]
    if not traits:
        return "Close to the overall average in every column."
    listed = " and ".join(filter(None, [", ".join(traits[:-1]), traits[-1]]))
    return f"{listed[0].upper()}{listed[1:]}."


def _trait(row: dict[str, Any]) -> str:
    comparison = f"({row['text']} against {row['overall_text']} overall)"
    if row["level"] is not None:
        return f"more often {row['column']} = {row['level']} {comparison}"
    degree = "very " if abs(row["z"]) >= 1.5 else ""
    return f"{degree}{'high' if row['z'] > 0 else 'low'} {row['column']} {comparison}"
