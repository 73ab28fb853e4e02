"""Each row's nearest centre, by whichever kernel is fastest. All give the same labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block, empty_tiles, place

FLOAT32_FROM = 200_000  # multiply-adds in a plain pass
INT8_FROM = 13_000  # multiply-adds for one row; fewer take less time than coding it
_ROW_COST = 16  # what else the float32 prefilter does with a row, counted in centres
SAFE = 1e16  # the squares of values beyond this leave Float32's range
MOST_COLUMNS = 2**17  # a dot product of more bytes overflows Int32
_WIDEST_VECTOR = 32  # of any CPU, so that codes made on one machine serve on another
NOTHING = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Centers:
    """Centres, with the forms in which the prefilters need them. Keep one for many blocks."""

    values: Array  # by centre and column, after an axis for the span if a block has several
    ks: Array | None = None  # by span: how many of its first centres are in use, if not all
    prices: Array | None = None  # by span and centre: added to the squared distances

    @cached_property
    def matrix(self) -> Array:
        """The centres of the only span."""
        return self.values.reshape(self.values.shape[-2:])

    @cached_property
    def origin(self) -> Array:
        """The point that the prefilters take off rows and centres, to keep their squares small."""
        return middle(self.matrix)

    @cached_property
    def fit_float32(self) -> bool:
        """Whether the centres lie close enough together for the prefilters."""
        return bool(np.abs(self.matrix - self.origin).max() <= SAFE)

    @cached_property
    def as_float32(self) -> "kernels.prefilters.Float32Centers":
        k, width = self.matrix.shape
        slopes = np.zeros((k + 1, width), np.float32)
        slopes[:k] = -2 * (self.matrix - self.origin)
        squares = np.einsum("cj,cj->c", slopes, slopes) / 4
        squares[k] = 1e38
        # An estimate errs by under `rounding * (|x|² + |c|²)`, and |c|² <= 2|x|² + 2|x - c|².
        # The rest of each margin covers the tag, and the rounding of the exact distance.
        tag, rounding = 2 ** k.bit_length() - 1, (width + 8) * 2.0**-23
        relative, absolute = np.float32(8 * rounding + tag * 2.0**-21), np.float32(5 * rounding)
        return kernels.prefilters.Float32Centers(
            self.origin, slopes, squares, np.int32(tag), relative, absolute
        )

    @cached_property
    def as_int8(self) -> "kernels.prefilters.Int8Centers":
        padded, origin = padded_rows(self.matrix), padded_rows(self.origin[None])[0]
        rounding = np.float32((len(origin) + 32) * 2.0**-22)
        return kernels.prefilters.Int8Centers(origin, codebook(padded, origin), padded, rounding)


def nearest(block: Block, centers: Centers | Array) -> Array:
    """Each row's nearest centre after prices, on the cells that it has. Ties go to the first."""
    if not isinstance(centers, Centers):
        centers = Centers(centers)
    by_span = centers.values.reshape(len(block.spans), *centers.values.shape[-2:])
    n_spans, k, _ = by_span.shape
    ks = np.full(n_spans, k) if centers.ks is None else centers.ks
    labels = block.per_row(np.int32)
    if block.observed is not None or (centers.prices is not None and centers.prices.any()):
        prices = 0.0 if centers.prices is None else centers.prices
        prices = np.where(np.arange(k) < ks[:, None], prices, np.inf)
        kernels.nearest.label_priced(block.tiles, block.mask, block.spans, by_span, prices, labels)
    elif n_spans == 1 and ks[0] == k and _prefilter_pays(block, centers):
        AssignStep(block, k).move(block, centers, labels, NOTHING)
    else:
        kernels.nearest.label(block.tiles, block.spans, by_span, ks, labels)
    return labels


def nearest_distances(block: Block, centers: Centers | Array) -> Array:
    """Each row's squared distance to its nearest centre."""
    values = centers.values if isinstance(centers, Centers) else centers
    return block.measure(values, nearest(block, centers))[0]


def _prefilter_pays(block: Block, centers: Centers) -> bool:
    k = len(centers.matrix)
    return k > 1 and block.tiles.size * k >= FLOAT32_FROM and centers.fit_float32


def int8_pays(k: int, width: int) -> bool:
    """Whether byte codes are the fastest way to many rows' labels."""
    suits = kernels.vector.LANES <= width <= MOST_COLUMNS and kernels.int8.FASTER_THAN_FLOATS
    return suits and (k + _ROW_COST) * width >= INT8_FROM


