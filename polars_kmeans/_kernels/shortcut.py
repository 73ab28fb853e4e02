"""Compiler pipelines that halve the first run's wait. They reach into Numba's internals.

Left alone, Numba optimises every function together with all that it calls, and so the innermost
loops once for each level above them. Here a step stays unoptimised until a kernel links it in.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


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


class KernelCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _AsWritten(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class StepCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Deferred(self.state.targetctx.codegen(), function.__name__)
        self.state.flags.no_compile = True
        # There is no machine code to enter, but Numba files a function under a built-in method.
        result = super().compile_extra(function)._replace(entry_point=[None].pop)
        context = result.target_context
        context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result
