"""Where rows go in tiles, and copying them there and back."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from polars_kmeans import _kernels as kernels

Array = NDArray[Any]

_MOST_KEPT = 2**20  # weights in an array that later blocks reuse
_WORTH_A_KERNEL = 2**19  # values; fewer are copied sooner than a faster way compiles


def empty_tiles(n_rows: int, width: int, dtype: DTypeLike) -> Array:
    """Room for so many rows, on a cache line's edge so that no vector straddles two."""
    lanes = kernels.vector.LANES
    shape = (-(-n_rows // lanes), width, lanes)
    size = shape[0] * width * lanes * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.__array_interface__["data"][0] % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def place(values: Array, tiles: Array, padding: float) -> None:
    """Copy a matrix into as many columns of tiles, and pad the last tile."""
    (n_rows, width), lanes = values.shape, tiles.shape[2]
    full, rest = divmod(n_rows, lanes)
    plain = values.flags.c_contiguous and tiles.flags.c_contiguous and values.dtype == tiles.dtype
    if plain and width >= lanes and values.size >= _WORTH_A_KERNEL:
        kernels.transposition.place(values, tiles)
    else:
        tiles[:full] = values[: full * lanes].reshape(full, lanes, width).swapaxes(1, 2)
    if rest:
        tiles[full, :, :rest] = values[full * lanes :].T
        tiles[full, :, rest:] = padding


def columns_of(tiles: Array, n_rows: int) -> Array:
    """The rows in tiles as a matrix, transposed."""
    return tiles.swapaxes(0, 1).reshape(tiles.shape[1], -1)[:, :n_rows]


def lay_out(per_row: Array, tiles: Array) -> Array:
    """Weights in the shape `[t, lane]`, with 0 for the padding."""
    laid = np.zeros((len(tiles), tiles.shape[2]))
    laid.ravel()[: len(per_row)] = per_row
    return laid


def unit_weights(n_rows: int, lanes: int) -> Array:
    """A weight of 1 for each row. Blocks share this array, so it is never written to."""
    return (_kept_ones if n_rows <= _MOST_KEPT else _ones)(n_rows, lanes)


def _ones(n_rows: int, lanes: int) -> Array:
    ones = np.ones((-(-n_rows // lanes), lanes))
    ones.ravel()[n_rows:] = 0
    return ones


_kept_ones = lru_cache(maxsize=4)(_ones)


def spans_of(counts: Array, lanes: int) -> Array:
    """The first tile, and the one after the last, for groups that each begin a tile."""
    ends = np.cumsum(lengths := -(-counts // lanes))
    return np.column_stack([ends - lengths, ends])


def slots_of(counts: Array, lanes: int) -> Array:
    """Where each row lands when consecutive groups of rows each begin a tile."""
    leaps = spans_of(counts, lanes)[:, 0] * lanes - (np.cumsum(counts) - counts)
    slots: Array = np.arange(counts.sum()) + np.repeat(leaps, counts)
    return slots


def no_extremes(tiles: Array) -> tuple[Array, Array]:
    """The least and greatest value of each column and lane, before any is seen."""
    low = np.full(tiles.shape[1:], np.inf, tiles.dtype)
    return low, -low


class Columns:
    """Some of a table's columns, kept alive for a kernel that reads them by address.

    As arguments, each number of columns would be a signature to compile.
    """

    def __init__(
        self, columns: Mapping[int, Array], n_rows: int, width: int, dtype: DTypeLike
    ) -> None:
        self._held = [
            np.ascontiguousarray(each, dtype).reshape(n_rows) for each in columns.values()
        ]
        self.addresses = np.zeros(width, np.uint64)
        self.addresses[[*columns]] = [each.ctypes.data for each in self._held]
