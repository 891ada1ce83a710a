"""The LLVM module of a kernel: its nest, a function for C that finds it a workspace, and a way in from Python."""

from collections.abc import Sequence
from typing import NamedTuple

from tickpack.vliw.ir.graph import Graph, Role
from tickpack.vliw.lang.storage import Storage
from tickpack.vliw.native.host import Host
from tickpack.vliw.native.memory import Place
from tickpack.vliw.native.nest import host_nest
from tickpack.vliw.native.objects import NO_MEMORY, PYTHON_ENTRY, UNSUITABLE
from tickpack.vliw.native.program import Program
from tickpack.vliw.native.writer import Fault

_MOST_BYTES_ON_THE_STACK = 1 << 14
_ALIGNMENT = 64


class Source(NamedTuple):
    text: str
    faults: tuple[Fault, ...]
    """The first is status 1."""


def kernel_source(traced: Graph, storages: Sequence[Storage], symbol: str, host: Host, exact_nans: bool) -> Source:
    """`i32 @symbol(ptr, ...)`, with a pointer for each buffer."""
    nest = host_nest(traced, host.machine())
    places = {each.name: Place(f"%buffer{k}", f"i{8 * min(each.dtype.itemsize, 4)}") for k, each in enumerate(storages)}
    writer = Program(nest, places, host, exact_nans).write()
    parameters = ", ".join(f"ptr noalias {place.pointer}" for place in places.values())
    run, size = f"%status = call i32 @.nest({parameters}, ptr %workspace)", 4 * nest.workspace
    if size <= _MOST_BYTES_ON_THE_STACK:
        body = f"%workspace = alloca [{size} x i8], align {_ALIGNMENT}\n  {run}"
    else:
        body = f"""%block = call ptr @malloc(i64 {size + _ALIGNMENT})
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %no_memory, label %run
no_memory:
  ret i32 {NO_MEMORY}
run:
  %within = getelementptr i8, ptr %block, i64 {_ALIGNMENT}
  %workspace = call ptr @llvm.ptrmask(ptr %within, i64 {-_ALIGNMENT})
  {run}
  call void @free(ptr %block)"""
    text = f"""
define internal i32 @.nest({parameters}, ptr noalias %workspace) noinline #0 {{
{writer.text()}
}}

define i32 @"{symbol}"({parameters}) #0 {{
  {body}
  ret i32 %status
}}

declare ptr @malloc(i64)
declare void @free(ptr)
attributes #0 = {{ nounwind "min-legal-vector-width"="{32 * host.lanes}" "prefer-vector-width"="{32 * host.lanes}" }}
!0 = !{{!"branch_weights", i32 1, i32 100000}}
"""
    return Source(text, tuple(writer.faults))


def python_entry(storages: Sequence[Storage], symbol: str) -> str:
    """It takes a tuple of arrays, and holds their memory through the buffer protocol while it runs without the GIL.

    It refuses arrays that are not contiguous, not of the right size, read-only where they are written, or overlapping
    where either is written. These tests take a few microseconds each in Python, and next to no time here.
    """
    count, sizes = len(storages), [each.length * each.dtype.itemsize for each in storages]
    is_written = [each.packed.role is not Role.IN for each in storages]
    lines = [f"%view{k} = alloca {_PY_BUFFER}" for k in range(count)]
    for k in range(count):
        lines += [
            f"%array{k} = call ptr @PyTuple_GetItem(ptr %arrays, i64 {k})",
            f"%error{k} = call i32 @PyObject_GetBuffer(ptr %array{k}, ptr %view{k}, i32 {_CONTIGUOUS | is_written[k]})",
            f"%refused{k} = icmp ne i32 %error{k}, 0",
            f"br i1 %refused{k}, label %refuse{k}, label %held{k}",
            f"refuse{k}: call void @PyErr_Clear()",
            f"br label %release{k}",
            f"held{k}: %fields{k} = load {{ptr, ptr, i64}}, ptr %view{k}",
            f"%start{k} = extractvalue {{ptr, ptr, i64}} %fields{k}, 0",
            f"%size{k} = extractvalue {{ptr, ptr, i64}} %fields{k}, 2",
            f"%end{k} = getelementptr i8, ptr %start{k}, i64 %size{k}",
            f"%unfit{k} = icmp ne i64 %size{k}, {sizes[k]}",
            f"br i1 %unfit{k}, label %release{k + 1}, label %fit{k}",
            f"fit{k}:",
        ]
        for j in (j for j in range(k) if is_written[j] or is_written[k]):
            lines += [
                f"%below{j}.{k} = icmp ult ptr %start{j}, %end{k}",
                f"%above{j}.{k} = icmp ult ptr %start{k}, %end{j}",
                f"%overlap{j}.{k} = and i1 %below{j}.{k}, %above{j}.{k}",
                f"br i1 %overlap{j}.{k}, label %release{k + 1}, label %apart{j}.{k}",
                f"apart{j}.{k}:",
            ]
    lines[:0] = ["%result = alloca i32", f"store i32 {UNSUITABLE}, ptr %result"]
    lines += [
        "%thread = call ptr @PyEval_SaveThread()",
        f'%status = call i32 @"{symbol}"({", ".join(f"ptr %start{k}" for k in range(count))})',
        "call void @PyEval_RestoreThread(ptr %thread)",
        "store i32 %status, ptr %result",
    ]
    for k in range(count, 0, -1):
        lines += [f"br label %release{k}", f"release{k}: call void @PyBuffer_Release(ptr %view{k - 1})"]
    lines += ["br label %release0", "release0: %returned = load i32, ptr %result", "ret i32 %returned"]
    return "\n".join([f"define i32 @{PYTHON_ENTRY}(ptr %arrays) nounwind {{", *lines, "}", _PYTHON_API])


# From CPython's stable interface.
_PY_BUFFER, _CONTIGUOUS = "{ptr, ptr, i64, i64, i32, i32, ptr, ptr, ptr, ptr, ptr}", 0x38
_PYTHON_API = """
declare ptr @PyTuple_GetItem(ptr, i64)
declare i32 @PyObject_GetBuffer(ptr, ptr, i32)
declare void @PyBuffer_Release(ptr)
declare void @PyErr_Clear()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
"""
