"""Rows rounded to a byte for each column, whose dot products cost a quarter of Float32's.

Rows here lie one after another, padded with zeros to a whole number of vectors.
"""

from typing import NamedTuple

import numpy as np

from .compiler import Array, inline, kernel, step
from .quads import add_products
from .transposition import transpose
from .vector import (
    LANES,
    UNDERFLOW,
    Vector,
    load,
    lowest,
    minimum,
    multiply_add,
    prefetch,
    reinterpret,
    store,
    total,
    zeros,
)

ZERO = 128  # the code of 0
ROW_LEVELS, CENTER_LEVELS = 127, 63  # on each side of it; `add_products` limits the centres'
SCALE, LENGTH, ERROR = range(3)
# Adding this leaves a Float32 no fraction, and the code in its lowest byte.
_ROUNDER = np.float32(1.5 * 2**23 + ZERO)


class Codes(NamedTuple):
    """Row `i`, less an origin, is about `(digits[i] - ZERO) * sizes[i, SCALE]`."""

    digits: Array
    quads: Array  # the same memory, as Int32
    sizes: Array  # the scale, the row's length, and the length of what rounding changed


class Codebook(NamedTuple):
    """Centres as signed codes in tiles, with a lane for each. Any more lie infinitely far away."""

    quads: Array
    offsets: Array  # what cancels the rows' ZERO in a dot product
    slopes: Array  # -2 times the scale
    squares: Array
    lengths: Array
    errors: Array


@inline
def encode(rows: Array, i: int, origin: Array, levels: int, codes: Codes, to: int) -> None:
    """Round row `i` to so many levels, as row `to` of the codes."""
    exact, zero = zeros(rows), zeros(codes.sizes)
    low, squares, errors = zero - UNDERFLOW, zero, zero
    for j in range(0, len(origin), LANES):
        x = zero + (load(rows, (i, j), exact) - load(origin, j, exact))
        low, squares = minimum(low, minimum(x, zero - x)), multiply_add(x, x, squares)
    scale = lowest(low) / np.float32(-levels)
    inverse = np.float32(1) / scale
    for j in range(0, len(origin), LANES):
        x = zero + (load(rows, (i, j), exact) - load(origin, j, exact))
        rounded = multiply_add(x, inverse, _ROUNDER)
        store(codes.digits, (to, j), reinterpret(rounded))
        error = multiply_add(rounded - _ROUNDER, -scale, x)
        errors = multiply_add(error, error, errors)
    codes.sizes[to, SCALE] = scale
    codes.sizes[to, LENGTH] = np.sqrt(total(squares))
    codes.sizes[to, ERROR] = np.sqrt(total(errors))


@kernel
def encode_centers(centers: Array, origin: Array, codes: Codes) -> None:
    """Round every centre."""
    for c in range(len(centers)):
        encode(centers, c, origin, CENTER_LEVELS, codes, c)


@kernel
def encode_rows(tiles: Array, chosen: Array, origin: Array, room: Array, codes: Codes) -> None:
    """Round the chosen rows, which are in ascending order."""
    held = -1
    for i in range(len(chosen)):
        if held != chosen[i] // LANES:
            held = chosen[i] // LANES
            transpose(tiles[held], room)
        encode(room, chosen[i] % LANES, origin, ROW_LEVELS, codes, i)


@step
def multiply(quads: Array, book: Codebook, products: Array, upcoming: int, size: int) -> None:
    """The dot products of rows' codes with all centres'. Four rows at a time fill the registers.

    Meanwhile `size` bytes are fetched from the address `upcoming`, a share at a time.
    """
    whole, fetched = zeros(products), 0
    share = size // 4 // max(len(book.quads) * len(quads) // 4, 1) + 1
    for t in range(len(book.quads)):
        for i in range(0, len(quads), 4):
            while fetched < (t * len(quads) + i + 4) // 4 * share:
                prefetch(upcoming, fetched, whole)
                fetched += LANES
            a = b = c = d = load(book.offsets, t, whole)
            for j in range(quads.shape[1]):
                x = load(book.quads, (t, j), whole)
                a, b = add_products(a, quads[i, j], x), add_products(b, quads[i + 1, j], x)
                c, d = add_products(c, quads[i + 2, j], x), add_products(d, quads[i + 3, j], x)
            store(products, (i, t), a)
            store(products, (i + 1, t), b)
            store(products, (i + 2, t), c)
            store(products, (i + 3, t), d)


@inline
def estimate(products: Array, i: int, t: int, sizes: Array, book: Codebook) -> Vector:
    """Squared distances from row `i` to a tile of centres."""
    zero = zeros(book.squares)
    squares = load(book.squares, t, zero) + sizes[i, LENGTH] * sizes[i, LENGTH]
    slopes = load(book.slopes, t, zero) * sizes[i, SCALE]
    return multiply_add(load(products, (i, t), zero), slopes, squares)


@inline
def separation(rows: Array, i: int, others: Array, c: int, zero: Vector) -> float:
    """The squared distance between two rows, in the precision of `zero`."""
    squares = zero
    for j in range(0, rows.shape[1], LANES):
        gap = load(rows, (i, j), zero) - load(others, (c, j), zero)
        squares = multiply_add(gap, gap, squares)
    return total(squares)  # type: ignore[no-any-return]
