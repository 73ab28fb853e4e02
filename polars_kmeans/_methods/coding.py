"""Rows and centres as byte codes, laid out for the kernels."""

import numpy as np
from numpy.typing import DTypeLike

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array
from polars_kmeans._data.tiles import empty_tiles, place

MOST_COLUMNS = 2**17  # a dot product of more overflows Int32
_WIDEST_VECTOR = 32  # of any CPU, so that codes made on one machine serve on another


def padded_width(width: int) -> int:
    """The columns of a row that fills whole vectors."""
    return -(-width // _WIDEST_VECTOR) * _WIDEST_VECTOR


def blank_rows(n_rows: int, width: int, dtype: DTypeLike) -> Array:
    """Padded rows of zeros."""
    rows = empty_tiles(n_rows, padded_width(width), dtype).reshape(-1, padded_width(width))
    rows.fill(0)
    return rows[:n_rows]


def padded(values: Array) -> Array:
    """A copy of a matrix with padded rows."""
    rows = blank_rows(len(values), values.shape[1], values.dtype)
    rows[:, : values.shape[1]] = values
    return rows


def empty_codes(n_rows: int, width: int) -> "kernels.codes.Codes":
    """Room for so many rows' codes, and for up to a tile more."""
    digits = empty_tiles(n_rows, padded_width(width), np.uint8).reshape(-1, padded_width(width))
    return kernels.codes.Codes(
        digits, digits.view(np.int32), np.zeros((len(digits), 3), np.float32)
    )


def center_codes(centers: Array, origin: Array) -> "kernels.codes.Codes":
    """The codes of padded centres."""
    codes = empty_codes(*centers.shape)
    kernels.codes.encode_centers(centers, origin, codes)
    return codes


def codebook(centers: Array, origin: Array) -> "kernels.codes.Codebook":
    """Padded centres, coded for `codes.multiply`."""
    (k, width), zero = centers.shape, kernels.codes.ZERO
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
    return kernels.codes.Codebook(quads, *(each.reshape(len(quads), -1) for each in by_lane))


def room_for_products(k: int) -> Array:
    """For the dot products of a tile's worth of rows with k centres."""
    lanes = kernels.vector.LANES
    return empty_tiles(lanes * lanes, -(-k // lanes), np.int32)
