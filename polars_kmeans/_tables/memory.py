"""What every table offers, and the table in memory."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import polars as pl

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import MOST_VALUES, block_rows
from polars_kmeans._data.groups import Layout
from polars_kmeans._data.passes import InMemory, Mapped, Rows, Source
from polars_kmeans._features.encode import Encoding, Numbers
from polars_kmeans._features.select import Inputs

_WIDE = 128  # columns, from which a block outgrows the usual number of values


class Table(ABC):
    """Rows to fit, wherever they live."""

    inputs: Inputs
    streaming = False  # whether each pass reads the rows anew
    is_group = False  # whether it is one group of a larger table, or several
    layout: Layout | None = None  # where those several lie, as the spans of one block

    def with_inputs(self, inputs: Inputs) -> Self:
        """The same table, with only some of its columns."""
        return replace(self, inputs=inputs)  # type: ignore[type-var]

    @abstractmethod
    def frames(self) -> Source[pl.DataFrame]:
        """The columns as they are."""

    @abstractmethod
    def blocks(self, encoding: Encoding) -> Rows:
        """The columns as unscaled numbers."""


@dataclass
class MemoryTable(Table):
    frame: pl.DataFrame
    inputs: Inputs
    is_group: bool = False
    layout: Layout | None = None
    numbers: Numbers | None = None  # with a layout: the frame, for a thread that cannot use Polars

    def with_inputs(self, inputs: Inputs) -> Self:
        held = dict(zip(self.inputs.names, self.frame, strict=False))
        columns = [held[name].alias(str(position)) for position, name in enumerate(inputs.names)]
        return replace(self, frame=pl.DataFrame(columns), inputs=inputs)

    def frames(self) -> InMemory[pl.DataFrame]:
        return InMemory([self.frame])

    def blocks(self, encoding: Encoding) -> Rows:
        encode = partial(encoding.block, missing=self.inputs.missing)
        if self.layout and self.numbers:
            return InMemory([self.layout.block(self.numbers, encode)])
        numbers = encoding.numbers_of_each(self.frame, cut(self.frame, encoding))
        if encoding.is_sparse:  # kept, these blocks would be hundreds of times the frame's size
            return Mapped(InMemory([*numbers], window=2), encode)
        # With thousands of centres, a wide block's totals are as large as the block.
        return InMemory([*pool.feed(encode, numbers)], 32 if encoding.width < _WIDE else 16)


def cut(frame: pl.DataFrame, encoding: Encoding) -> list[pl.DataFrame]:
    """A slice for each block. A frame without rows has one."""
    size = block_rows(frame.height, encoding.width)
    if encoding.is_sparse:
        size = min(size, MOST_VALUES // encoding.width + 1)
    return [frame] if frame.height <= size else list(frame.iter_slices(size))
