"""Distances between rows, and between two vectors."""

from typing import get_args

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from polars_kmeans._data import progress
from polars_kmeans._data.columns import numbered, read
from polars_kmeans._evaluate.pairs import all_pairs
from polars_kmeans._options import Options
from polars_kmeans._prepare.metrics import Metric, check_metric, distance_under
from polars_kmeans._prepare.select import Columns
from polars_kmeans._prepare.space import embed
from polars_kmeans.errors import ClusterError, check_choice

MOST_ROWS = 20_000


def distances_of(
    frame: pl.DataFrame | pl.LazyFrame, columns: Columns, options: Options
) -> pl.DataFrame:
    """The verb `distances`."""
    inputs = options.inputs(frame.lazy(), columns)
    if isinstance(frame, pl.LazyFrame):  # a long table need not be read to be refused
        values = frame.select(numbered(inputs.columns)).head(MOST_ROWS + 1).collect()
    else:
        values = read(frame, inputs.columns)
    if values.height > MOST_ROWS:
        raise ClusterError(
            f"`distances` is limited to {MOST_ROWS:,} rows, which make 200 million pairs, and the "
            "frame has more. Sample it, or use `predict(distance=True)` for distances to centres."
        )
    space = embed(values, inputs, options)
    rows = space.rows.astype(np.int32)
    with progress.shown(None):
        distances = all_pairs(space.take(np.arange(len(rows))))
    return pl.DataFrame(
        {
            "i": rows.repeat(np.arange(len(rows))[::-1]),
            "j": np.concatenate([rows[:0], *(rows[i:] for i in range(1, len(rows)))]),
            "distance": distance_under(options.metric, distances**2)
            if options.settings.spherical
            else distances,
        }
    )


def distance(a: ArrayLike, b: ArrayLike, metric: Metric = "euclidean") -> float:
    """The distance between two vectors.

    Parameters
    ----------
    a, b
        Numbers, equally many in each.
    metric
        "euclidean"; "cosine" or "correlation" for one minus that similarity; or "haversine" for
        the kilometres between two places, each a latitude and a longitude.

    Examples
    --------
    >>> pk.distance([7, 3], [2, -9])
    13.0
    """
    check_choice("metric", metric, get_args(Metric))
    try:
        pair = np.array([a, b], dtype=float)
    except (TypeError, ValueError) as error:
        raise ClusterError(f"`a` and `b` must be numbers, equally many in each: {error}") from error
    if pair.ndim != 2 or not pair.size or not np.isfinite(pair).all():
        raise ClusterError(
            f"`a` and `b` must be flat vectors of finite numbers, not {a!r} and {b!r}."
        )
    check_metric(metric, pair.shape[1])
    frame = (
        pl.DataFrame(pair, orient="row")
        if metric == "haversine"
        else pl.DataFrame({"vector": pair})
    )
    options = Options.of_space({"scale": "none", "metric": metric, "outliers": "keep"})
    found = distances_of(frame, (frame.columns,), options)["distance"]
    if found.is_empty():
        raise ClusterError(f"`a` or `b` has no direction, so the {metric} distance is undefined.")
    return float(found.item())
