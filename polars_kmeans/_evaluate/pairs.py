"""Distances between rows, a slab of rows at a time."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.tiles import lay_out
from polars_kmeans._methods.pruning import middle

_SLAB_WORK, _SLAB_SUMS = 2**28, 2**19
_FEW_CELLS, _WORTH_MIRRORING, _WINDOW = 40, 2000, 32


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
        pool.run(lambda rows: use(rows, _sums(others, rows, edges, False)[0]), slabs, title=title)


def _sums(
    others: "kernels.pairs.Others", rows: slice, edges: Array, mirror: bool
) -> tuple[Array, Array]:
    block = Block.of(others.points[rows], others.weights[rows])
    sums, mirrored = np.zeros((len(edges) - 1, *block.weights.shape)), np.empty(edges[-1] * mirror)
    halves, echo = (
        lay_out(others.halves[rows], block.tiles),
        np.zeros((kernels.pairs.RUN * mirror, block.lanes)),
    )
    kernels.pairs.sum_by_cell(
        block.tiles, halves, block.weights, others, edges, sums, echo, mirrored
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

    for done in range(0, len(slabs), _WINDOW):
        progress.advance(title, done, len(slabs))
        window = slabs[done : done + _WINDOW]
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
