"""One thread pool for all kernels.

Polars calls us from several of its own threads at once, which Numba's own parallel layers do not
survive. So kernels are serial, release the GIL, and share this pool. A task may run short
tasks of its own, since it does all those that no other thread has begun.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import numpy as np
import polars as pl

from polars_kmeans._engine import progress
from polars_kmeans._engine.blocks import Array

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(pl.thread_pool_size(), "polars_kmeans")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _notice_interrupt() -> None:
    """Python raises Ctrl-C on the main thread only. Inside a query, any call to Polars does."""
    if threading.current_thread() is not threading.main_thread():
        pl.Series([0]).sum()


def run(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    stop: Array | None = None,
    title: str | None = None,
) -> list[Result]:
    """Do a task for each item, on all cores, and return the results in order.

    Short tasks also run on this thread. Long ones watch a `stop` flag, and this thread stays free
    to raise it on Ctrl-C. With a `title`, the progress bar counts the items.
    """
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
    helpers = [_pool().submit(work) for _ in range(n_helpers)]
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
