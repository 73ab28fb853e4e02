"""A table in memory: its blocks are made once and kept."""

from dataclasses import dataclass

import polars as pl

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import Block, block_rows
from polars_kmeans._data.passes import InMemory
from polars_kmeans._prepare.encode import Encoding
from polars_kmeans._prepare.inputs import Inputs


def cut(frame: pl.DataFrame, width: int) -> list[pl.DataFrame]:
    """A slice for each block. A frame without rows has one."""
    size = block_rows(frame.height, width)
    return [frame] if frame.height <= size else list(frame.iter_slices(size))


@dataclass(frozen=True)
class MemoryTable:
    frame: pl.DataFrame
    inputs: Inputs
    streaming: bool = False

    def frames(self) -> InMemory[pl.DataFrame]:
        return InMemory([self.frame])

    def blocks(self, encoding: Encoding) -> InMemory[Block]:
        slices = cut(self.inputs.checked(self.frame), encoding.width)
        numbers = (encoding.numbers(part, self.inputs.missing) for part in slices)
        return InMemory([*pool.feed(encoding.block, numbers)])
