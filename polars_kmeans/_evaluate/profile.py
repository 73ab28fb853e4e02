"""What sets each cluster apart: its means and level shares against those of all rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_kmeans._data.attach import with_nulls
from polars_kmeans._data.columns import By
from polars_kmeans._evaluate.codes import Coded
from polars_kmeans._evaluate.labelled import Group, read_groups
from polars_kmeans._evaluate.variables import Variable, is_categorical, variables
from polars_kmeans._prepare.select import Columns

_NOTABLE = 0.4  # standard deviations from the overall mean
_TRAITS_IN_A_SENTENCE = 3


def profile(
    frame: pl.LazyFrame, columns: Columns, *, label: str = "cluster", by: By = None
) -> pl.DataFrame:
    """A row for each cluster and column, or each level of a categorical column.

    `mean` is the cluster's mean, or its share of the level, and `overall` that of all labelled
    rows; `text` and `overall_text` are the two written out. `z` is their difference in overall
    standard deviations. `explained` is the share of the column's variance that lies between the
    clusters. Missing values are left out column by column.
    """
    groups = read_groups(frame, columns, label, by)
    return pl.concat(group.keyed(group_profile(group)) for group in groups)


def group_profile(group: Group) -> pl.DataFrame:
    """The profile of one group, cluster by cluster."""
    columns = [None if is_categorical(each.dtype) else variables([each]) for each in group.columns]
    moments = iter(_moments([each for own in columns for each in own or ()], group.labels))
    parts = []
    for values, own in zip(group.columns, columns, strict=True):
        if own is None:
            parts += _level_shares(values, group.labels)
        else:
            parts += [_means(variable, group.labels, next(moments)) for variable in own]
    return pl.concat(parts).sort("cluster", maintain_order=True)


def sentences(table: pl.DataFrame) -> list[str]:
    """A plain sentence for each cluster of one group's profile, on its most marked traits."""
    return [_sentence(rows) for rows in table.partition_by("cluster")]


def _moments(numbers: list[Variable], labels: Coded) -> NDArray[np.float64]:
    """The count, mean and variance of the finite values, by variable and cluster."""
    found = np.zeros((3, len(numbers), len(labels.levels) + 1))
    if numbers:
        each = pl.exclude("code")
        columns = {str(i): _finite(variable.values) for i, variable in enumerate(numbers)}
        aggregates = {" n": each.count(), " mean": each.mean(), " var": each.var(ddof=0)}
        table = (
            pl.LazyFrame({"code": labels.codes, **columns})
            .group_by("code")
            .agg(expr.name.suffix(suffix) for suffix, expr in aggregates.items())
            .collect()
        )
        values = table.drop("code").fill_null(0).to_numpy()
        found[:, :, table["code"].to_numpy()] = values.T.reshape(3, len(numbers), -1)
    return found[:, :, :-1].swapaxes(0, 1)


def _finite(values: NDArray[np.floating]) -> pl.Series:
    finite = np.isfinite(values)
    return pl.Series(values) if finite.all() else with_nulls(values, np.flatnonzero(~finite))


def _means(variable: Variable, labels: Coded, moments: NDArray[np.float64]) -> pl.DataFrame:
    counts, means, variances = moments
    table, between, total = _contrast(labels, counts, means, variances, variable.text)
    return _described(table, variable.name, None, between, total)


def _level_shares(values: pl.Series, labels: Coded) -> list[pl.DataFrame]:
    """Each level as a 0/1 indicator. The column's variance is the sum of theirs."""
    coded = Coded.of(values)
    counts = coded.against(labels)[:-1, :-1]
    sizes = counts.sum(axis=0).astype(np.float64)
    shares = counts / np.maximum(sizes, 1) if len(counts) else np.zeros((1, len(sizes)))
    contrasts = [_contrast(labels, sizes, p, p * (1 - p), lambda p, _: f"{p:.0%}") for p in shares]
    tables, between, total = zip(*contrasts, strict=True)
    levels = coded.levels.cast(pl.String).to_list() or [None]
    return [
        _described(table, values.name, level, sum(between), sum(total))
        for table, level in zip(tables, levels, strict=True)
    ]


def _contrast(
    labels: Coded,
    counts: NDArray[np.float64],
    means: NDArray[np.float64],
    variances: NDArray[np.float64],
    write: Callable[[float, float], str],
) -> tuple[pl.DataFrame, float, float]:
    """The clusters' means against the overall one, and the between and total sums of squares."""
    overall = float(counts @ means / max(counts.sum(), 1))
    between = float(counts @ (means - overall) ** 2)
    total = between + float(counts @ variances)
    spread = float(np.sqrt(total / max(counts.sum() - 1, 1)))
    if spread <= 1e-14 * abs(overall):  # a constant column, but for rounding in its means
        spread = between = total = 0.0
    texts = [
        write(mean, spread) if count else None for mean, count in zip(means, counts, strict=True)
    ]
    table = pl.DataFrame({"cluster": labels.levels, "size": labels.counts[:-1]}).with_columns(
        mean=pl.Series(np.where(counts > 0, means, np.nan), nan_to_null=True),
        overall=pl.lit(overall if counts.any() else None, pl.Float64),
        text=pl.Series(texts, dtype=pl.String),
        overall_text=pl.lit(write(overall, spread) if counts.any() else None, pl.String),
    )
    z = (pl.col("mean") - overall) / (spread or np.inf)
    return table.with_columns(z=z), between, total


def _described(
    table: pl.DataFrame, name: str, level: str | None, between: float, total: float
) -> pl.DataFrame:
    return table.select(
        "cluster",
        "size",
        pl.lit(name).alias("column"),
        pl.lit(level, pl.String).alias("level"),
        "mean",
        "overall",
        "z",
        pl.lit(between / total if total else 0.0).alias("explained"),
        "text",
        "overall_text",
    )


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
