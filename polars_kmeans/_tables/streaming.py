"""A query that is run anew on every pass, and must give the same rows each time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from math import ceil
from typing import Any, TypeVar

import numpy as np
import polars as pl

from polars_kmeans import _kernels as kernels
from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import Array, Block, most_rows
from polars_kmeans._data.frames import literal, numbered, read
from polars_kmeans._data.passes import Mapped, merge_in_turn
from polars_kmeans._data.sampling import ROUNDING
from polars_kmeans._features.encode import Encoding, Numbers
from polars_kmeans._features.select import Inputs
from polars_kmeans._tables.memory import Table
from polars_kmeans.errors import ClusterError

Result = TypeVar("Result")
Levels = dict[str, set[str]]  # by column

_WINDOW = 4  # batches whose results are held at once
_MOST_LEVELS = 1000  # that are compared; text with more is names or notes
# How far rounding, upstream or in the sums, may move a value, relative to its column's spread.
_STRAY = {"float32": 1e-6, "float64": 1e-11}


def add_levels(levels: Levels, frame: pl.DataFrame, inputs: Inputs) -> Levels:
    """Add the levels of a frame's categories, until a column has too many to compare."""
    for feature, values in zip(inputs.features, frame, strict=False):
        if feature.kind == "category":
            seen = levels.setdefault(feature.name, set())
            if len(seen) <= _MOST_LEVELS:
                seen.update(values.unique().head(_MOST_LEVELS + 1))
    return levels


def origin_of(blocks: list[Block]) -> Array:
    """Each column's least value. Measured from there, sums keep their digits."""
    origin: Array = np.nan_to_num(np.min([block.extremes[0] for block in blocks], axis=0), posinf=0)
    return origin


def sums_of(block: Block, origin: Array) -> Array:
    """Sums that a changed value or a shuffled column alters."""
    sums = np.zeros((4, len(origin)))
    kernels.sums.checksums(block.tiles, block.weights, origin, sums)
    sums[3] = block.weights.sum()
    return sums


@dataclass
class Readings:
    """What each partition gave when it was first read, to which later readings are held."""

    first: dict[object, Any] = field(default_factory=dict)

    @property
    def n_rows(self) -> int | None:
        """Of the first partition, once it is known."""
        return self.first.get(0)

    def check_rows(self, partition: int, n_rows: int, levels: Levels) -> None:
        n_before = self.first.setdefault(partition, n_rows)
        if n_rows != n_before:
            raise _changed(f"it gave {n_before:,} rows, and then {n_rows:,}")
        for name, now in levels.items():
            before = self.first.setdefault((partition, name), now)
            if len(before) <= _MOST_LEVELS and (changed := before ^ now):
                raise _changed(f"the level {changed.pop()!r} came or went")

    def check_sums(self, partition: int, encoding: Encoding, origin: Array, sums: Array) -> None:
        """Refuse sums that differ by more than rounding each value a little could explain."""
        now, precision = np.vstack([origin, sums]), encoding.precision
        before = self.first.setdefault((partition, encoding), now)
        weight = sums[3]
        spread = np.sqrt(sums[1] / (weight[0] or 1))
        last_digits = max(ROUNDING, float(np.finfo(precision).eps)) * np.abs(origin)
        error = _STRAY[precision] * spread + last_digits
        mixed = error * np.roll(spread, 1) + np.roll(error, 1) * spread
        each = np.broadcast_arrays(error, 2 * error * spread, mixed, _STRAY[precision])
        _, columns = np.nonzero(np.abs(now - before) > np.vstack([error, each * weight]))
        if len(columns):
            name = encoding.owners[columns[0]].name
            raise _changed(f"it gave other values, in or beside {name!r}")


def _changed(how: str) -> ClusterError:
    return ClusterError(
        f"The source changed between passes: {how}. A fit reads it several times, so sink it to a "
        "file first, or seed any sampling in the query."
    )


@dataclass
class StreamingTable(Table):
    query: pl.LazyFrame
    inputs: Inputs
    readings: Readings = field(default_factory=Readings)
    streaming = True

    def frames(self) -> _Frames:
        return _Frames(self)

    def blocks(self, encoding: Encoding) -> _Blocks:
        return _Blocks(self, encoding)

    def read(self, title: str, width: int) -> Iterator[pl.DataFrame]:
        """One pass of frames, of which there is at least one, with a progress bar."""
        done = 0
        levels: Levels = {}
        for frame in _resized(self._batches(), most_rows(width)):
            yield frame
            add_levels(levels, frame, self.inputs)
            done += frame.height
            progress.advance(title, done, self.readings.n_rows)
        self.readings.check_rows(0, done, levels)
        if not done:
            yield read(self.query.clear(), self.inputs.columns)

    def _batches(self) -> Iterator[pl.DataFrame]:
        columns, names = self.inputs.columns, {*self.inputs.names}
        if self.inputs.selection.computed:
            return self.query.select(numbered(columns)).collect_batches()
        # To rename or reorder is a step with its own queues, which would double Polars' memory.
        kept = [literal(name) for name in self.query.collect_schema() if name in names]
        return (read(each, columns) for each in self.query.select(kept).collect_batches())


def _resized(batches: Iterator[pl.DataFrame], most: int) -> Iterator[pl.DataFrame]:
    """Batches as Polars makes them, which saves a copy, unless they are very small or large."""
    waiting, n_waiting = [], 0
    for batch in batches:
        waiting.append(batch)
        n_waiting += batch.height
        if n_waiting >= most // 4:
            n_slices = ceil(n_waiting / most)
            yield from pl.concat(waiting).iter_slices(ceil(n_waiting / n_slices))
            waiting, n_waiting = [], 0
    if n_waiting:
        yield pl.concat(waiting)


@dataclass(frozen=True)
class _Frames:
    table: StreamingTable

    def fold(
        self, step: Callable[[pl.DataFrame], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        frames = self.table.read("Reading", len(self.table.inputs.features))
        return _merged(merge, map(step, frames))

    def map(self, change: Callable[[pl.DataFrame], Result]) -> Mapped[pl.DataFrame, Result]:
        return Mapped(self, change)


@dataclass
class _Blocks:
    """Blocks made on the fly, and a check that every pass sees the same rows."""

    table: StreamingTable
    encoding: Encoding
    n_passes: int = 0
    origins: list[Array] = field(default_factory=list)  # the first to be found serves all sums

    def fold(
        self, step: Callable[[Block], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        self.n_passes += 1
        frames, sums = self.table.read(f"Pass {self.n_passes}", self.encoding.width), np.zeros(1)

        def results() -> Iterator[Result]:
            nonlocal sums
            numbers = map(self.encoding.numbers, frames)
            for own_sums, result in pool.feed(partial(self._step, step), numbers):
                sums = sums + own_sums
                yield result

        merged = _merged(merge, results())
        self.table.readings.check_sums(0, self.encoding, self.origins[0], sums)
        return merged

    def map(self, change: Callable[[Block], Result]) -> Mapped[Block, Result]:
        return Mapped(self, change)

    def _step(self, step: Callable[[Block], Result], numbers: Numbers) -> tuple[Array, Result]:
        block = self.encoding.block(numbers, self.table.inputs.missing)
        if not self.origins:
            self.origins.append(origin_of([block]))
        return sums_of(block, self.origins[0]), step(block)


def _merged(merge: Callable[[list[Result]], Result], results: Iterator[Result]) -> Result:
    return merge_in_turn(merge, iter(lambda: [*islice(results, _WINDOW)], []))
