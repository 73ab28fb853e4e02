"""A query that is run anew, batch by batch, on every pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import polars as pl

from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import Array, Block, most_rows
from polars_kmeans._data.columns import literal, numbered, read
from polars_kmeans._data.passes import Through, merge_in_turn
from polars_kmeans.errors import ClusterError

if TYPE_CHECKING:
    from polars_kmeans._prepare.encode import Encoding, Numbers
    from polars_kmeans._prepare.inputs import Inputs

Result = TypeVar("Result")

_WINDOW = 4  # batches whose results are held at once
# How far a sum may stray between passes, relative to its terms, by rounding upstream.
_ROUNDING = {"float32": 1e-6, "float64": 1e-11}


@dataclass(frozen=True)
class StreamingTable:
    query: pl.LazyFrame
    inputs: Inputs
    streaming: bool = True

    def frames(self) -> _Batches:
        return _Batches(self.query, self.inputs, len(self.inputs.features))

    def blocks(self, encoding: Encoding) -> _Blocks:
        return _Blocks(self, encoding)


@dataclass(frozen=True)
class _Batches:
    query: pl.LazyFrame
    inputs: Inputs
    width: int

    def fold(
        self, step: Callable[[pl.DataFrame], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        return _merged(merge, map(step, self.counted("Reading")))

    def map(self, change: Callable[[pl.DataFrame], Result]) -> Through[pl.DataFrame, Result]:
        return Through(self, change)

    def counted(self, title: str, n_rows: int | None = None) -> Iterator[pl.DataFrame]:
        """The frames, of which there is at least one, with a progress bar."""
        done = 0
        for frame in self._frames():
            yield frame
            progress.advance(title, done := done + frame.height, n_rows)
        if not done:
            yield read(self.query.clear(), self.inputs.columns)

    def _frames(self) -> Iterator[pl.DataFrame]:
        """Batches as Polars makes them, which saves a copy, unless they are very small or large."""
        most = most_rows(self.width)
        waiting: list[pl.DataFrame] = []
        n_waiting = 0
        for batch in self._batches():
            waiting.append(batch)
            if (n_waiting := n_waiting + batch.height) >= most // 4:
                yield from pl.concat(waiting).iter_slices(-(-n_waiting // -(-n_waiting // most)))
                waiting, n_waiting = [], 0
        if n_waiting:
            yield pl.concat(waiting)

    def _batches(self) -> Iterator[pl.DataFrame]:
        columns, names = self.inputs.columns, {*self.inputs.names}
        if self.inputs.selection.computed:
            return self.query.select(numbered(columns)).collect_batches()
        # To rename or reorder is a step with its own queues, which would double Polars' memory.
        kept = [literal(name) for name in self.query.collect_schema() if name in names]
        return (read(each, columns) for each in self.query.select(kept).collect_batches())


@dataclass
class _Blocks:
    """Blocks made on the fly, and a check that every pass sees the same rows."""

    table: StreamingTable
    encoding: Encoding
    n_passes: int = 0
    first: Array | None = None  # the checksum of the first pass

    def fold(
        self, step: Callable[[Block], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        inputs, n_rows = self.table.inputs, None
        if self.first is not None:
            inputs, n_rows = inputs.without_text(), int(self.first[-1, 0])
        self.n_passes += 1
        batches = _Batches(self.table.query, inputs, self.encoding.width)
        frames = map(inputs.checked, batches.counted(f"Pass {self.n_passes}", n_rows))
        numbers = (self.encoding.numbers(frame, inputs.missing) for frame in frames)
        result: Result
        checksum, result = _merged(
            partial(_merge, merge), pool.feed(partial(self._step, step), numbers)
        )
        if self.first is None:
            self.first = checksum
        self._check_unchanged(self.first, checksum)
        return result

    def map(self, change: Callable[[Block], Result]) -> Through[Block, Result]:
        return Through(self, change)

    def _step(self, step: Callable[[Block], Result], numbers: Numbers) -> tuple[Array, Result]:
        checksum = np.zeros((5, self.encoding.width))
        block = self.encoding.block(numbers, checksum=checksum)
        checksum[3], checksum[4] = block.weights.sum(), block.n_rows
        return checksum, step(block)

    def _check_unchanged(self, first: Array, now: Array) -> None:
        _, squares, _, weight, n_rows = first
        beside = np.concatenate([squares[:1], squares[:-1]])
        root = np.sqrt(squares)
        sizes = np.array(
            [root * np.sqrt(weight), squares, root * np.sqrt(beside), weight, 0 * n_rows]
        )
        if (np.abs(now - first) > _ROUNDING[self.encoding.precision] * sizes).any():
            raise ClusterError(
                f"The source changed between passes: pass 1 read {n_rows[0]:,.0f} rows, and pass "
                f"{self.n_passes} read {now[-1, 0]:,.0f} with other sums. A streaming fit reads it "
                "several times, so sink it to a file first, or seed any sampling in the query."
            )


def _merged(merge: Callable[[list[Result]], Result], results: Iterator[Result]) -> Result:
    return merge_in_turn(merge, iter(lambda: [*islice(results, _WINDOW)], []))


def _merge(
    merge: Callable[[list[Result]], Result], parts: list[tuple[Array, Result]]
) -> tuple[Array, Result]:
    return np.sum([part[0] for part in parts], axis=0), merge([part[1] for part in parts])
