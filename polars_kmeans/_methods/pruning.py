"""Which assign step a block gets. They differ in speed alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.tiles import empty_tiles
from polars_kmeans._methods import coding

SCREEN_FROM = 200_000  # multiply-adds in a plain pass
SIEVE_FROM = 13_000  # multiply-adds for one row; fewer take less time than coding it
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
    """Centres, and the form in which every block's screening needs them."""

    values: Array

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
        return kernels.screening.Screen(origin, slopes, squares, np.int32(tag), relative, absolute)

    @cached_property
    def sieve(self) -> "kernels.sieve.Sieve":
        """Only for centres that have a `screen`."""
        assert self.screen is not None
        padded, origin = coding.padded(self.values), coding.padded(self.screen.origin[None])[0]
        rounding = np.float32((len(origin) + 32) * 2.0**-22)
        return kernels.sieve.Sieve(origin, coding.codebook(padded, origin), padded, rounding)


def scratch_for(tiles: Array, k: int) -> "kernels.screening.Scratch":
    """Room for screening these tiles."""
    _, width, lanes = tiles.shape
    ahead = tiles.ctypes.data + _AHEAD * tiles.strides[0]
    return kernels.screening.Scratch(
        tile=empty_tiles(lanes, width, np.float32)[0],
        estimates=empty_tiles(lanes, k + 1, np.float32)[0],
        upcoming=ahead + np.arange(width, dtype=np.uint64) * tiles.strides[1],
        stride=width * lanes,
    )


def _room_for(tiles: Array, k: int) -> "kernels.sieve.Room":
    (_, width, lanes), products = tiles.shape, coding.room_for_products(k)
    return kernels.sieve.Room(
        rows=coding.blank_rows(lanes, width, tiles.dtype),
        lanes=np.empty(lanes, np.intp),
        codes=coding.empty_codes(lanes, width),
        products=products,
        at_least=np.empty(products.shape[1:], np.float32),
        listed=np.empty(products[0].size, np.uint32),
        measured=np.empty(products[0].size),
        contested=np.full(k, -1),
        chosen=np.empty(lanes, np.int32),
    )


def sieve_pays(k: int, width: int) -> bool:
    """Whether byte codes are the fastest way to many rows' labels."""
    enough = (
        kernels.vector.LANES <= width <= coding.MOST_COLUMNS
        and (k + _PASSING) * width >= SIEVE_FROM
    )
    return enough and kernels.quads.FASTER_THAN_FLOATS


def _is_plain(block: Block, centers: Centers) -> bool:
    k = len(centers.values)
    return k == 1 or block.tiles.size * k < SCREEN_FROM or centers.screen is None


class Pruner:
    """The assign step for one block, with what it keeps from pass to pass."""

    def __init__(self, block: Block, k: int) -> None:
        self._previous: Array | None = None
        self._sifted = sieve_pays(k, block.tiles.shape[1])
        self._leads = np.zeros((len(block.tiles) * self._sifted, block.lanes), np.float32)

    def assign(self, block: Block, centers: Centers, labels: Array, totals: Array) -> None:
        arguments, k = (
            (block.tiles, block.weights, centers.values, labels, totals),
            len(centers.values),
        )
        if _is_plain(block, centers):
            kernels.lloyd.assign(*arguments)
            self._leads.fill(0)
        elif self._sifted:
            self._skip_blanks(block, labels)
            memory = self._leads, self._drift(centers.values)
            kernels.sieve.assign(*arguments, memory, centers.sieve, _room_for(block.tiles, k))
        elif centers.screen:
            scratch = scratch_for(block.tiles, k)
            kernels.screening.assign(*arguments, centers.screen, scratch, self._previous is None)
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


def nearest(block: Block, centers: Centers) -> Array:
    """Each row's nearest centre."""
    if _is_plain(block, centers):
        return block.label(centers.values)[0]
    labels = block.per_row(np.int32)
    Pruner(block, len(centers.values)).assign(block, centers, labels, NOTHING)
    return labels
