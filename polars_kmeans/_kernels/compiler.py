"""How kernels are compiled and cached: the one place for compiler flags."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import config, njit, types, version_info
from numba.core import event
from numba.core.caching import FunctionCache
from numba.extending import register_jitable
from numpy.typing import NDArray

from polars_kmeans.errors import ClusterError, is_watched

if config.DISABLE_JIT:
    raise ClusterError(
        "NUMBA_DISABLE_JIT is set, but the kernels of polars_kmeans are written in vector "
        "instructions, which run only when compiled. Unset it for this process."
    )

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# An unsigned index spares the check for counting from the end; a signed one, a second signature.
unsigned: Callable[[Any], int] = cast(Any, np.uint32)
signed: Callable[[Any], int] = cast(Any, np.intp)

# Without Numba's runtime nothing is allocated, and no array is reference-counted.
_FLAGS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}
_KERNEL, _STEP = {"nogil": True, **_FLAGS}, {"no_cpython_wrapper": True, **_FLAGS}

if version_info.short <= (0, 68):  # the last that the shortcut is tested on; plain `njit` beyond
    from .shortcut import KernelCompiler, StepCompiler

    _KERNEL["pipeline_class"], _STEP["pipeline_class"] = KernelCompiler, StepCompiler


class _Announcement(event.Listener):  # type: ignore[misc]
    """Tells a person, once, why a call is slow. Numba's event comes only if the cache misses."""

    is_due = True

    def on_start(self, compiling: event.Event) -> None:
        is_ours = compiling.data["dispatcher"].py_func.__module__.startswith(__package__)
        if self.is_due and is_ours and is_watched():
            self.is_due = False
            print(
                "polars_kmeans is compiling for this kind of job, which happens once. "
                "`python -m polars_kmeans` does it for all kinds.",
                file=sys.stderr,
            )

    def on_end(self, compiling: event.Event) -> None:
        pass


ANNOUNCEMENT = _Announcement()
event.register("numba:compile", ANNOUNCEMENT)


class _Cache(FunctionCache):  # type: ignore[misc]
    """A cache that only ever saves time: a damaged file or a full disk means compiling again."""

    @contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()  # or the index might name a file that holds other code


@cache
def _fingerprint(module: str) -> str:
    """A hash of a kernel module's source, and of all the others that it imports."""
    source = Path(__file__).with_name(f"{module}.py").read_text("utf-8")
    imported = map(_fingerprint, re.findall(r"^ *from \.(\w+) import", source, re.MULTILINE))
    return sha256("".join([source, *imported]).encode()).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk."""
    # Numba's cache misses edits to callees in other files, so name the entry after all of them.
    function.__qualname__ += f"_{_fingerprint(function.__module__.rpartition('.')[2])}"
    compiled = njit(forceinline=False, **_KERNEL)(function)
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def step(function: Function, *, forceinline: bool = False) -> Function:
    """A function that only compiled code calls."""
    compiled = njit(forceinline=forceinline, **_STEP)(function)
    template = compiled.get_call_template
    # Otherwise each constant argument gets a copy of its own.
    compiled.get_call_template = lambda args, kws: template([*map(types.unliteral, args)], kws)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A `step` that is merged into its caller, so that vectors stay in registers."""
    return step(function, forceinline=True)


def shared(function: Function) -> Function:
    """As `inline` in compiled code. Called from Python, it runs as written."""
    return cast(Function, register_jitable(forceinline=True, **_STEP)(function))
