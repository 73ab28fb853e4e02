"""A frame's rows as points, for the verbs that measure distances between rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.distinct import positions_of
from polars_kmeans._features.select import Inputs
from polars_kmeans._prepare.prepare import prepare
from polars_kmeans._sources.memory import MemoryTable

if TYPE_CHECKING:
    from polars_kmeans._options import Options


@dataclass(frozen=True)
class Space:
    """The usable rows of a frame, in the fitted space."""

    blocks: list[Block]

    @cached_property
    def rows(self) -> Array:
        """Which of the frame's rows they are."""
        return np.flatnonzero(np.concatenate([block.usable() for block in self.blocks]))

    def without_outliers(self) -> Self:
        """The space of the rows that shaped it."""
        blocks = [replace(block) for block in self.blocks]
        for block in blocks:
            block.leave_out(block.aside.rows)
        return replace(self, blocks=blocks)

    def positions(self) -> Array:
        """Numbers that order the points by their values."""
        parts = pool.run(lambda block: positions_of(block)[: block.n_rows], self.blocks)
        return np.concatenate(parts)[self.rows]

    def take(self, points: Array) -> Array:
        """Some of the points, given in rising order, as a matrix."""
        rows, starts = self.rows[points], np.cumsum([0, *(block.n_rows for block in self.blocks)])
        parts = np.split(rows, rows.searchsorted(starts[1:-1]))
        return np.concatenate(
            [
                block.take(part - start)
                for block, part, start in zip(self.blocks, parts, starts, strict=False)
            ]
        )


def embed(values: pl.DataFrame, inputs: Inputs, options: "Options") -> Space:
    """Prepare a frame that holds the inputs, as a fit would."""
    return Space(prepare(MemoryTable(values, inputs), options).blocks())
