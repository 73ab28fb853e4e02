"""Each cluster's distribution of a column, summarised to a size that a chart can hold."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_kmeans._data import pool
from polars_kmeans._evaluate.codes import Coded, as_categories
from polars_kmeans._evaluate.variables import Variable
from polars_kmeans.errors import ClusterError

Values = NDArray[np.floating]

MOST_LEVELS = 12


def box_statistics(variables: Sequence[Variable], labels: Coded, budget: int) -> list[pl.DataFrame]:
    """Tukey's box for each variable and cluster, from all rows.

    About `budget` outliers are listed in all; `thinned` says where there were more.
    """
    most = max(4, min(200, budget // (len(variables) * len(labels.levels))))
    return [
        pl.DataFrame(
            [{"cluster": cluster, **_box(values, most)} for cluster, values in clusters],
            schema_overrides={"cluster": labels.levels.dtype, "outliers": pl.List(pl.Float64)},
        )
        for clusters in _sorted_by_cluster(variables, labels)
    ]


def silhouette_bars(widths: Variable, labels: Coded, budget: int) -> pl.DataFrame:
    """Each cluster's `size`, rows `scored`, `mean` and falling `widths`, about `budget` in all."""
    (clusters,) = _sorted_by_cluster([widths], labels)
    density = budget / sum(len(values) for _, values in clusters)
    sizes = dict(zip(labels.levels, labels.counts.tolist(), strict=False))
    bars = [
        {
            "cluster": cluster,
            "size": sizes[cluster],
            "scored": len(values),
            "mean": values.mean(),
            "widths": _spaced(values[::-1], max(2, int(density * len(values)))).tolist(),
        }
        for cluster, values in clusters
    ]
    return pl.DataFrame(bars, schema_overrides={"cluster": labels.levels.dtype})


def level_shares(values: pl.Series, labels: Coded) -> pl.DataFrame:
    """The `rows` of each `cluster` at each `level`, and their `share` of the cluster."""
    coded = Coded.of(as_categories(values, "columns"))
    counts = coded.against(labels)[:, :-1]
    names = [*coded.levels.cast(pl.String), "(missing)"]
    ranked = np.argsort(-counts.sum(axis=1), kind="stable")[: np.count_nonzero(counts.any(axis=1))]
    common = ranked if len(ranked) <= MOST_LEVELS else ranked[: MOST_LEVELS - 1]
    levels = [(names[i], counts[i]) for i in sorted(common)]
    if len(rare := ranked[len(common) :]):
        levels.append((f"({len(rare)} others)", counts[rare].sum(axis=0)))
    return pl.concat(
        pl.DataFrame(
            {
                "cluster": labels.levels,
                "level": name,
                "rows": rows,
                "share": rows / labels.counts[:-1],
            }
        )
        for name, rows in levels
    )


def _sorted_by_cluster(
    variables: Sequence[Variable], labels: Coded
) -> Iterator[list[tuple[Any, Values]]]:
    """For each variable, the clusters that have finite values, with those values in order."""
    order = labels.codes.astype(np.int16).argsort(kind="stable")  # a radix sort, at 16 bits
    *members, _ = np.split(order, labels.counts.cumsum()[:-1])
    for variable in variables:
        parts = pool.run(partial(_sorted_finite, variable.values), members)
        clusters = zip(labels.levels, parts, strict=True)
        if not (filled := [(cluster, values) for cluster, values in clusters if len(values)]):
            raise ClusterError(
                f"Column {variable.name!r} has no values in the labelled rows. Leave it out."
            )
        yield filled


def _sorted_finite(column: Values, rows: NDArray[np.intp]) -> Values:
    values = column[rows]
    values.sort()
    return values[values.searchsorted(-np.inf, "right") : values.searchsorted(np.inf)]


def _box(values: Values, most: int) -> dict[str, Any]:
    q1, median, q3 = (_quantile(values, share) for share in (0.25, 0.5, 0.75))
    first = values.searchsorted(q1 - 1.5 * (q3 - q1))
    end = values.searchsorted(q3 + 1.5 * (q3 - q1), "right")
    sides = [np.unique(values[:first]), np.unique(values[end:])]
    return {
        "size": len(values),
        "low": min(values[first], q1),
        "q1": q1,
        "median": median,
        "q3": q3,
        "high": max(values[end - 1], q3),
        "outliers": [value for side in sides for value in _spaced(side, most // 2).tolist()],
        "thinned": max(map(len, sides)) > most // 2,
    }


def _quantile(values: Values, share: float) -> float:
    """NumPy's default quantile, of values that are already in order."""
    below, fraction = divmod(share * (len(values) - 1), 1)
    return float(np.quantile(values[int(below) : int(below) + 2], fraction))


def _spaced(values: Values, count: int) -> Values:
    """At most `count` values at even ranks, with the first and the last."""
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(np.intp)]
