"""Distances between rows, a slab of rows at a time, and between two vectors."""

from collections.abc import Callable
from itertools import pairwise
from typing import get_args

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import Array, Block, lay_out
from polars_kmeans._data.frames import numbered, read
from polars_kmeans._features.select import Columns
from polars_kmeans._methods.assign import middle
from polars_kmeans._options import Options
from polars_kmeans._prepare.plan import Metric, check_metric, distance_under
from polars_kmeans._space import embed
from polars_kmeans.errors import ClusterError, check_choice

MOST_ROWS = 20_000
_SLAB_WORK = 2**28  # multiplications: a slab is done soon enough to show progress or be stopped
_SLAB_SUMS = 2**19  # a few megabytes
_FEW_CELLS = 40  # whose sums for all rows fit in memory
_WORTH_MIRRORING = 2000  # rows
_SLABS_AT_ONCE = 32


def for_each_slab(
    values: Array, weights: Array, edges: Array, use: Callable[[slice, Array], None], title: str
) -> None:
    """Call `use(rows, sums)`, where `sums[c, i]` adds row `i`'s weighted distances to cell `c`.

    Cell `c` is `values[edges[c] : edges[c + 1]]`.
    """
    n, width = values.shape
    if not n:
        return
    points = np.subtract(values, middle(values), dtype=float)  # near 0, products seldom cancel
    others = kernels.pairs.Others(points, np.einsum("ij,ij->i", points, points) / 2, weights)
    size = min(_SLAB_WORK // (n * (width + 8)), _SLAB_SUMS // len(edges), max(n // 32, 256))
    size = max(size // 32, 2) * 32
    if len(edges) <= _FEW_CELLS and n >= _WORTH_MIRRORING:
        use(slice(0, n), _by_symmetry(others, edges, size, title))
    else:
        slabs = [slice(start, min(start + size, n)) for start in range(0, n, size)]
        pool.run(lambda rows: use(rows, _sums(others, rows, edges)[0]), slabs, title=title)


def _sums(
    others: "kernels.pairs.Others", rows: slice, edges: Array, mirror: bool = False
) -> tuple[Array, Array]:
    """The rows' sums by cell. If `mirror`, also each other row's sum of distances to these."""
    block = Block.of(others.points[rows], others.weights[rows])
    halves = lay_out(others.halves[rows], block.tiles)
    sums = np.zeros((len(edges) - 1, *block.weights.shape))
    mirrored = np.empty(edges[-1] if mirror else 0)
    by_lane = np.zeros((kernels.pairs.RUN if mirror else 0, block.lanes))
    kernels.pairs.sum_by_cell(
        block.tiles, halves, block.weights, others, edges, sums, by_lane, mirrored
    )
    return sums.reshape(len(sums), -1)[:, : block.n_rows], mirrored


def _by_symmetry(others: "kernels.pairs.Others", edges: Array, size: int, title: str) -> Array:
    """With few cells all the sums fit in memory, so each distance can serve both its rows."""
    sums = np.zeros((len(edges) - 1, edges[-1]))
    slabs = [
        (cell, slice(start, min(start + size, end)))
        for cell, (first, end) in enumerate(pairwise(edges.tolist()))
        for start in range(first, end, size)
    ]

    def onward(slab: tuple[int, slice]) -> tuple[Array, Array]:
        return _sums(others, slab[1], np.maximum(edges, slab[1].start), mirror=True)

    for done in range(0, len(slabs), _SLABS_AT_ONCE):
        progress.advance(title, done, len(slabs))
        window = slabs[done : done + _SLABS_AT_ONCE]
        for (cell, rows), (own, mirrored) in zip(window, pool.run(onward, window), strict=True):
            sums[:, rows] += own
            sums[cell, rows.stop :] += mirrored[rows.stop :]
    return sums


def all_pairs(values: Array) -> Array:
    """The distance of every pair i < j, in the order of i and then j."""
    n = len(values)
    distances = np.empty(n * (n - 1) // 2)

    def keep(rows: slice, sums: Array) -> None:
        for i, to_all in enumerate(np.ascontiguousarray(sums.T), rows.start):
            first = i * (2 * n - i - 1) // 2
            distances[first : first + n - 1 - i] = to_all[i + 1 :]

    for_each_slab(values, np.ones(n), np.arange(n + 1), keep, "Distances")
    return distances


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
    if options.settings.spherical:
        distances = distance_under(options.metric, distances**2)
    firsts = rows.repeat(np.arange(len(rows))[::-1])
    seconds = np.concatenate([rows[:0], *(rows[i:] for i in range(1, len(rows)))])
    return pl.DataFrame({"i": firsts, "j": seconds, "distance": distances})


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
    is_place = metric == "haversine"
    frame = pl.DataFrame(pair, orient="row") if is_place else pl.DataFrame({"vector": pair})
    options = Options.of_space({"scale": "none", "metric": metric, "outliers": "keep"})
    found = distances_of(frame, (frame.columns,), options)["distance"]
    if found.is_empty():
        raise ClusterError(f"`a` or `b` has no direction, so the {metric} distance is undefined.")
    return float(found.item())
