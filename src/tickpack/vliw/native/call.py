"""Call a kernel's native code from Python."""

import pickle
from collections.abc import Hashable, Mapping, Sequence
from types import FunctionType, NoneType
from typing import Any

import numpy as np

from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.lang.definition import Definition, Instance
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.values import Value
from tickpack.vliw.machine import FLOAT_OPERATIONS
from tickpack.vliw.native.cache import Compiled, cache_key, cached
from tickpack.vliw.native.host import Host, this_host
from tickpack.vliw.native.objects import NO_MEMORY, UNSUITABLE, compile_object, load_object

_WORD_TYPES = np.dtype(np.uint32), np.dtype(np.int32)
_IMMUTABLE = int, float, str, bytes, NoneType, np.number, np.bool_, np.dtype, np.ufunc, type, FunctionType


class NativeCode:
    """A kernel compiled for one set of lengths and parameters."""

    def __init__(self, instance: Instance, host: Host | None = None, *, exact_nans: bool = False) -> None:
        """With `exact_nans`, slower code gives each NaN the very bits that the simulator does."""
        self.instance, graph, host = instance, instance.trace(), host or this_host()

        def compile() -> Compiled:
            from tickpack.vliw.native.module import kernel_source, python_entry  # a cached kernel needs no passes

            text, faults = kernel_source(graph, instance.storages, "kernel", host, exact_nans)
            return Compiled(compile_object(text + python_entry(instance.storages, "kernel"), host), faults)

        code, self.faults = cached(cache_key(graph, host, instance.storages, exact_nans), compile)
        self.entry = load_object(code, host)
        self.has_floats = any(node.op in FLOAT_OPERATIONS for node in graph.nodes())

    def run_in_place(self, memory: Rows) -> Rows:
        """On one image of the simulator's memory, which it returns."""
        if status := self.entry(tuple(storage.elements(memory) for storage in self.instance.storages)):
            raise self.error(status)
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
        self._by_call: dict[Hashable, NativeCode] = {}

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        try:
            code = self._by_call[_signature(arguments, keywords)]
        except (KeyError, AttributeError, TypeError):
            pass
        else:
            if not (status := code.entry(arguments)):
                return
            if status != UNSUITABLE:
                raise code.error(status)
        self._call_slowly(arguments, keywords)

    def _call_slowly(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        definition = self.definition
        if any(isinstance(argument, Value) for argument in (*arguments, *keywords.values())):
            return definition(*arguments, **keywords)  # another kernel is being traced
        arrays, parameters = definition.split_arguments(arguments, keywords)
        if all(_is_of_type(array, definition.dtypes[name]) for name, array in arrays.items()):
            code = self._code(definition.lay_out({name: array.size for name, array in arrays.items()}, parameters, {}))
            if len(arguments) == len(arrays) and _is_immutable(tuple(keywords.values())):
                self._by_call[_signature(arguments, keywords)] = code
            if not (status := code.entry(tuple(arrays.values()))):
                return None
            if status != UNSUITABLE:
                raise code.error(status)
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

    def __repr__(self) -> str:
        return f"<native kernel {self.definition.name}>"


def _signature(arrays: Sequence[Any], keywords: Mapping[str, Any]) -> Hashable:
    return *[(array.dtype, array.size) for array in arrays], *keywords.items(), *map(type, keywords.values())


def _is_of_type(array: Any, declared: np.dtype[Any] | None) -> bool:
    return isinstance(array, np.ndarray) and (
        array.dtype in _WORD_TYPES if declared is None else array.dtype == declared
    )


def _is_immutable(value: Any) -> bool:
    return all(map(_is_immutable, value)) if isinstance(value, tuple) else isinstance(value, _IMMUTABLE)
