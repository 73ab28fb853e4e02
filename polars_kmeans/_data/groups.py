"""A table in memory whose groups are the spans of one block."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block, slots_of, spans_of
from polars_kmeans._prepare.encode import Numbers


@dataclass(frozen=True)
class Groups:
    keys: pl.DataFrame  # a row for each group, with columns named by position
    rows: Array  # the frame's rows, group after group
    counts: Array

    @classmethod
    def split(cls, frame: pl.DataFrame, n_keys: int) -> tuple[pl.DataFrame, Self]:
        """Group a frame by its last columns, and return the others too."""
        columns = frame.get_columns()
        keys = pl.DataFrame(columns[-n_keys:])
        grouped = (
            keys.with_row_index("rows").group_by(keys.columns, maintain_order=True).agg("rows")
        )
        rows = grouped["rows"]
        counts = rows.list.len().to_numpy().astype(np.intp)
        groups = cls(grouped.drop("rows"), rows.explode(empty_as_null=False).to_numpy(), counts)
        return pl.DataFrame(columns[:-n_keys]), groups

    def each(self) -> list[Array]:
        """Each group's rows."""
        return np.split(self.rows, np.cumsum(self.counts)[:-1])

    def in_place(self, parts: Iterable[pl.Series]) -> pl.Series:
        """One column in the frame's order, from a part for each group."""
        return pl.concat(parts).gather(self.rows.argsort())

    def name(self, group: int) -> str:
        """A group's keys, for a message."""
        return ", ".join(map(repr, self.keys.row(group)))


class Layout:
    """Where the rows of groups go when each group begins a tile."""

    def __init__(self, counts: Array, rows: Array | None = None) -> None:
        """`rows` lists the frame's rows group after group, unless they stand in that order."""
        lanes = kernels.vector.LANES
        self.spans = spans_of(counts, lanes)
        self.slots = slots_of(counts, lanes)  # each row's place in the block
        if rows is not None:
            self.slots[rows] = self.slots.copy()
        sources = np.zeros(self.spans[-1, 1] * lanes, np.intp)
        sources[self.slots] = np.arange(len(self.slots))
        self._sources, self._padding = sources, (sources == 0).reshape(-1, lanes)
        self._padding.flat[self.slots[0]] = False

    def block(self, numbers: Numbers, encode: Callable[[Numbers], Block]) -> Block:
        """A span for each group. The padding is copies of the first row, marked as missing."""
        block, padding = encode(numbers.take(self._sources)), self._padding
        missing = padding.copy() if block.missing is None else padding | (block.missing > 0)
        weights = np.where(padding, 0.0, block.weights)
        return Block(
            block.tiles, weights, self.spans, block.n_rows, missing.view(np.int8), block.extremes
        )
