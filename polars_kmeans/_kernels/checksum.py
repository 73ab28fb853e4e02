"""Sums by which one pass over a stream is compared with another."""

from .compiler import Array, kernel
from .tiles import RUN, fill_run
from .vector import (
    load,
    multiply_add,
    total,
    wide_zeros,
)


@kernel
def fill_and_check(
    tiles: Array, columns: tuple[Array, int, Array, Array, Array], weights: Array, sums: Array
) -> None:
    """`fill`, and while a run is in the cache add up Σwx, Σwx², and Σwxy with the column before."""
    zero = wide_zeros()
    for first in range(0, len(tiles), RUN):
        fill_run(tiles, first, *columns)
        for j in range(tiles.shape[1]):
            linear = square = mixed = zero
            for t in range(first, min(first + RUN, len(tiles))):
                x = load(tiles, (t, j), zero)
                weighted = x * load(weights, t, zero)
                linear, square = linear + weighted, multiply_add(weighted, x, square)
                mixed = multiply_add(weighted, load(tiles, (t, max(j - 1, 0)), zero), mixed)
            sums[0, j] += total(linear)
            sums[1, j] += total(square)
            sums[2, j] += total(mixed)
