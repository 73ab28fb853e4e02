"""The groups of a frame, and their place as the spans of a block."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Protocol, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import MOST_VALUES, Array, Block, slots_of, spans_of


class _HasRows(Protocol):
    def take(self, rows: Array, /) -> Self: ...


_Table = TypeVar("_Table", bound=_HasRows)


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

    @classmethod
    def consecutive(cls, counts: Array) -> Self:
        """Nameless groups whose rows already stand together."""
        return cls(pl.DataFrame({"0": np.arange(len(counts))}), np.arange(counts.sum()), counts)

    def take(self, order: Array) -> Self:
        """The same groups in another order."""
        counts, starts = self.counts[order], (np.cumsum(self.counts) - self.counts)[order]
        leaps = np.repeat(starts - (np.cumsum(counts) - counts), counts)
        return type(self)(self.keys[order], self.rows[np.arange(len(leaps)) + leaps], counts)

    def each(self) -> list[Array]:
        """Each group's rows."""
        return np.split(self.rows, np.cumsum(self.counts)[:-1])

    def batches(self, width: int | None, breaks: ArrayLike = 0) -> Iterator[tuple[slice, Array]]:
        """Runs of groups that fill about a block so wide, or else single groups, and their rows.

        A new run also begins at each of the `breaks`.
        """
        cuts = np.arange(len(self.counts) + 1)
        if width is not None:
            lanes = kernels.vector.LANES
            blocks = spans_of(self.counts, lanes)[:, 0] * lanes * width // MOST_VALUES
            cuts = np.append(np.unique(blocks, return_index=True)[1], len(self.counts))
        for first, last in pairwise(np.union1d(cuts, breaks).tolist()):
            yield slice(first, last), self.rows_of(slice(first, last))

    def rows_of(self, some: slice) -> Array:
        """The rows of consecutive groups."""
        return self.rows[self._starts[some.start] : self._starts[some.stop]]

    @cached_property
    def _starts(self) -> Array:
        return np.append(0, np.cumsum(self.counts))

    def in_place(self, parts: Iterable[pl.Series]) -> pl.Series:
        """One column in the frame's order, from parts that run group after group."""
        return pl.concat(parts, rechunk=True).gather(self._places)

    @cached_property
    def _places(self) -> Array:
        places = np.empty_like(self.rows)
        places[self.rows] = np.arange(len(places), dtype=places.dtype)
        return places

    def name(self, group: int) -> str:
        """A group's keys, for a message."""
        return ", ".join(map(repr, self.keys.row(group)))


class Layout:
    """Where the rows of consecutive groups go when each group begins a tile."""

    def __init__(self, counts: Array) -> None:
        lanes = kernels.vector.LANES
        self.counts, self.spans = counts, spans_of(counts, lanes)
        self.slots = slots_of(counts, lanes)  # each row's place in the block
        self._sources = np.zeros(self.spans[-1, 1] * lanes, np.uint32)
        self._sources[self.slots] = np.arange(len(self.slots))
        self._padding = (self._sources == 0).reshape(-1, lanes)
        self._padding.flat[self.slots[0]] = False

    def block(self, numbers: _Table, encode: Callable[[_Table], Block]) -> Block:
        """A span for each group. The padding is copies of the first row, marked as missing."""
        block, padding = encode(numbers.take(self._sources)), self._padding
        missing = padding.copy() if block.missing is None else padding | (block.missing > 0)
        block.weights, block.missing = np.where(padding, 0.0, block.weights), missing.view(np.int8)
        return replace(block, spans=self.spans, even=False)
