"""Which assign step a block gets. They differ in speed alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block, empty_tiles

SCREEN_FROM = 200_000  # multiply-adds in a plain pass
BOUNDS_FROM = 48  # columns; checking a bound takes as long as several of them
_SAFE = 1e16  # the squares of values beyond this leave Float32's range
_AHEAD = 3  # tiles between the one at work and the one being fetched
NOTHING = np.empty((0, 0))


def middle(values: Array) -> Array:
    """The medians of some rows: a point among most of them, which no far group drags away."""
    some = np.sort(values[:: len(values) // 16 + 1], axis=0)
    medians: Array = some[len(some) // 2]
    return medians


@dataclass(frozen=True, eq=False)
class Centers:
    """Centres, and the form in which every block's screening needs them."""

    values: Array

    @cached_property
    def screen(self) -> "kernels.screening.Screen | None":
        """None if the centres lie too far apart for Float32."""
        (k, width), origin = self.values.shape, middle(self.values)
        centered = self.values - origin
        if np.abs(centered).max() > _SAFE:
            return None
        slopes = np.zeros((k + 1, width), np.float32)
        slopes[:k] = -2 * centered
        squares = np.einsum("cj,cj->c", slopes, slopes) / 4
        squares[k] = 1e38
        # An estimate errs by under `rounding * (|x|² + |c|²)`, and |c|² <= 2|x|² + 2|x - c|².
        # The rest of each margin covers the tag, and the rounding of the exact distance.
        tag, rounding = 2 ** k.bit_length() - 1, (width + 8) * 2.0**-23
        relative, absolute = np.float32(8 * rounding + tag * 2.0**-21), np.float32(5 * rounding)
        return kernels.screening.Screen(origin, slopes, squares, np.int32(tag), relative, absolute)


def scratch_for(tiles: Array, k: int) -> "kernels.screening.Scratch":
    """Room for screening these tiles."""
    _, width, lanes = tiles.shape
    ahead = tiles.ctypes.data + _AHEAD * tiles.strides[0]
    return kernels.screening.Scratch(
        tile=empty_tiles(lanes, width, np.float32)[0],
        estimates=empty_tiles(lanes, k + 1, np.float32)[0],
        listed=np.arange(k + 1, dtype=np.uint32),
        flags=np.ones(k, bool),
        upcoming=ahead + np.arange(width, dtype=np.uint64) * tiles.strides[1],
        stride=width * lanes,
    )


def bounds_for(n_tiles: int, k: int) -> "kernels.bounds.Bounds":
    """Room for bounds, which take 4 bytes for each row and centre. With no tiles, none are kept."""
    lower = empty_tiles(n_tiles * kernels.vector.LANES, k, np.float32)
    upper = np.empty((n_tiles, kernels.vector.LANES), np.float32)
    return kernels.bounds.Bounds(upper, lower, *np.zeros((2, k), np.float32))


def _screening_pays(block: Block, k: int) -> bool:
    return k > 1 and block.tiles.size * k >= SCREEN_FROM


class Pruner:
    """The assign step for one block, with what it keeps from pass to pass."""

    def __init__(self, block: Block, k: int) -> None:
        n_tiles, width, _ = block.tiles.shape
        self._previous: Array | None = None
        self._screened = _screening_pays(block, k)
        if self._screened:
            bounded = block.lasting and width >= BOUNDS_FROM and 4 < k <= 2 * width
            self._room = scratch_for(block.tiles, k), bounds_for(n_tiles * bounded, k)

    def assign(self, block: Block, centers: Centers, labels: Array, totals: Array) -> None:
        arguments = block.tiles, block.weights, centers.values, labels, totals
        self._screened = self._screened and centers.screen is not None
        if self._screened and centers.screen:
            self._note_moves(centers.values)
            kernels.screening.assign(
                *arguments, centers.screen, *self._room, self._previous is None
            )
            self._previous = centers.values
        else:
            kernels.lloyd.assign(*arguments)

    def _note_moves(self, centers: Array) -> None:
        upper, _, drift, travelled = self._room[1]
        if self._previous is not None and len(upper):
            moves = np.subtract(centers, self._previous, dtype=float)
            drift[:] = np.sqrt(np.einsum("cj,cj->c", moves, moves)) * (1 + kernels.bounds.LOOSE)
            np.nextafter(travelled + drift, np.inf, out=travelled, where=drift > 0)


def nearest(block: Block, centers: Centers) -> Array:
    """Each row's nearest centre."""
    k = len(centers.values)
    if not _screening_pays(block, k) or centers.screen is None:
        return block.label(centers.values)[0]
    labels, room = block.per_row(np.int32), (scratch_for(block.tiles, k), bounds_for(0, k))
    kernels.screening.assign(
        block.tiles, NOTHING, centers.values, labels, NOTHING, centers.screen, *room, True
    )
    return labels
