"""The way into native code from Python, through CPython's stable interface.

It takes a tuple of arrays, and holds their memory by the buffer protocol while the kernel runs without the GIL. It
refuses arrays of another type or size, and those that are not contiguous, that are read-only where they are written,
or that overlap where either is written. In Python these tests would take longer than a small kernel.
"""

import ctypes
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from tickpack.vliw.ir.graph import Role
from tickpack.vliw.lang.storage import Storage
from tickpack.vliw.native.host import Host
from tickpack.vliw.native.objects import load_function

NO_MEMORY, UNSUITABLE = -1, -2
"""Statuses besides 0 and those of the kernel's faults."""

_CONTIGUOUS, _WRITABLE = 0x38, 1
_FUNCTION = """
%Py_buffer = type {{ptr, ptr, i64, i64, i32, i32, ptr, ptr, ptr, ptr, ptr}}

define i32 @from_python(ptr %expected, ptr %arrays) nounwind {{
  %result = alloca i32
  store i32 {unsuitable}, ptr %result
  {views}
  %dtype = call ptr @PyTuple_GetItem(ptr %expected, i64 {last})
  %given = call i64 @PyTuple_Size(ptr %arrays)
  %are_all_there = icmp eq i64 %given, {count}
  br i1 %are_all_there, label %take, label %release0
take:
  {takes}
  %thread = call ptr @PyEval_SaveThread()
  %status = call i32 @{symbol}({pointers})
  call void @PyEval_RestoreThread(ptr %thread)
  store i32 %status, ptr %result
  {releases}
  br label %release0
release0:
  call void @PyErr_Clear()
  %returned = load i32, ptr %result
  ret i32 %returned
}}
"""
_TAKE = """
  %array{k} = call ptr @PyTuple_GetItem(ptr %arrays, i64 {k})
  %type{k} = call ptr @PyObject_GetAttr(ptr %array{k}, ptr %dtype)
  call void @Py_DecRef(ptr %type{k})
  %first{k} = call ptr @PyTuple_GetItem(ptr %expected, i64 {first})
  %second{k} = call ptr @PyTuple_GetItem(ptr %expected, i64 {second})
  %is_first{k} = icmp eq ptr %type{k}, %first{k}
  %is_second{k} = icmp eq ptr %type{k}, %second{k}
  %is_typed{k} = or i1 %is_first{k}, %is_second{k}
  br i1 %is_typed{k}, label %typed{k}, label %release{k}
typed{k}:
  %error{k} = call i32 @PyObject_GetBuffer(ptr %array{k}, ptr %view{k}, i32 {flags})
  %is_held{k} = icmp eq i32 %error{k}, 0
  br i1 %is_held{k}, label %held{k}, label %release{k}
held{k}:
  %fields{k} = load %Py_buffer, ptr %view{k}
  %start{k} = extractvalue %Py_buffer %fields{k}, 0
  %size{k} = extractvalue %Py_buffer %fields{k}, 2
  %end{k} = getelementptr i8, ptr %start{k}, i64 %size{k}
  %fits{k} = icmp eq i64 %size{k}, {size}
  br i1 %fits{k}, label %fit{k}, label %release{held}
fit{k}:"""
_APART = """
  %below{j}.{k} = icmp ult ptr %start{j}, %end{k}
  %above{j}.{k} = icmp ult ptr %start{k}, %end{j}
  %overlap{j}.{k} = and i1 %below{j}.{k}, %above{j}.{k}
  br i1 %overlap{j}.{k}, label %release{held}, label %apart{j}.{k}
apart{j}.{k}:"""
_RELEASE = """
  br label %release{held}
release{held}:
  call void @PyBuffer_Release(ptr %view{k})"""
_DECLARATIONS = """
declare i64 @PyTuple_Size(ptr)
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyObject_GetAttr(ptr, ptr)
declare void @Py_DecRef(ptr)
declare i32 @PyObject_GetBuffer(ptr, ptr, i32)
declare void @PyBuffer_Release(ptr)
declare void @PyErr_Clear()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
"""


def accepted_types(declared: np.dtype[Any] | None) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """Bare words may be signed. NumPy has two names for 64 bits, `long` and `longlong`, and a type object for each."""
    if declared is None:
        return np.dtype(np.uint32), np.dtype(np.int32)
    return np.dtype(declared.name), np.dtype({"int64": "q", "uint64": "Q"}.get(declared.name, declared.name))


def entry_source(storages: Sequence[Storage], symbol: str) -> str:
    count, takes = len(storages), []
    is_written = [each.packed.role is not Role.IN for each in storages]
    for k, each in enumerate(storages):
        flags, size = _CONTIGUOUS | _WRITABLE * is_written[k], each.length * each.dtype.itemsize
        takes.append(_TAKE.format(k=k, held=k + 1, first=2 * k, second=2 * k + 1, flags=flags, size=size))
        takes += [_APART.format(j=j, k=k, held=k + 1) for j in range(k) if is_written[j] or is_written[k]]
    return _DECLARATIONS + _FUNCTION.format(
        symbol=symbol,
        unsuitable=UNSUITABLE,
        count=count,
        last=2 * count,
        views="\n".join(f"%view{k} = alloca %Py_buffer" for k in range(count)),
        takes="".join(takes),
        pointers=", ".join(f"ptr %start{k}" for k in range(count)),
        releases="".join(_RELEASE.format(k=k, held=k + 1) for k in reversed(range(count))),
    )


def load_entry(code: bytes, storages: Sequence[Storage], host: Host) -> Callable[[tuple[Any, ...]], int]:
    for name in re.findall(r"@(\w+)", _DECLARATIONS):
        llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    prototype = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.py_object)
    expected = (*(dtype for each in storages for dtype in accepted_types(each.declared)), "dtype")
    return partial(load_function(code, "from_python", prototype, host), ctypes.py_object(expected))
