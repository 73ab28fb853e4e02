"""Passes over rows, wherever they live.

A pass does one step on every part of a table and merges the results in order. Memory, streaming
and Dask differ only in how they supply the parts.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, Generic, Protocol, TypeVar, cast

import numpy as np

from polars_kmeans._data import pool, progress
from polars_kmeans._data.blocks import Array, Block, block_rows

Part = TypeVar("Part", covariant=True)
Inner = TypeVar("Inner")
Result = TypeVar("Result")


class Source(Protocol[Part]):
    """A table in parts, of which there is always at least one."""

    def fold(
        self, step: Callable[[Part], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        """Make a pass. `merge` may be given its own earlier results among the steps'."""

    def map(self, change: Callable[[Part], Any]) -> "Source[Any]":
        """The parts after a change, which may write to them. This source is then used up."""


Rows = Source[Block]


@dataclass(frozen=True)
class InMemory(Generic[Part]):
    """Parts in a list, visited on all cores."""

    parts: Sequence[Part]
    window: int = 32  # parts whose results are held at once

    def fold(
        self, step: Callable[[Part], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        windows = (self.parts[i : i + self.window] for i in range(0, len(self.parts), self.window))
        return merge_in_turn(merge, (pool.run(step, window) for window in windows))

    def map(self, change: Callable[[Part], Result]) -> "InMemory[Result]":
        return InMemory(pool.run(change, self.parts), self.window)


def merge_in_turn(
    merge: Callable[[list[Result]], Result], windows: Iterable[list[Result]]
) -> Result:
    """Merge results a window at a time, so that only so many are held."""
    merged: list[Result] = []
    for window in windows:
        merged = [merge(merged + window)]
    return merged[0]


@dataclass(frozen=True)
class Mapped(Generic[Inner, Part]):
    """Another source's parts, each changed anew on its way to the step."""

    source: Source[Inner]
    change: Callable[[Inner], Part]

    def fold(
        self, step: Callable[[Part], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        return self.source.fold(partial(_change_then_step, self.change, step), merge)

    def map(self, change: Callable[[Part], Result]) -> "Mapped[Part, Result]":
        return Mapped(self, change)


def _change_then_step(
    change: Callable[[Any], Any], step: Callable[[Any], Result], part: Any
) -> Result:
    return step(change(part))


def in_blocks(values: Array, weights: Array) -> InMemory[Block]:
    """A matrix as a source."""
    size = block_rows(*values.shape)
    cuts = range(0, len(values), size)
    return InMemory([Block.of(values[i : i + size], weights[i : i + size]) for i in cuts])


def in_one_block(rows: Rows) -> Block:
    """The rows of a short table, or of groups. The block may be the source's own."""
    blocks: list[Block] = rows.fold(lambda block: [block], concatenate)
    if len(blocks) == 1:
        return blocks[0]
    weights = np.concatenate([block.weights.ravel()[: block.n_rows] for block in blocks])
    return Block.of_raw(np.concatenate([block.values() for block in blocks]), weights)


def span_as_rows(block: Block, span: int, n_rows: int) -> InMemory[Block]:
    """One table of a block as a source, which shares its memory."""
    size = -(-block_rows(n_rows, block.tiles.shape[1]) // block.lanes)
    first, last = block.spans[span].tolist()
    return InMemory(
        [block.cut(start, min(start + size, last)) for start in range(first, last, size)]
    )


def concatenate(lists: list[list[Result]]) -> list[Result]:
    """The `merge` for steps that return lists."""
    return [item for items in lists for item in items]


Pass = tuple[Callable[[Block], Any], Callable[[list[Any]], Any]]
Passes = Generator[Pass, Any, Result]


def run_passes(rows: Rows, methods: Sequence[Passes[Result]]) -> list[Result]:
    """Run methods that yield the passes they need, so that one reading serves them all."""
    results: dict[int, Result] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(methods)))
    for number in count(1):
        wanted: dict[int, Pass] = {}
        for index, answer in answers.items():
            try:
                wanted[index] = methods[index].send(answer)
            except StopIteration as done:
                results[index] = done.value
        if not wanted:
            break
        progress.advance("Passes", number)
        steps, merges = zip(*wanted.values(), strict=True)
        merged = rows.fold(partial(_each_step, steps), partial(_each_merge, merges))
        answers = dict(zip(wanted, merged, strict=True))
    return [results[index] for index in range(len(methods))]


class SharedPass(Generic[Result]):
    """Rows whose next passes also serve a method, which thus adds no reading of its own."""

    def __init__(self, rows: Rows, method: Passes[Result]) -> None:
        self._rows, self._method = rows, method
        self._wanted: Pass | None = next(method)

    def fold(self, step: Callable[[Block], Inner], merge: Callable[[list[Inner]], Inner]) -> Inner:
        if not self._wanted:
            return self._rows.fold(step, merge)
        steps, merges = [self._wanted[0], step], [self._wanted[1], merge]
        own, other = self._rows.fold(partial(_each_step, steps), partial(_each_merge, merges))
        self._answer(own)
        return cast(Inner, other)

    def map(self, change: Callable[[Block], Inner]) -> Mapped[Block, Inner]:
        return Mapped(self, change)

    def result(self) -> Result:
        """The method's result, after any passes that it still needs."""
        while self._wanted:
            self._answer(self._rows.fold(*self._wanted))
        return self._result

    def _answer(self, answer: object) -> None:
        try:
            self._wanted = self._method.send(answer)
        except StopIteration as done:
            self._wanted = None
            self._result: Result = done.value


def _each_step(steps: Sequence[Callable[[Block], Any]], block: Block) -> list[Any]:
    return [step(block) for step in steps]


def _each_merge(merges: Sequence[Callable[[Any], Any]], parts: list[list[Any]]) -> list[Any]:
    return [merge([part[i] for part in parts]) for i, merge in enumerate(merges)]
