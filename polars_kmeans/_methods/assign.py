"""Each row's nearest centre, by whichever kernel is fastest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import (
    Array,
    Block,
    ColumnAddresses,
    empty_tiles,
    no_extremes,
    place,
)

MOST_COLUMNS = 2**17  # a dot product of more overflows Int32
_WIDEST_VECTOR = 32  # of any CPU, so that codes made on one machine serve on another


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


def empty_codes(n_rows: int, width: int) -> "kernels.codes.Codes":
    """Room for so many rows' codes, and for up to a tile more."""
    digits = empty_tiles(n_rows, padded_width(width), np.uint8).reshape(-1, padded_width(width))
    return kernels.int8.Codes(digits, digits.view(np.int32), np.zeros((len(digits), 3), np.float32))


def center_codes(centers: Array, origin: Array) -> "kernels.codes.Codes":
    """The codes of padded centres."""
    codes = empty_codes(*centers.shape)
    kernels.int8.encode_centers(centers, origin, codes)
    return codes


def codebook(centers: Array, origin: Array) -> "kernels.codes.Codebook":
    """Padded centres, coded for `codes.multiply`."""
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


FLOAT32_FROM = 200_000  # multiply-adds in a plain pass
INT8_FROM = 13_000  # multiply-adds for one row; fewer take less time than coding it
_PASSING = 16  # what else screening does with a row takes as long as so many more centres
SAFE = 1e16  # the squares of values beyond this leave Float32's range
_AHEAD = 3  # tiles between the one at work and the one being fetched
NOTHING = np.empty((0, 0))


