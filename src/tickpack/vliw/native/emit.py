"""An object file and a header, for programs in C and C++."""

import re
from pathlib import Path

from tickpack.common.errors import TickpackError
from tickpack.common.files import replacing, write_text
from tickpack.vliw.ir.graph import Role
from tickpack.vliw.lang.definition import Instance
from tickpack.vliw.lang.storage import Storage
from tickpack.vliw.native.entry import NO_MEMORY
from tickpack.vliw.native.host import this_host
from tickpack.vliw.native.module import kernel_source
from tickpack.vliw.native.objects import compile_object

# The keywords of C and C++ that Python allows as names, and the functions that the code itself may call.
_TAKEN = """asm auto bool case catch char const default delete do double enum explicit export extern false float friend
    goto inline int long mutable namespace new not operator private protected public register restrict short signed
    sizeof static struct switch template this throw true typedef typename union unsigned using virtual void volatile xor
    free main malloc memcpy memmove memset"""

_HEADER = """\
/* Made by tickpack for the CPU {cpu}. It may use every instruction that this CPU has. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C"
#endif
int {symbol}({parameters});
/* {remarks}
 */
"""


def header_path(path: Path) -> Path:
    if path.suffix.lower() == ".h" or not path.name:
        raise TickpackError(f"name the object file, as in kernel.o, not {path}: its header is written beside it")
    return path.with_suffix(".h")


def emit_object(instance: Instance, path: Path) -> str:
    """Write the object file, and its header beside it. Returns the function's name."""
    host, symbol, header = this_host(), _c_name(instance.definition.name), header_path(path)
    text, faults = kernel_source(instance.trace(for_cpu=True), instance.storages, symbol, host, exact_nans=False)
    remarks = [
        *(f"Compiled with {name} = {value!r:.60}." for name, value in instance.parameters.items()),
        "An array that is not const must overlap no other. The function returns:",
        "   0  on success",
        f"{NO_MEMORY:4}  if there is no memory for its temporaries",
        *(f"{k:4}  {Path(line.file).name}:{line.number}: {complaint}" for k, (complaint, line) in enumerate(faults, 1)),
    ]
    comment = "\n * ".join(" ".join(remark.replace("*", "_").splitlines()) for remark in remarks)
    parameters = ", ".join(map(_parameter, instance.storages))
    with replacing(path) as temporary:
        temporary.write_bytes(compile_object(text, host, for_linker=True))
        write_text(header, _HEADER.format(cpu=host.cpu, symbol=symbol, parameters=parameters, remarks=comment))
    return symbol


def _parameter(storage: Storage) -> str:
    element = "float" if storage.dtype.kind == "f" else f"{storage.dtype.name}_t"
    return f"{'const ' * (storage.packed.role is Role.IN)}{element} {_c_name(storage.name)}[{storage.length}]"


def _c_name(name: str) -> str:
    return re.sub(r"[^\w]", "_", name) + "_" * (name in _TAKEN.split())
