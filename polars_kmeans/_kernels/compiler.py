"""The one place for compiler flags.

Left alone, Numba optimises every function together with all that it calls, and so the innermost
loops once for each level above them. Here a step stays unoptimised until a kernel links it in,
which halves the first run's wait.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# An unsigned index spares the check for counting from the end; a signed one, a second signature.
unsigned: Callable[[Any], int] = cast(Any, np.uint32)
signed: Callable[[Any], int] = cast(Any, np.intp)

# Without Numba's runtime nothing is allocated, and no array is reference-counted.
_FLAGS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}


class _AsWritten(JITCodeLibrary):  # type: ignore[misc]
    """Our vectors already fill the registers, so unrolling a loop only makes it spill them."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.add("optsize")
                if "alwaysinline" not in function.attributes:
                    function.attributes.add("noinline")
        super().add_ir_module(module)


class _Deferred(_AsWritten):
    def _optimize_functions(self, module: Any) -> None: ...

    def _optimize_final_module(self) -> None: ...

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _AsWritten(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _StepCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Deferred(self.state.targetctx.codegen(), function.__name__)
        self.state.flags.no_compile = True
        # There is no machine code to enter, but Numba files a function under a built-in method.
        result = super().compile_extra(function)._replace(entry_point=[None].pop)
        context = result.target_context
        context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


@cache
def _fingerprint(module: str) -> str:
    """A hash of a kernel module's source, and of all the others that it imports."""
    source = Path(__file__).with_name(f"{module}.py").read_text("utf-8")
    imported = map(_fingerprint, re.findall(r"^from \.(\w+) import", source, re.MULTILINE))
    return sha256("".join([source, *imported]).encode()).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk."""
    # Numba's cache misses edits to callees in other files, so name the entry after all of them.
    function.__qualname__ += f"_{_fingerprint(function.__module__.rpartition('.')[2])}"
    compiled = njit(nogil=True, forceinline=False, pipeline_class=_KernelCompiler, **_FLAGS)(
        function
    )
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled.enable_caching()
    return cast(Function, compiled)


def step(function: Function, *, forceinline: bool = False) -> Function:
    """A function that only compiled code calls."""
    options = {"forceinline": forceinline, "no_cpython_wrapper": True, **_FLAGS}
    compiled = njit(pipeline_class=_StepCompiler, **options)(function)
    template = compiled.get_call_template
    # Otherwise each constant argument gets a copy of its own.
    compiled.get_call_template = lambda args, kws: template([*map(types.unliteral, args)], kws)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A `step` that is merged into its caller, so that vectors stay in registers."""
    return step(function, forceinline=True)


def shared(function: Function) -> Function:
    """As `inline` in compiled code. Called from Python, it runs as written."""
    options = {"forceinline": True, "no_cpython_wrapper": True, **_FLAGS}
    return cast(Function, register_jitable(pipeline_class=_StepCompiler, **options)(function))
