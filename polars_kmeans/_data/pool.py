"""One thread pool for all kernels.

Polars calls us from several of its own threads at once, which Numba's own parallel layers do not
survive. So kernels are serial, release the GIL, and share this pool.

A task must not call Polars: within a query, all of its threads may be waiting for that very task.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import polars as pl

from polars_kmeans._data import progress
from polars_kmeans._data.blocks import Array

Item = TypeVar("Item")
Result = TypeVar("Result")

_in_task = ContextVar("in_task", default=False)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(pl.thread_pool_size(), "polars_kmeans", _in_task.set, (True,))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _submit(task: Callable[..., Result], *arguments: object) -> Future[Result]:
    try:
        return _pool().submit(task, *arguments)
    except RuntimeError:  # once the main thread has ended, Python's pools take no more work
        done: Future[Result] = Future()
        done.set_result(task(*arguments))
        return done


def _notice_interrupt() -> None:
    """Python raises Ctrl-C on the main thread only. Inside a query, any call to Polars does."""
    if threading.current_thread() is not threading.main_thread() and not _in_task.get():
        pl.Series([0]).sum()


def run(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    stop: Array | None = None,
    title: str | None = None,
) -> list[Result]:
    """Do a task for each item, on all cores, and return the results in order.

    Short tasks also run on this thread, and so may nest. Long ones watch a `stop` flag, and this
    thread stays free to raise it on Ctrl-C. With a `title`, the progress bar counts the items.
    """
    stop = None if _in_task.get() else stop  # a thread of the pool must never just wait for others
    if len(items) == 1 and stop is None:
        return [task(items[0])]
    results: dict[int, Result] = {}
    queue, halt = enumerate(items), np.zeros(1, bool) if stop is None else stop

    def report() -> None:
        _notice_interrupt()
        if title:
            progress.advance(title, len(results), len(items))

    def work(between: Callable[[], None] = lambda: None) -> None:
        for index, item in queue:
            if halt[0]:
                return
            results[index] = task(item)
            between()

    n_helpers = min(pl.thread_pool_size(), len(items)) - (stop is None)
    helpers = [_submit(work) for _ in range(n_helpers)]
    try:
        if stop is None:
            work(report)
            helpers = [helper for helper in helpers if not helper.cancel()]
        else:
            while wait(helpers, timeout=0.1).not_done:
                report()
        for helper in helpers:
            helper.result()
    finally:
        halt[0] = True
    return [results[index] for index in range(len(items))]


def feed(task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `run`, for items that this thread makes, with Polars if need be, as cores come free."""
    items = iter(items)
    first = [*islice(items, 2)]
    if len(first) < 2:
        yield from map(task, first)
        return
    running: deque[Future[Result]] = deque()
    for item in chain(first, items):
        running.append(_submit(task, item))
        if len(running) > pl.thread_pool_size():
            yield running.popleft().result()
    yield from map(Future.result, running)
