"""One progress bar for each call, which any loop beneath it can advance."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from polars_kmeans.errors import is_watched

_PATIENCE_SECONDS = 2
_bar: ContextVar[Any] = ContextVar("bar", default=None)


@contextmanager
def shown(wanted: bool | None) -> Iterator[None]:
    """Show a bar at once if `wanted`. If unset, show it late, and only where a person looks."""
    if _bar.get() is not None or not (is_watched() if wanted is None else wanted):
        yield
        return
    from tqdm import tqdm

    delay = 0 if wanted else _PATIENCE_SECONDS
    with tqdm(delay=delay, leave=False, miniters=0, unit="") as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


def advance(title: str, done: int, total: int | None = None) -> None:
    """Say how far the present stage has come."""
    if (bar := _bar.get()) is not None:
        bar.total = total
        bar.bar_format = "{l_bar}{bar}| {elapsed}" if total else "{desc}: {n_fmt} | {elapsed}"
        bar.set_description_str(title, refresh=False)
        bar.update(done - bar.n)
