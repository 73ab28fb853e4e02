"""A table on Dask workers, which keep its blocks in memory between passes.

Dask may copy a task's inputs at any moment, to spill or move them, so no task changes one.
It may also read a partition again, so every result says which rows it came from.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.frames import read
from polars_kmeans._sources.memory import Table, cut
from polars_kmeans._sources.streaming import Levels, Readings, levels_in, origin_of, sums_of
from polars_kmeans.errors import ClusterError

if TYPE_CHECKING:
    from polars_kmeans._features.encode import Encoding
    from polars_kmeans._features.select import Inputs


Part = TypeVar("Part")
Result = TypeVar("Result")


@dataclass
class DaskTable(Table):
    partitions: list[pl.LazyFrame]
    inputs: Inputs
    client: Any
    readings: Readings = field(default_factory=Readings)

    def frames(self) -> _OnWorkers[pl.DataFrame]:
        return _OnWorkers(self, self._submit(_frames))

    def blocks(self, encoding: Encoding) -> _OnWorkers[Block]:
        return _OnWorkers(self, self._submit(_blocks, encoding), encoding)

    def _submit(self, make: Callable[..., Any], *arguments: object) -> list[Any]:
        tasks = (_Sealed(make, (part, self.inputs, *arguments)) for part in self.partitions)
        return [self.client.submit(task, pure=False) for task in tasks]


@dataclass(frozen=True)
class _OnWorkers(Generic[Part]):
    table: DaskTable
    held: list[Any]  # a future for each partition
    encoding: Encoding | None = None

    def fold(
        self, step: Callable[[Part], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        client, readings = self.table.client, self.table.readings
        done = client.gather(client.map(_Sealed(_fold, (step, merge)), self.held, pure=False))
        for partition, each in enumerate(done):
            readings.check_rows(partition, *each.rows)
            if self.encoding:
                readings.check_sums(partition, self.encoding, *each.sums)
        return merge([each.parts[0] for each in done])

    def map(self, change: Callable[[Part], Result]) -> _OnWorkers[Result]:
        held = self.table.client.map(_Sealed(_map, (change,)), self.held, pure=False)
        return _OnWorkers(self.table, held, self.encoding)


class _Sealed:
    """A call whose arguments Dask leaves alone, where it would take tuples and lists apart."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments
        self.__name__ = f"kmeans{function.__name__}"

    def __call__(self, *more: object) -> Any:
        return self.function(*self.arguments, *more)


@dataclass
class _Held(Generic[Part]):
    """One partition's parts. Knowing their size, Dask sends tasks to them, not them to tasks."""

    parts: list[Part]
    n_bytes: int
    rows: tuple[int, Levels]  # how many were read, and their levels
    sums: tuple[Array, ...] = ()  # an origin, and the sums about it

    def __sizeof__(self) -> int:
        return self.n_bytes

    @cached_property
    def in_use(self) -> list[Any]:
        """The parts for this worker's steps, whose notes on blocks speed up the next pass."""
        return [part.borrowed() if isinstance(part, Block) else part for part in self.parts]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Held, (self.parts, self.n_bytes, self.rows, self.sums)  # the notes stay behind


def _fold(
    step: Callable[[Part], Result], merge: Callable[[list[Result]], Result], held: _Held[Part]
) -> _Held[Result]:
    return _Held([merge([*map(step, held.in_use)])], 0, held.rows, held.sums)


def _map(change: Callable[[Any], Result], held: _Held[Part]) -> _Held[Result]:
    parts = [change(part.copy() if isinstance(part, Block) else part) for part in held.in_use]
    return _Held(parts, held.n_bytes, held.rows, held.sums)


def _frames(partition: pl.LazyFrame, inputs: Inputs) -> _Held[pl.DataFrame]:
    try:
        frame = read(partition, inputs.columns)
    except (pl.exceptions.ColumnNotFoundError, pl.exceptions.SchemaError) as error:
        raise ClusterError(
            f"A partition lacks a column of the first one, or has it in another type: {error}. "
            "Pass a list of LazyFrames that agree."
        ) from error
    return _Held([frame], int(frame.estimated_size()), (frame.height, levels_in(frame, inputs)))


def _blocks(partition: pl.LazyFrame, inputs: Inputs, encoding: Encoding) -> _Held[Block]:
    held = _frames(partition, inputs)
    parts = cut(held.parts[0], encoding)
    blocks = [encoding.block(encoding.numbers(part), inputs.missing) for part in parts]
    origin, n_bytes = origin_of(blocks), sum(block.tiles.nbytes for block in blocks)
    sums = np.sum([sums_of(block, origin) for block in blocks], axis=0)
    return _Held(blocks, n_bytes, held.rows, (origin, sums))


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
