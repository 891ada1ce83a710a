"""Call a kernel's native code from Python."""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from types import FunctionType, NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.lang.definition import Definition, Instance
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.values import Value
from tickpack.vliw.machine import FLOAT_OPERATIONS
from tickpack.vliw.native.cache import Compiled, cache_key, cached
from tickpack.vliw.native.entry import NO_MEMORY, UNSUITABLE, accepted_types, entry_source, load_entry
from tickpack.vliw.native.host import Host, this_host
from tickpack.vliw.native.objects import compile_object

_IMMUTABLE = int, float, str, bytes, NoneType, np.number, np.bool_, np.dtype, np.ufunc, type, FunctionType


class NativeCode:
    """A kernel compiled for one set of lengths and parameters."""

    def __init__(self, instance: Instance, host: Host | None = None, *, exact_nans: bool = False) -> None:
        """With `exact_nans`, slower code gives each NaN the very bits that the simulator does."""
        self.instance, graph, host = instance, instance.trace(for_cpu=True), host or this_host()

        def compile() -> Compiled:
            from tickpack.vliw.native.module import kernel_source  # a cached kernel needs no passes

            text, faults = kernel_source(graph, instance.storages, "kernel", host, exact_nans)
            return Compiled(compile_object(text + entry_source(instance.storages, "kernel"), host), faults)

        code, self.faults = cached(cache_key(graph, host, instance.storages, exact_nans), compile)
        self.entry = load_entry(code, instance.storages, host)
        self.has_floats = any(node.op in FLOAT_OPERATIONS for node in graph.nodes())

    def try_on(self, arrays: Iterable[NDArray[Any]]) -> bool:
        """Run on arrays of the buffers' types. False, and nothing is done, if they cannot be used as they are."""
        # The entry knows a type by its object, of which an unpickled array has a copy.
        status = self.entry(tuple(array.view(array.dtype.name) for array in arrays))
        if status and status != UNSUITABLE:
            raise self.error(status)
        return not status

    def run_in_place(self, memory: Rows) -> Rows:
        """On one image of the simulator's memory, which it returns."""
        is_done = self.try_on(storage.elements(memory) for storage in self.instance.storages)
        assert is_done
        return memory

    def error(self, status: int) -> Exception:
        if status == NO_MEMORY:
            return MemoryError(f"there is no memory for the temporaries of {self.instance.definition.name}")
        return KernelError(*self.faults[status - 1])


class NativeKernel:
    """It works in place on arrays that it can use as they are, and else on copies, as eager mode does."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self._by_shape: dict[object, NativeCode] = {}
        self._by_sizes: dict[object, NativeCode] = {}
        self._latest: dict[object, NativeCode] = {}
        """For each set of parameters. It is tried first, as the code itself is quickest to tell if the arrays suit."""

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        parameters = (*keywords.items(), *map(type, keywords.values())) if keywords else ()
        try:
            code = self._latest[parameters]
            if (status := code.entry(arguments)) == UNSUITABLE:
                code = self._latest[parameters] = self._by_sizes[parameters, *[array.size for array in arguments]]
                status = code.entry(arguments)
        except (KeyError, AttributeError, TypeError):  # a new call, or one with something that is no array or key
            status = UNSUITABLE
        if status == UNSUITABLE:
            self._call_slowly(arguments, keywords, parameters)
        elif status:
            raise code.error(status)

    def _call_slowly(self, arguments: Sequence[Any], keywords: Mapping[str, Any], key: object) -> None:
        definition = self.definition
        if any(isinstance(argument, Value) for argument in (*arguments, *keywords.values())):
            return definition(*arguments, **keywords)  # another kernel is being traced
        arrays, parameters = definition.split_arguments(arguments, keywords)
        if all(_is_of_type(array, definition.dtypes[name]) for name, array in arrays.items()):
            code = self._code(definition.lay_out({name: array.size for name, array in arrays.items()}, parameters, {}))
            if len(arguments) == len(arrays) and _is_immutable(tuple(keywords.values())):
                self._latest[key] = self._by_sizes[key, *[array.size for array in arguments]] = code
            if code.try_on(map(np.asarray, arrays.values())):
                return None
        return definition.run_on_copies(
            arrays, parameters, lambda instance, start: self._code(instance).run_in_place(start)
        )

    def _code(self, instance: Instance) -> NativeCode:
        """A parameter that can change, such as a list, is known by its contents."""
        try:
            values = [
                (type(each), each) if _is_immutable(each) else pickle.dumps(each)
                for each in instance.parameters.values()
            ]
        except (pickle.PicklingError, AttributeError, TypeError):
            return NativeCode(instance)
        if (key := (instance.storages, *values)) not in self._by_shape:
            self._by_shape[key] = NativeCode(instance)
        return self._by_shape[key]

    def __reduce__(self) -> tuple[type, tuple[Definition]]:
        """Code cannot be pickled, but another process finds it in the cache."""
        return NativeKernel, (self.definition,)

    def __repr__(self) -> str:
        return f"<native kernel {self.definition.name}>"


def _is_of_type(array: Any, declared: np.dtype[Any] | None) -> bool:
    return isinstance(array, np.ndarray) and array.dtype in accepted_types(declared)


def _is_immutable(value: Any) -> bool:
    return all(map(_is_immutable, value)) if isinstance(value, tuple) else isinstance(value, _IMMUTABLE)
