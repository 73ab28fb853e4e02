"""Between tiles and whole rows. A wide row fills vectors by itself, and is best worked on alone."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compiler import Array, kernel, step
from .vector import LANES, REGISTER_BYTES, declare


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
        for j in range(width & -side if i < height & -side else 0, width):
            target[j, i] = source[i, j]


@kernel
def place(values: Array, tiles: Array) -> None:
    """Copy a matrix into tiles."""
    for t in range(len(tiles)):
        transpose(values[t * LANES : (t + 1) * LANES], tiles[t])
