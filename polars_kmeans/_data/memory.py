"""A table in memory, whole or in groups."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from polars_kmeans._data import pool
from polars_kmeans._data.blocks import MOST_VALUES, block_rows
from polars_kmeans._data.passes import InMemory, Rows, Through

if TYPE_CHECKING:
    from polars_kmeans._data.groups import Layout
    from polars_kmeans._prepare.encode import Encoding
    from polars_kmeans._prepare.inputs import Inputs


def cut(frame: pl.DataFrame, encoding: Encoding, blocks_at_once: int = 1) -> list[pl.DataFrame]:
    """A slice for each block. A frame without rows has one."""
    size = block_rows(frame.height, -(-encoding.width // blocks_at_once))
    size = min(size, MOST_VALUES // encoding.width + 1) if encoding.is_sparse else size
    return [frame] if frame.height <= size else list(frame.iter_slices(size))


@dataclass(frozen=True)
class MemoryTable:
    frame: pl.DataFrame
    inputs: Inputs
    layout: Layout | None = None  # of groups, which then are the spans of one block
    streaming: bool = False

    def frames(self) -> InMemory[pl.DataFrame]:
        return InMemory([self.frame])

    def blocks(self, encoding: Encoding) -> Rows:
        frame, missing = self.inputs.checked(self.frame), self.inputs.missing
        if self.layout:
            return InMemory([self.layout.block(encoding.numbers(frame, missing), encoding.block)])
        numbers = (encoding.numbers(part, missing) for part in cut(frame, encoding))
        if not encoding.is_sparse:
            return InMemory([*pool.feed(encoding.block, numbers)])
        # Kept, these blocks would be hundreds of times the frame's size.
        parts = InMemory([*numbers], window=2)
        return Through(parts, lambda part: replace(encoding.block(part), lasting=False))
