"""A table on Dask workers, which keep its blocks in memory between passes.

Dask may copy a task's inputs at any moment, to spill or move them. So all that it copies of a
partition is the way to read it. The blocks are a cache that stays behind, and a worker that lacks
them reads them again. Every result says which rows it came from.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Generic, Self, TypeVar

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.frames import read
from polars_kmeans._features.encode import Encoding
from polars_kmeans._features.select import Inputs
from polars_kmeans._tables.memory import Table, cut
from polars_kmeans._tables.streaming import Levels, Readings, add_levels, origin_of, sums_of
from polars_kmeans.errors import ClusterError

Part = TypeVar("Part")
Result = TypeVar("Result")
Change = Callable[[Any], Any]


@dataclass
class DaskTable(Table):
    partitions: list[pl.LazyFrame]
    inputs: Inputs
    client: Any
    readings: Readings = field(default_factory=Readings)

    def frames(self) -> _OnWorkers[pl.DataFrame]:
        return self._read(None)

    def blocks(self, encoding: Encoding) -> _OnWorkers[Block]:
        return self._read(encoding)

    def _read(self, encoding: Encoding | None) -> _OnWorkers[Any]:
        tasks = (_Sealed(_read, (query, self.inputs, encoding)) for query in self.partitions)
        return _OnWorkers(self, [self.client.submit(task, pure=False) for task in tasks], encoding)


@dataclass(frozen=True)
class _OnWorkers(Generic[Part]):
    table: DaskTable
    held: list[Any]  # a future for each partition
    encoding: Encoding | None  # if the parts are blocks
    changes: tuple[Change, ...] = ()

    def fold(
        self, step: Callable[[Part], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        client, readings = self.table.client, self.table.readings
        task = _Sealed(_fold, (self.changes, step, merge))
        done = client.gather(client.map(task, self.held, pure=False))
        for partition, (_, rows, sums) in enumerate(done):
            readings.check_rows(partition, *rows)
            if self.encoding:
                readings.check_sums(partition, self.encoding, *sums)
        return merge([result for result, _, _ in done])

    def map(self, change: Callable[[Part], Any]) -> _OnWorkers[Any]:
        return replace(self, changes=(*self.changes, change))


class _Sealed:
    """A call whose arguments Dask leaves alone, where it would take tuples and lists apart."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments
        self.__name__ = f"kmeans{function.__name__}"

    def __call__(self, *more: object) -> Any:
        return self.function(*self.arguments, *more)


@dataclass
class _Partition:
    query: pl.LazyFrame
    inputs: Inputs
    encoding: Encoding | None
    n_bytes: int = 0  # of the parts. Knowing it, Dask sends tasks to them, and not them to tasks.
    parts: list[Any] = field(default_factory=list)
    n_changes: int = 0  # that the parts have been through

    def __sizeof__(self) -> int:
        return self.n_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _Partition, (self.query, self.inputs, self.encoding, self.n_bytes)

    def read(self) -> Self:
        # These keep caches of their own, which must not change while Dask copies them.
        query, inputs, encoding = deepcopy((self.query, self.inputs, self.encoding))
        try:
            frame = read(query, inputs.columns)
        except (pl.exceptions.ColumnNotFoundError, pl.exceptions.SchemaError) as error:
            raise ClusterError(
                f"A partition lacks a column of the first one, or has it in another type: {error}. "
                "Pass a list of LazyFrames that agree."
            ) from error
        self.rows = frame.height, add_levels({}, frame, inputs)
        self.sums: tuple[Array, ...] = ()
        self.parts, self.n_changes, n_bytes = [frame], 0, int(frame.estimated_size())
        if encoding:
            numbers = map(encoding.numbers, cut(frame, encoding))
            blocks = [encoding.block(each, inputs.missing) for each in numbers]
            origin = origin_of(blocks)
            self.sums = origin, np.sum([sums_of(block, origin) for block in blocks], axis=0)
            self.parts, n_bytes = blocks, sum(block.tiles.nbytes for block in blocks)
        self.n_bytes = self.n_bytes or n_bytes
        return self


def _read(query: pl.LazyFrame, inputs: Inputs, encoding: Encoding | None) -> _Partition:
    return _Partition(query, inputs, encoding).read()


def _fold(
    changes: tuple[Change, ...],
    step: Callable[[Any], Result],
    merge: Callable[[list[Result]], Result],
    held: _Partition,
) -> tuple[Result, tuple[int, Levels], tuple[Array, ...]]:
    """One partition's result, and what shows whether it still has the same rows."""
    if not held.parts or held.n_changes > len(changes):
        held.read()
    # Until the changes are complete there are no parts, so that a task that fails spoils none.
    parts, held.parts = held.parts, []
    for change in changes[held.n_changes :]:
        parts = [*map(change, parts)]
    held.parts, held.n_changes = parts, len(changes)
    return merge([*map(step, parts)]), held.rows, held.sums


Location = str | os.PathLike[str] | Sequence[pl.LazyFrame]

_MOST_BYTES = 2**28  # of a partition, as a worker holds it twice while it makes the blocks
_ROWS_TO_WEIGH = 64


def partitions_of(source: Location, n_threads: int) -> list[pl.LazyFrame]:
    """Queries for consecutive parts of the source. There is at least one."""
    if isinstance(source, str | os.PathLike):
        try:
            return _slices(_scan(os.fspath(source)), n_threads)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise ClusterError(
                f"`source` is {source!r}, which matches no Parquet file that can be read: {error}"
            ) from error
    frames = source if isinstance(source, list | tuple) else ()
    if not frames or not all(isinstance(frame, pl.LazyFrame) for frame in frames):
        raise ClusterError(
            f"`source` is {type(source).__name__}. Use a Parquet path or glob, or a list of "
            "LazyFrames that is not empty."
        )
    return [*frames]


def _scan(path: str) -> pl.LazyFrame:
    if "://" not in path:  # workers may have another working folder
        path = os.path.abspath(os.path.expanduser(path))
    hidden = [".", "_"] if os.path.isdir(path) else None  # Spark's checksums and markers
    return pl.scan_parquet(path, glob=not os.path.exists(path), hidden_file_prefix=hidden)


def _slices(query: pl.LazyFrame, n_threads: int) -> list[pl.LazyFrame]:
    """Each partition is a task in every pass, so make few, but enough for all threads."""
    n_rows = query.select(pl.len()).collect().item()
    n_bytes = n_rows * query.head(_ROWS_TO_WEIGH).collect().estimated_size() / _ROWS_TO_WEIGH
    count = n_threads * (1 + int(n_bytes / (n_threads * _MOST_BYTES)))
    cuts = [n_rows * i // count for i in range(count + 1)]
    return [query.slice(start, end - start) for start, end in pairwise(cuts)]
