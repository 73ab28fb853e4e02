"""The steps of a recipe: a small closed set, each of them plain numbers.

Their arrays are indexed by table and column, and a block's spans are the tables.
"""

from dataclasses import dataclass

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block


@dataclass(frozen=True, eq=False)
class Rescale:
    """(x - shift) / spread."""

    shift: Array
    spread: Array

    def apply(self, block: Block) -> None:
        if self.shift.any() or (self.spread != 1).any():
            kernels.tiles.rescale(block.tiles, block.spans, self.shift, self.spread)

    def undo(self, points: Array) -> Array:
        restored: Array = points * self.spread[:, None] + self.shift[:, None]
        return restored


@dataclass(frozen=True, eq=False)
class Normalize:
    """Give each row length 1, and first mean 0 if `centered`. A row of zeros becomes missing."""

    centered: bool

    def apply(self, block: Block) -> None:
        kernels.tiles.normalize(block.tiles, self.centered)
        block.fill({})

    def undo(self, points: Array) -> Array:
        return points


Step = Rescale | Normalize
