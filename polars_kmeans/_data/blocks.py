"""Blocks: rows laid out in tiles for the kernels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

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
        # Always a read-only view, as Polars' own arrays are, or Numba would compile twice.
        kernels.tiles.place(np.broadcast_to(values, values.shape), tiles)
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


MOST_VALUES = 2**20  # in a block, so that it stays in the cache from one step to the next
FEWEST_ROWS = 8192  # or else each block's totals would cost as much as its rows
_WORTH_A_THREAD = 2**15  # values; fewer are done before a thread would wake
_NO_ROWS = np.empty(0, np.intp)
_ALL_OBSERVED = np.empty((0, 0, 0), np.int8)


def most_rows(width: int) -> int:
    """The size of a full block."""
    return max(MOST_VALUES // width, FEWEST_ROWS)


def block_rows(n_rows: int, width: int) -> int:
    """Rows per block. It ignores the thread count, so that sums are always made in one order."""
    n_values = n_rows * width
    for_size = -(-n_rows // most_rows(width))
    count = for_size
    if n_values >= _WORTH_A_THREAD:
        count = max(count, min(n_values // (8 * _WORTH_A_THREAD) + 1, 8))
        count += count % 2  # which two cores share evenly
    return max(-(-n_rows // max(count, 1)), 1)


class OutlierRows(NamedTuple):
    """Outliers: rows that get a label, though their weight has been taken from them."""

    rows: Array = _NO_ROWS
    weights: Array = np.empty(0)


@dataclass(eq=False)
class Block:
    """Some rows. Each span of tiles is a separate table; most blocks have one span.

    A missing cell is NaN until the block is prepared. Then it is a number that `observed` hides.
    """

    tiles: Array
    weights: Array
    spans: Array
    n_rows: int
    missing: Array | None = None  # flags rows that get no label
    extremes: Array = field(default_factory=lambda: np.empty((2, 0)))  # of each raw column
    even: bool = False  # whether it is one table whose rows all have weight 1
    notes: dict[object, Any] = field(default_factory=dict)  # what passes leave for the next
    incomplete: Array = field(default_factory=_NO_ROWS.view)  # the rows that hold a NaN
    observed: Array | None = None  # like the tiles: 1 for a cell that has a value
    outliers: OutlierRows = field(default_factory=OutlierRows)
    full_weights: Array | None = None  # in a sample whose weights are evened out: the rows' own

    @classmethod
    def of(cls, values: Array, weights: Array, counts: Array | None = None) -> Self:
        """A block of finite values: one table, or consecutive tables with `counts` rows."""
        lanes = kernels.vector.LANES
        if counts is None or len(counts) == 1:
            spans = spans_of(np.array([len(values)]), lanes)
        else:
            spans, slots = spans_of(counts, lanes), slots_of(counts, lanes)
            source, spread = np.zeros(spans[-1, 1] * lanes, np.intp), np.zeros(spans[-1, 1] * lanes)
            source[slots], spread[slots] = np.arange(len(values)), weights
            values, weights = values.take(source, axis=0), spread
        tiles = empty_tiles(len(values), values.shape[1], values.dtype)
        place(values, tiles, 0.0)
        return cls(tiles, lay_out(weights, tiles), spans, len(values))

    @classmethod
    def of_raw(cls, values: Array, weights: Array, counts: Array | None = None) -> Self:
        """As `of`, for values in which a missing cell is NaN."""
        block = cls.of(values, weights, counts)
        block.incomplete = np.flatnonzero(np.isnan(block.tiles).any(axis=1))
        return block

    @property
    def lanes(self) -> int:
        return int(self.tiles.shape[2])

    def cut(self, first: int, last: int) -> "Block":
        """Some of the tiles, as a block that shares this one's memory."""
        weights = self.weights[first:last]
        part = Block(self.tiles[first:last], weights, np.array([[0, len(weights)]]), weights.size)
        start, end = self.incomplete.searchsorted([first * self.lanes, last * self.lanes])
        part.incomplete = self.incomplete[start:end] - first * self.lanes
        if self.observed is not None and not self.observed[first:last].all():
            part.observed = self.observed[first:last]
        return part

    def copy(self) -> "Block":
        """The same rows, to be changed."""
        tiles = empty_tiles(self.weights.size, self.tiles.shape[1], self.tiles.dtype)
        tiles[:] = self.tiles
        return replace(self, tiles=tiles, notes={})

    def counts(self, spans: Array) -> Array:
        """How many rows of each span have a weight."""
        running = np.concatenate([[0], np.cumsum(np.count_nonzero(self.weights, axis=1))])
        return np.diff(running[spans]).ravel()

    def by_tile(self, by_span: Array) -> Array:
        """A value for each span, repeated for each of its tiles."""
        return by_span.repeat(self.spans[:, 1] - self.spans[:, 0], axis=0)

    def by_row(self, by_span: Array) -> Array:
        """A number for each span, in a shape that broadcasts against the rows."""
        return (by_span if len(by_span) == 1 else self.by_tile(by_span))[:, None]

    def among_all(self, labels: Array, k: int) -> Array:
        """Labels within each span as positions in one list of all the spans' clusters."""
        if len(self.spans) == 1:
            return labels
        offsets: Array = self.by_tile(np.arange(len(self.spans), dtype=np.int32) * k)[:, None]
        return labels + offsets

    def per_row(self, dtype: DTypeLike) -> Array:
        """Room for a value for each row."""
        return np.empty(self.weights.shape, dtype)

    def take(self, rows: Array) -> Array:
        """These rows as a matrix."""
        if len(rows) > self.n_rows // 4:
            return self.values().take(rows, axis=0)
        return self.tiles[rows // self.lanes, :, rows % self.lanes]

    def values(self) -> Array:
        """All rows as a matrix."""
        rows = np.ascontiguousarray(self.tiles.swapaxes(1, 2))
        return rows.reshape(-1, self.tiles.shape[1])[: self.n_rows]

    def usable(self) -> Array:
        """Which rows get a label."""
        if self.missing is None:
            return np.ones(self.n_rows, bool)
        usable: Array = self.missing.ravel()[: self.n_rows] == 0
        return usable

    def n_usable(self) -> Array:
        """How many such rows each span has."""
        if self.missing is None:
            return np.array([self.n_rows])
        ends = np.minimum(self.spans * self.lanes, self.n_rows)
        return np.ravel(np.diff(np.append(0, np.cumsum(self.usable()))[ends]))

    def fill(self, columns: Mapping[int, Array]) -> Array:
        """Copy in these columns, find the incomplete rows, and return each column's extremes."""
        _, width, lanes = self.tiles.shape
        dtype, n_rows = self.tiles.dtype, self.n_rows
        # The kernel reads by address. As arguments, each number of columns would compile anew.
        held = [np.ascontiguousarray(each, dtype).reshape(n_rows) for each in columns.values()]
        addresses = np.zeros(width, np.uint64)
        addresses[[*columns]] = [each.ctypes.data for each in held]
        low, high = np.full((width, lanes), np.inf, dtype), np.full((width, lanes), -np.inf, dtype)
        flags = np.zeros(self.weights.shape, np.int8)
        kernels.tiles.fill(self.tiles, addresses, n_rows, flags, low, high)
        self.incomplete = np.flatnonzero(flags.view(bool).ravel()[:n_rows])
        self.tiles[n_rows // lanes :, :, n_rows % lanes :] = 0
        return np.array([low.min(axis=1), high.max(axis=1)], float)

    def leave_out(self, rows: Array) -> None:
        """Give these rows no weight and no label."""
        if len(rows):
            missing = (
                np.zeros(self.weights.shape, np.int8) if self.missing is None else self.missing
            )
            self.missing, self.even = missing.copy(), False
            self.missing.flat[rows] = 1
            self.weights = np.where(self.missing, 0.0, self.weights)

    def mark_outliers(self, marked: Array) -> None:
        """Take the weight from the rows that this mask marks."""
        marked = marked.ravel()[: self.n_rows] & self.usable()
        marked[self.outliers.rows] = False
        if len(rows := np.flatnonzero(marked)):
            self.outliers = OutlierRows(
                *map(np.append, self.outliers, (rows, self.weights.flat[rows]))
            )
            self.weights, self.even = self.weights.copy(), False
            self.weights.flat[rows] = 0

    def readmit(self) -> "Block":
        """The same rows, with the outliers' weights given back."""
        weights = self.weights.copy()
        weights.flat[self.outliers.rows] = self.outliers.weights
        return replace(self, weights=weights, outliers=OutlierRows())

    def mask_missing(self) -> None:
        """Put 0 for each NaN, and note which cells those are. A row with no value is left out."""
        if not len(rows := self.incomplete):
            return
        cells, self.incomplete = (rows // self.lanes, slice(None), rows % self.lanes), _NO_ROWS
        seen = (values := self.tiles[cells]) == values
        self.tiles[cells] = np.where(seen, values, 0)
        self.leave_out(rows[~seen.any(axis=1)])
        if not (seen := seen | ~self.usable()[rows, None]).all():
            self.observed = np.ones(self.tiles.shape, np.int8)
            self.observed[cells] = seen

    def to_all(self, centers: Array) -> Array:
        """The squared distances from each row to every centre of its span, as a matrix."""
        distances = empty_tiles(self.weights.size, centers.shape[1], float)
        kernels.nearest.to_all(self.tiles, self.mask, self.spans, centers, distances)
        return replace(self, tiles=distances).values()

    def measure(self, centers: Array, labels: Array) -> tuple[Array, Array]:
        """Each row's squared distance to its own centre, and each cluster's WCSS, in Float64."""
        tiles = self.completed(centers, labels)
        distances, wcss = self.per_row(float), np.empty(centers.shape[:-1])
        listed, labels = centers.reshape(wcss.size, -1), self.among_all(labels, centers.shape[-2])
        kernels.nearest.measure(tiles, self.weights, listed, labels, distances, wcss.ravel())
        return distances, wcss

    def as_if_complete(self, distances: Array) -> Array:
        """Squared distances, scaled up so that rows with missing cells exceed a limit as often.

        A sum of m squares has mean m and deviation √(2m), and limits lie about two deviations out.
        """
        if self.observed is None:
            return distances
        width, counts = self.tiles.shape[1], self.observed.sum(axis=1).clip(1)
        return np.asarray(
            distances * ((width + np.sqrt(8 * width)) / (counts + np.sqrt(8 * counts)))
        )

    def completed(self, centers: Array, labels: Array) -> Array:
        """The tiles, with each missing cell taken from the row's own centre."""
        if self.observed is None:
            return self.tiles
        filled = empty_tiles(self.weights.size, self.tiles.shape[1], self.tiles.dtype)
        listed, labels = (
            centers.reshape(-1, centers.shape[-1]),
            self.among_all(labels, centers.shape[-2]),
        )
        kernels.nearest.complete(self.tiles, self.observed, listed, labels, filled)
        return filled

    @property
    def mask(self) -> Array:
        """`observed` as kernels take it: empty if no cell is missing."""
        return _ALL_OBSERVED if self.observed is None else self.observed
