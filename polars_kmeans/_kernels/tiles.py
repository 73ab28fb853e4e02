"""Rows into tiles, ready to cluster, and their labels out again."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compiler import Array, inline, kernel, step, unsigned
from .vector import (
    EVERY_LANE,
    LANES,
    REGISTER_BYTES,
    Vector,
    bits,
    declare,
    load,
    load_at,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    sqrt,
    store,
    where,
    wide_zeros,
    zeros,
)

RUN = 16  # tiles that are read column by column, so that a column's totals stay in registers


@inline
def ahead(tiles: Array, t: int, j: int) -> None:
    """Start to bring a column of a later tile into the cache."""
    prefetch(tiles.ctypes.data, (t * tiles.shape[1] + j) * LANES, zeros(tiles))


@inline
def _fetch(tiles: Array, t: int, j: int, address: int, rest: int) -> Vector:
    if not address:
        return load(tiles, (t, j), zeros(tiles))
    prefetch(address, (t + RUN) * LANES, zeros(tiles))
    if rest >= LANES:
        x = load_at(address, t * LANES, LANES, zeros(tiles))
    else:
        x = load_at(address, t * LANES, rest, zeros(tiles))
    store(tiles, (t, j), x)
    return x


@inline
def _flag_incomplete(tiles: Array, t: int, incomplete: Array) -> None:
    zero = poison = zeros(tiles)
    for j in range(tiles.shape[1]):
        poison = multiply_add(load(tiles, (t, j), zero), 0.0, poison)
    store(incomplete, t, where(poison == 0, zero, 1.0))


@kernel
def fill(
    tiles: Array, addresses: Array, n_rows: int, incomplete: Array, low: Array, high: Array
) -> None:
    """Copy in each column that has an address, padded with NaN, and track the extremes by lane.

    The rows that hold a NaN are flagged in `incomplete`.
    """
    for first in range(0, len(tiles), RUN):
        poison, last = zeros(tiles), min(first + RUN, len(tiles))
        for j in range(tiles.shape[1]):
            least, most = load(low, j, poison), load(high, j, poison)
            for t in range(first, last):
                x = _fetch(tiles, t, j, addresses[j], n_rows - t * LANES)
                least, most = minimum(least, x), maximum(most, x)
                poison += x  # NaN, once it has met a NaN
            store(low, j, least)
            store(high, j, most)
        if bits(poison == poison) != EVERY_LANE:
            for t in range(first, last):
                _flag_incomplete(tiles, t, incomplete)


@kernel
def renumber(labels: Array, numbers: Array, renumbered: Array) -> None:
    """Give the first rows' labels their clusters' numbers, in a quarter of NumPy's time."""
    for t in range(len(renumbered) // LANES):
        for lane in range(LANES):
            renumbered[np.uint64(t * LANES + lane)] = numbers[unsigned(labels[t, lane])]
    for row in range(len(renumbered) & -LANES, len(renumbered)):
        renumbered[row] = numbers[unsigned(labels.flat[row])]


@kernel
def rescale(tiles: Array, spans: Array, shift: Array, spread: Array) -> None:
    """The scaling formula, with a shift and a spread for each span and column."""
    wide = wide_zeros()
    for s in range(len(spans)):
        for t in range(spans[s, 0], spans[s, 1]):
            for j in range(tiles.shape[1]):
                store(tiles, (t, j), (load(tiles, (t, j), wide) - shift[s, j]) / spread[s, j])


@kernel
def normalize(tiles: Array, centered: bool) -> None:
    """Give each row length 1, and first mean 0 if asked. A row with no direction becomes NaN.

    A row that has only a share of its cells gets the root of that share for its length.
    """
    wide, d = wide_zeros(), tiles.shape[1]
    for t in range(len(tiles)):
        first = mean = squares = count = wide
        if centered:
            for j in range(d):  # measured from its first value, a constant row is exactly 0
                x = load(tiles, (t, j), wide)
                first = where(count > 0, first, x)
                mean, count = mean + where(x == x, x - first, 0.0), count + where(x == x, 1.0, wide)
            mean, count = mean / count, wide
        for j in range(d):
            x = load(tiles, (t, j), wide) - first - mean
            squares = where(x == x, multiply_add(x, x, squares), squares)
            count += where(x == x, 1.0, wide)
        length = where(squares > 0, sqrt(squares * ((wide + d) / count)), np.nan)
        for j in range(d):
            store(tiles, (t, j), (load(tiles, (t, j), wide) - first - mean) / length)


@kernel
def multiply(tiles: Array, spans: Array, matrices: Array, product: Array) -> None:
    """Each row times its span's matrix. Unlike BLAS, it gives equal rows equal bits."""
    for s in range(len(spans)):
        for t in range(spans[s, 0], spans[s, 1]):
            for j in range(tiles.shape[1]):
                total = wide_zeros()
                for i in range(tiles.shape[1]):
                    total = multiply_add(load(tiles, (t, i), total), matrices[s, i, j], total)
                store(product, (t, j), total)


@declare
def _transpose_square(_: Any, source: Any, i: Any, j: Any, target: Any) -> Any:
    """Copy the square whose corner is `source[i, j]` to `target[j, i]`, transposed.

    Each of its lines fills a register.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        side = REGISTER_BYTES * 8 // source.dtype.bitwidth
        line = ir.VectorType(context.get_value_type(source.dtype), side)

        def lines(kind: Any, value: Any, top: Any, left: Any) -> list[Any]:
            array = context.make_array(kind)(context, builder, value)
            starts = ([builder.add(top, top.type(n)), left] for n in range(side))
            cells = (cgutils.get_item_pointer(context, builder, kind, array, at) for at in starts)
            return [builder.bitcast(cell, line.as_pointer()) for cell in cells]

        half, order = side // 2, ir.VectorType(cgutils.int32_t, side)
        zips = [order([at + n // 2 + n % 2 * side for n in range(side)]) for at in (0, half)]
        square = [builder.load(each, align=1) for each in lines(source, *values[:3])]
        for _ in range(half.bit_length()):  # so many perfect shuffles make a transpose
            pairs = zip(square[:half], square[half:], strict=True)
            square = [builder.shuffle_vector(*pair, lanes) for pair in pairs for lanes in zips]
        for vector, address in zip(square, lines(target, *values[:0:-1]), strict=True):
            builder.store(vector, address, align=1)

    return types.void(source, types.intp, types.intp, target), lower


@step
def transpose(source: Array, target: Array) -> None:
    """Copy a contiguous matrix into the top left corner of another, transposed."""
    (height, width), side = source.shape, REGISTER_BYTES // source.itemsize
    for i in range(0, height & -side, side):
        for j in range(0, width & -side, side):
            _transpose_square(source, i, j, target)
    for i in range(height):
        done = width & -side if i < height & -side else 0
        for j in range(done, width):
            target[j, i] = source[i, j]


@kernel
def place(values: Array, tiles: Array) -> None:
    """Copy a matrix into tiles."""
    for t in range(len(tiles)):
        transpose(values[t * LANES : (t + 1) * LANES], tiles[t])
