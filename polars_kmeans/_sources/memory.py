"""What every table offers, and the table in memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol, Self

import polars as pl

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import MOST_VALUES, block_rows
from polars_kmeans._data.passes import InMemory, Mapped, Rows

if TYPE_CHECKING:
    from polars_kmeans._data.groups import Layout
    from polars_kmeans._data.passes import Source
    from polars_kmeans._features.encode import Encoding
    from polars_kmeans._features.select import Inputs


class Table(Protocol):
    @property
    def inputs(self) -> Inputs: ...

    @property
    def streaming(self) -> bool:
        """Whether each pass reads the rows anew."""

    @property
    def layout(self) -> Layout | None:
        """Where the groups lie, if it has any. They are the spans of one block."""

    def with_inputs(self, inputs: Inputs) -> Self:
        """The same table, with only some of its columns."""

    def frames(self) -> Source[pl.DataFrame]:
        """The columns as they are."""

    def blocks(self, encoding: Encoding) -> Rows:
        """The columns as unscaled numbers."""


_WIDE = 128  # columns, from which a block outgrows the usual number of values


def cut(frame: pl.DataFrame, encoding: Encoding, blocks_at_once: int = 1) -> list[pl.DataFrame]:
    """A slice for each block. A frame without rows has one."""
    size = block_rows(frame.height, -(-encoding.width // blocks_at_once))
    size = min(size, MOST_VALUES // encoding.width + 1) if encoding.is_sparse else size
    return [frame] if frame.height <= size else list(frame.iter_slices(size))


@dataclass(frozen=True)
class MemoryTable:
    frame: pl.DataFrame
    inputs: Inputs
    layout: Layout | None = None
    streaming: bool = False

    def with_inputs(self, inputs: Inputs) -> Self:
        held = dict(zip(self.inputs.names, self.frame, strict=False))
        columns = [held[name].alias(str(position)) for position, name in enumerate(inputs.names)]
        return replace(self, frame=pl.DataFrame(columns), inputs=inputs)

    def frames(self) -> InMemory[pl.DataFrame]:
        return InMemory([self.frame])

    def blocks(self, encoding: Encoding) -> Rows:
        frame, missing = self.frame, self.inputs.missing
        encode = partial(encoding.block, missing=missing)
        if self.layout:
            return InMemory([self.layout.block(encoding.numbers(frame), encode)])
        numbers = encoding.numbers_of_each(frame, cut(frame, encoding))
        if not encoding.is_sparse:
            # With thousands of centres, a wide block's totals are as large as the block.
            return InMemory([*pool.feed(encode, numbers)], 32 if encoding.width < _WIDE else 16)
        # Kept, these blocks would be hundreds of times the frame's size.
        parts = InMemory([*numbers], window=2)
        return Mapped(parts, encode)