class AssignStep:
    """The assign step for one block of complete rows, with what it keeps from pass to pass."""

    def __init__(self, block: Block, k: int) -> None:
        self._tiles, self._k = block.tiles, k
        self._previous: Array | None = None  # the centres of the last pass
        self._bounds: Array | None = None  # Hamerly's, while the int8 prefilter makes the passes

    def move(self, block: Block, centers: Centers, labels: Array, totals: Array) -> None:
        """Give each row its nearest centre's label, and move it between the clusters' totals."""
        rows = block.tiles, block.weights, centers.matrix, labels, totals
        if not _prefilter_pays(block, centers):
            kernels.lloyd_steps.assign(*rows)
            self._bounds = None
        elif int8_pays(*centers.matrix.shape):
            if self._bounds is None:
                self._bounds = _first_bounds(block, labels)
            drift = self._drift(centers.matrix)
            self._int8_scratch.contested.fill(-1)
            kernels.prefilters.assign_int8(
                *rows, self._bounds, drift, centers.as_int8, self._int8_scratch
            )
        else:
            is_first = self._previous is None
            kernels.prefilters.assign_float32(
                *rows, centers.as_float32, self._float32_scratch, is_first
            )
        self._previous = centers.matrix

    def _drift(self, centers: Array) -> Array:
        """How far each centre has moved since the last pass, plus the most that another has."""
        if self._previous is None:
            return np.zeros(len(centers))
        offsets = np.subtract(centers, self._previous, dtype=float)
        moves = np.sqrt(np.einsum("cj,cj->c", offsets, offsets))
        second, first = np.sort(moves)[-2:]
        drift: Array = moves + np.where(moves == first, second, first)
        return drift

    @cached_property
    def _float32_scratch(self) -> "kernels.prefilters.Float32Scratch":
        _, width, lanes = self._tiles.shape
        return kernels.prefilters.Float32Scratch(
            tile=empty_tiles(lanes, width, np.float32)[0],
            estimates=empty_tiles(lanes, self._k + 1, np.float32)[0],
        )

    @cached_property
    def _int8_scratch(self) -> "kernels.prefilters.Int8Scratch":
        _, width, lanes = self._tiles.shape
        products = room_for_products(self._k)
        return kernels.prefilters.Int8Scratch(
            rows=zero_rows(lanes, width, self._tiles.dtype),
            lanes=np.empty(lanes, np.intp),
            codes=empty_codes(lanes, width),
            products=products,
            at_least=np.empty(products.shape[1:], np.float32),
            listed=np.empty(products[0].size, np.uint32),
            measured=np.empty(products[0].size),
            contested=np.empty(self._k, np.intp),
            chosen=np.empty(lanes, np.int32),
        )


def _first_bounds(block: Block, labels: Array) -> Array:
    """Rows that get no label are skipped: they are zeros, for which centres on a sphere all tie."""
    unused = np.ones(labels.shape, bool)
    unused.ravel()[: block.n_rows] = ~block.usable()
    labels[unused] = 0
    return np.where(unused, np.float32(np.inf), np.float32(0))


def middle(values: Array) -> Array:
    """The medians of some rows: a point among most of them, which no far group drags away."""
    some = np.sort(values[:: len(values) // 16 + 1], axis=0)
    medians: Array = some[len(some) // 2]
    return medians


def padded_width(width: int) -> int:
    """The columns of a row that fills whole vectors."""
    return -(-width // _WIDEST_VECTOR) * _WIDEST_VECTOR


def zero_rows(n_rows: int, width: int, dtype: DTypeLike) -> Array:
    """Padded rows of zeros."""
    rows = empty_tiles(n_rows, padded_width(width), dtype).reshape(-1, padded_width(width))
    rows.fill(0)
    return rows[:n_rows]


def padded_rows(values: Array) -> Array:
    """A copy of a matrix with padded rows."""
    rows = zero_rows(len(values), values.shape[1], values.dtype)
    rows[:, : values.shape[1]] = values
    return rows


def empty_codes(n_rows: int, width: int) -> "kernels.int8.Codes":
    """Room for so many rows' codes, and for up to a tile more."""
    digits = empty_tiles(n_rows, padded_width(width), np.uint8).reshape(-1, padded_width(width))
    return kernels.int8.Codes(digits, digits.view(np.int32), np.zeros((len(digits), 3), np.float32))


def center_codes(centers: Array, origin: Array) -> "kernels.int8.Codes":
    """The codes of padded centres."""
    codes = empty_codes(*centers.shape)
    kernels.int8.encode_centers(centers, origin, codes)
    return codes


def codebook(centers: Array, origin: Array) -> "kernels.int8.Codebook":
    """Padded centres, coded for `int8.dot_products`."""
    (k, width), zero = centers.shape, kernels.int8.ZERO
    codes = center_codes(centers, origin)
    digits = (codes.digits[:k] ^ zero).view(np.int8)
    quads = empty_tiles(k, width // 4, np.int32)
    place(digits.view(np.int32), quads, 0)
    offsets = np.zeros(len(codes.sizes), np.int32)
    offsets[:k] = -zero * digits.sum(axis=1, dtype=np.int32)
    scales, lengths, errors = codes.sizes.T.copy()
    squares = lengths**2
    squares[k:] = np.inf
    by_lane = offsets, -2 * scales, squares, lengths, errors
    return kernels.int8.Codebook(quads, *(each.reshape(len(quads), -1) for each in by_lane))


def room_for_products(k: int) -> Array:
    """For the dot products of a tile's worth of rows with k centres."""
    lanes = kernels.vector.LANES
    return empty_tiles(lanes * lanes, -(-k // lanes), np.int32)
