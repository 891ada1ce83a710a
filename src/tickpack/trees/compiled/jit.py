"""How the hot loops are compiled. None of them allocates, so they run without Numba's reference counts."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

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
    return cast(Function, numba.njit(pipeline_class=_InnerCompiler, **options)(function))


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


class _InnerCompiler(_EntryCompiler):
    library = _InnerLibrary
