"""A table on Dask workers, which keep its blocks in memory between passes.

Dask may copy a task's inputs at any moment, to spill or move them, so no task changes one.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import polars as pl

from polars_kmeans._data.blocks import Block
from polars_kmeans._data.columns import read
from polars_kmeans._data.memory import cut
from polars_kmeans._data.partitions import Partition
from polars_kmeans.errors import ClusterError

if TYPE_CHECKING:
    from polars_kmeans._prepare.encode import Encoding
    from polars_kmeans._prepare.inputs import Inputs

Part = TypeVar("Part")
Result = TypeVar("Result")


@dataclass(frozen=True)
class DaskTable:
    partitions: list[Partition]
    inputs: Inputs
    client: Any
    streaming: bool = False

    def frames(self) -> _OnWorkers[pl.DataFrame]:
        return _OnWorkers(self.client, self._submit(_frames))

    def blocks(self, encoding: Encoding) -> _OnWorkers[Block]:
        return _OnWorkers(self.client, self._submit(_blocks, encoding))

    def _submit(self, make: Callable[..., Any], *arguments: object) -> list[Any]:
        tasks = (_Sealed(make, (part, self.inputs, *arguments)) for part in self.partitions)
        return [self.client.submit(task, pure=False) for task in tasks]


@dataclass(frozen=True)
class _OnWorkers(Generic[Part]):
    client: Any
    held: list[Any]  # a future for each partition

    def fold(
        self, step: Callable[[Part], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        task = _Sealed(_fold, (step, merge))
        return merge(self.client.gather(self.client.map(task, self.held, pure=False)))

    def map(self, change: Callable[[Part], Result]) -> _OnWorkers[Result]:
        task = _Sealed(_map, (change,))
        return _OnWorkers(self.client, self.client.map(task, self.held, pure=False))


class _Sealed:
    """A call whose arguments Dask leaves alone, where it would take tuples and lists apart."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments, self.__name__ = (
            function,
            arguments,
            f"kmeans{function.__name__}",
        )

    def __call__(self, *more: object) -> Any:
        return self.function(*self.arguments, *more)


@dataclass
class _Held(Generic[Part]):
    """One partition's parts. Knowing their size, Dask sends tasks to them, not them to tasks."""

    parts: list[Part]
    n_bytes: int

    def __sizeof__(self) -> int:
        return self.n_bytes


def _fold(
    step: Callable[[Part], Result], merge: Callable[[list[Result]], Result], held: _Held[Part]
) -> Result:
    return merge([step(_borrowed(part)) for part in held.parts])


def _map(change: Callable[[Part], Result], held: _Held[Part]) -> _Held[Result]:
    return _Held([change(_borrowed(deepcopy(part))) for part in held.parts], held.n_bytes)


def _borrowed(part: Any) -> Any:
    return part.borrowed() if isinstance(part, Block) else part


def _frames(partition: Partition, inputs: Inputs) -> _Held[pl.DataFrame]:
    names = None if inputs.selection.computed else [*{*inputs.names}]
    try:
        frame = read(partition(names), inputs.columns)
    except pl.exceptions.ColumnNotFoundError as error:
        raise ClusterError(f"A partition lacks a column that the first one has: {error}") from error
    return _Held([frame], int(frame.estimated_size()))


def _blocks(partition: Partition, inputs: Inputs, encoding: Encoding) -> _Held[Block]:
    frame = inputs.checked(_frames(partition, inputs).parts[0])
    parts = cut(frame, encoding)
    blocks = [encoding.block(encoding.numbers(part, inputs.missing)) for part in parts]
    return _Held(blocks, sum(block.tiles.nbytes for block in blocks))
