"""Labels for rows that are seen only once. Their tiles need never leave the cache."""

import numpy as np

from .compiler import Array, kernel
from .screening import Scratch, Screen, assign
from .tiles import fill, renumber, rescale
from .vector import LANES


@kernel
def label(
    columns: tuple[Array, int, Array, Array, Array],
    scaling: tuple[Array, Array, Array],
    tiles: Array,
    labels: Array,
    centers: Array,
    screening: tuple[Screen, Scratch, Array],
    numbers: Array,
    output: Array,
) -> None:
    """`fill`, `rescale`, `assign` and `renumber`, for as many rows at a time as `tiles` holds."""
    addresses, n_rows, missing, low, high = columns
    screen, scratch, nothing = screening
    run = len(tiles) * LANES
    for first in range(0, n_rows, run):
        count = min(run, n_rows - first)
        some = tiles[: (count + LANES - 1) // LANES]
        fill(some, addresses, count, missing[first // LANES :], low, high, True)
        for j in range(len(addresses)):
            addresses[j] += np.uint64(run * tiles.itemsize)
            scratch.upcoming[j] = addresses[j]  # fetched while these rows are being assigned
        rescale(tiles, *scaling)
        assign(some, nothing, centers, labels, nothing, screen, scratch, True)
        renumber(labels, numbers, output[first : first + count])
