"""Sums by which one reading of a source is compared with another."""

from .compiler import Array, inline, kernel
from .tiles import RUN
from .vector import Vector, load, multiply_add, total, where, wide_zeros


@inline
def _from_origin(tiles: Array, t: int, j: int, origin: Array) -> Vector:
    x = load(tiles, (t, j), wide_zeros()) - origin[j]
    return where(x == x, x, 0.0)


@kernel
def add_up(tiles: Array, weights: Array, origin: Array, sums: Array) -> None:
    """Σwx, Σwx², and Σwxy with the column before, or for the first column with the last."""
    zero, width = wide_zeros(), tiles.shape[1]
    for first in range(0, len(tiles), RUN):
        for j in range(width):
            linear = square = mixed = zero
            for t in range(first, min(first + RUN, len(tiles))):
                x = _from_origin(tiles, t, j, origin)
                y = _from_origin(tiles, t, (j or width) - 1, origin)
                weighted = x * load(weights, t, zero)
                linear, square = linear + weighted, multiply_add(weighted, x, square)
                mixed = multiply_add(weighted, y, mixed)
            sums[0, j] += total(linear)
            sums[1, j] += total(square)
            sums[2, j] += total(mixed)