def middle(values: Array) -> Array:
    """The medians of some rows: a point among most of them, which no far group drags away."""
    some = np.sort(values[:: len(values) // 16 + 1], axis=0)
    medians: Array = some[len(some) // 2]
    return medians


@dataclass(frozen=True, eq=False)
class Centers:
    """Centres, with the forms in which the prefilters need them. Keep one for many blocks."""

    values: Array  # by centre and column, after an axis for the span if a block has several
    ks: Array | None = None  # by span: how many of its first centres are in use, if not all
    prices: Array | None = None  # by span and centre: added to the squared distances

    @cached_property
    def single(self) -> "Centers":
        """The centres of the only span."""
        return Centers(self.values.reshape(self.values.shape[-2:]))

    @cached_property
    def screen(self) -> "kernels.screening.Screen | None":
        """None if the centres lie too far apart for Float32."""
        (k, width), origin = self.values.shape, middle(self.values)
        centered = self.values - origin
        if np.abs(centered).max() > SAFE:
            return None
        slopes = np.zeros((k + 1, width), np.float32)
        slopes[:k] = -2 * centered
        squares = np.einsum("cj,cj->c", slopes, slopes) / 4
        squares[k] = 1e38
        # An estimate errs by under `rounding * (|x|² + |c|²)`, and |c|² <= 2|x|² + 2|x - c|².
        # The rest of each margin covers the tag, and the rounding of the exact distance.
        tag, rounding = 2 ** k.bit_length() - 1, (width + 8) * 2.0**-23
        relative, absolute = np.float32(8 * rounding + tag * 2.0**-21), np.float32(5 * rounding)
        return kernels.prefilters.Float32Centers(
            origin, slopes, squares, np.int32(tag), relative, absolute
        )

    @cached_property
    def sieve(self) -> "kernels.sieve.Sieve":
        """Only for centres that have a `screen`."""
        assert self.screen is not None
        padded, origin = padded_rows(self.values), padded_rows(self.screen.origin[None])[0]
        rounding = np.float32((len(origin) + 32) * 2.0**-22)
        return kernels.prefilters.Int8Centers(origin, codebook(padded, origin), padded, rounding)


def scratch_for(tiles: Array, k: int) -> "kernels.screening.Scratch":
    """Room for screening these tiles."""
    _, width, lanes = tiles.shape
    ahead = tiles.ctypes.data + _AHEAD * tiles.strides[0]
    return kernels.prefilters.Float32Scratch(
        tile=empty_tiles(lanes, width, np.float32)[0],
        estimates=empty_tiles(lanes, k + 1, np.float32)[0],
        upcoming=ahead + np.arange(width, dtype=np.uint64) * tiles.strides[1],
        stride=width * lanes,
    )


def _room_for(tiles: Array, k: int) -> "kernels.sieve.Room":
    (_, width, lanes), products = tiles.shape, room_for_products(k)
    return kernels.prefilters.Int8Scratch(
        rows=zero_rows(lanes, width, tiles.dtype),
        lanes=np.empty(lanes, np.intp),
        codes=empty_codes(lanes, width),
        products=products,
        at_least=np.empty(products.shape[1:], np.float32),
        listed=np.empty(products[0].size, np.uint32),
        measured=np.empty(products[0].size),
        contested=np.full(k, -1),
        chosen=np.empty(lanes, np.int32),
    )


def int8_pays(k: int, width: int) -> bool:
    """Whether byte codes are the fastest way to many rows' labels."""
    enough = kernels.vector.LANES <= width <= MOST_COLUMNS and (k + _PASSING) * width >= INT8_FROM
    return enough and kernels.int8.FASTER_THAN_FLOATS


def _is_plain(block: Block, centers: Centers) -> bool:
    k = len(centers.values)
    return k == 1 or block.tiles.size * k < FLOAT32_FROM or centers.screen is None


class AssignStep:
    """The assign step for one block, with what it keeps from pass to pass."""

    def __init__(self, block: Block, k: int) -> None:
        self._previous: Array | None = None
        self._sifted = int8_pays(k, block.tiles.shape[1])
        self._leads = np.zeros((len(block.tiles) * self._sifted, block.lanes), np.float32)

    def assign(self, block: Block, centers: Centers, labels: Array, totals: Array) -> None:
        arguments, k = (
            (block.tiles, block.weights, centers.values, labels, totals),
            len(centers.values),
        )
        if _is_plain(block, centers):
            kernels.lloyd_steps.assign(*arguments)
            self._leads.fill(0)
        elif self._sifted:
            self._skip_blanks(block, labels)
            memory = self._leads, self._drift(centers.values)
            kernels.prefilters.assign_int8(
                *arguments, memory, centers.sieve, _room_for(block.tiles, k)
            )
        elif centers.screen:
            scratch = scratch_for(block.tiles, k)
            kernels.prefilters.assign_float32(
                *arguments, centers.screen, scratch, self._previous is None
            )
        self._previous = centers.values

    def _skip_blanks(self, block: Block, labels: Array) -> None:
        """Rows that get no label are zeros, for which all centres on a sphere would tie."""
        blank = np.ones(labels.shape, bool)
        blank.ravel()[: block.n_rows] = ~block.usable()
        labels[blank], self._leads[blank] = 0, np.inf

    def _drift(self, centers: Array) -> Array:
        """How far each centre has moved since the last pass, plus the most that another has."""
        if self._previous is None:
            return np.zeros(len(centers))
        gaps = np.subtract(centers, self._previous, dtype=float)
        moves = np.sqrt(np.einsum("cj,cj->c", gaps, gaps))
        second, first = np.sort(moves)[-2:]
        drift: Array = moves + np.where(moves == first, second, first)
        return drift


def nearest(block: Block, centers: Centers | Array) -> Array:
    """Each row's nearest centre after prices, on the cells that it has. Ties go to the first."""
    centers = centers if isinstance(centers, Centers) else Centers(centers)
    values = centers.values.reshape(len(block.spans), *centers.values.shape[-2:])
    n_spans, k, _ = values.shape
    ks = np.full(n_spans, k) if centers.ks is None else centers.ks
    prices = 0.0 if centers.prices is None else centers.prices
    if block.observed is not None or np.any(prices):
        return block.cheapest(values, np.where(ks[:, None] > range(k), prices, np.inf))
    if n_spans > 1 or ks[0] < k or _is_plain(block, centers.single):
        return block.label(values, ks)[0]
    labels = block.per_row(np.int32)
    AssignStep(block, k).assign(block, centers.single, labels, NOTHING)
    return labels


_VALUES_AT_ONCE = 2**14  # they stay in the innermost caches


def label_columns(
    columns: ColumnAddresses,
    shift: Array,
    spread: Array,
    centers: Centers,
    numbers: Array,
    output: Array,
) -> tuple[Array, Array]:
    """Write each row's cluster. Returns the rows with a missing value, and columns' extremes."""
    assert centers.screen is not None
    (k, width), lanes = centers.values.shape, kernels.vector.LANES
    tiles = empty_tiles(max(_VALUES_AT_ONCE // width, 4 * lanes), width, centers.values.dtype)
    missing, (low, high) = np.zeros((len(output) // lanes + 1, lanes), np.int8), no_extremes(tiles)
    scaled = bool(shift.any() or (spread != 1).any())
    kernels.prefilters.label_columns(
        (columns.addresses.copy(), len(output), missing, low, high),
        (np.array([[0, len(tiles) * scaled]]), shift, spread),
        tiles,
        np.empty((len(tiles), lanes), np.int32),
        centers.values,
        (centers.screen, scratch_for(tiles, k)._replace(stride=lanes), NOTHING),
        numbers,
        output,
    )
    rows = np.flatnonzero(missing.view(bool).ravel()[: len(output)])
    return rows, np.array([low.min(axis=1), high.max(axis=1)], float)
