"""How the hot loops are compiled. None of them allocates, so they run without Numba's reference counts."""

import gc
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.types import unliteral

Function = TypeVar("Function", bound=Callable[..., Any])
Array = Any  # Numba types its arrays when it compiles

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def entry(function: Function) -> Function:
    """A loop that Python calls. It may call only what is in its own folder or in this file's.

    Numba looks for changes in the function's own file alone, so the cache is named after all of those files.
    """
    folders = Path(function.__code__.co_filename).parent, Path(__file__).parent
    sources = b"".join(path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py")))
    function.__qualname__ += "_" + hashlib.sha256(sources).hexdigest()[:12]
    return cast(Function, numba.njit(pipeline_class=_EntryCompiler, cache=True, nogil=True, **_OPTIONS)(function))


def inner(function: Function) -> Function:
    """A function that only compiled code calls, inlined there so that vectors stay in registers."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    dispatcher: Any = numba.njit(pipeline_class=_InnerCompiler, **options)(function)
    # Numba would compile it again for each constant argument, which the inlining takes care of.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda arguments, named: template(
        tuple(map(unliteral, arguments)), {name: unliteral(kind) for name, kind in named.items()}
    )
    return cast(Function, dispatcher)


class _InnerLibrary(JITCodeLibrary):
    """Code that is optimised and assembled only within its entry.

    Numba would do both again for each caller above, and has no public switch for that. Without this class the loops are
    the same, but take half as long again to compile.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and any(b"alwaysinline" in each for each in function.attributes):
                function.linkage = "available_externally"


class _EntryLibrary(JITCodeLibrary):
    """Code that is optimised once. Numba would do so twice, to prune reference counts in between."""

    def _optimize_final_module(self) -> None:
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)


class _EntryCompiler(Compiler):
    library: type[JITCodeLibrary] = _EntryLibrary

    def define_pipelines(self) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return super().define_pipelines()  # type: ignore[no-untyped-call]

    def compile_extra(self, func: Any) -> Any:
        """Collects garbage less often, as looking through Numba's many objects would take an eighth of the time."""
        thresholds = gc.get_threshold()
        gc.set_threshold(thresholds[0] and max(thresholds[0], 100_000))
        try:
            return super().compile_extra(func)  # type: ignore[no-untyped-call]
        finally:
            gc.set_threshold(*thresholds)


class _InnerCompiler(_EntryCompiler):
    library = _InnerLibrary
