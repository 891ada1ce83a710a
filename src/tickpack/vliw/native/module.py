"""The LLVM module of a kernel: its nest, and a function for C that finds the nest a workspace."""

from collections.abc import Sequence
from typing import NamedTuple

from tickpack.vliw.ir.graph import Graph
from tickpack.vliw.ir.wide import WIDE
from tickpack.vliw.lang.storage import Storage
from tickpack.vliw.native.entry import NO_MEMORY
from tickpack.vliw.native.host import Host
from tickpack.vliw.native.memory import Place
from tickpack.vliw.native.nest import host_nest
from tickpack.vliw.native.program import Program
from tickpack.vliw.native.regrouping import lower_regrouping
from tickpack.vliw.native.writer import Fault, Vector

_MOST_BYTES_ON_THE_STACK = 1 << 14
_ALIGNMENT = 64


class Source(NamedTuple):
    text: str
    faults: tuple[Fault, ...]
    """The first is status 1."""


def kernel_source(traced: Graph, storages: Sequence[Storage], symbol: str, host: Host, exact_nans: bool) -> Source:
    """`i32 @symbol(ptr, ...)`, with a pointer for each buffer."""
    bits, width = (
        {each.name: 8 * min(each.dtype.itemsize, 4) for each in storages},
        host.lanes * _packing(traced, storages),
    )
    nest, tables = host_nest(lower_regrouping(traced, bits), host.machine(width))
    places = {name: Place(Vector(f"%buffer{k}", element="ptr"), f"i{bits[name]}") for k, name in enumerate(bits)}
    own = {name: Place(Vector(f"@{name}", element="ptr"), "i32") for name in tables}
    data = "\n".join(_table(name, words) for name, words in tables.items())
    writer = Program(nest, places | own, host, width, exact_nans).write()
    parameters = ", ".join(f"ptr noalias {place.pointer.text}" for place in places.values())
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
{data}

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


def _table(name: str, words: Sequence[int]) -> str:
    listed = ", ".join(f"i32 {word}" for word in words)
    return f"@{name} = private constant [{len(words)} x i32] [{listed}], align {_ALIGNMENT}"


def _packing(traced: Graph, storages: Sequence[Storage]) -> int:
    """Narrow elements are taken more at a time, so that LLVM can fill registers where it narrows the arithmetic."""
    if any(node.op in WIDE or node.op == "regroup" for node in traced.nodes()):
        return 1
    return max(4 // max(storages, key=lambda storage: storage.length).dtype.itemsize, 1)
