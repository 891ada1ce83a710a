"""Object code: compile it with LLVM, and load it into this process."""

import ctypes
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from tickpack.vliw.native.host import Host

PYTHON_ENTRY = "from_python"
NO_MEMORY, UNSUITABLE = -1, -2
"""Statuses besides 0 and those of the kernel's faults."""

_C_FUNCTIONS = "PyTuple_GetItem PyObject_GetBuffer PyBuffer_Release PyErr_Clear PyEval_SaveThread PyEval_RestoreThread"


def compile_object(text: str, host: Host) -> bytes:
    """LLVM is asked for neither vectors nor unrolling: the nest has chosen both."""
    target = _target(host)
    module = llvm.parse_assembly(f'target triple = "{host.triple}"\ntarget datalayout = "{target.target_data}"\n{text}')
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(target, tuning)
    passes.getModulePassManager().run(module, passes)
    code: bytes = target.emit_object(module)
    return code


def load_object(code: bytes, host: Host) -> Callable[[tuple[Any, ...]], int]:
    """Its way in from Python. The code stays in memory for as long as that does."""
    target = _target(host)
    for name in _C_FUNCTIONS.split():
        llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    entry = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object)(engine.get_function_address(PYTHON_ENTRY))
    entry.engine = engine  # type: ignore[attr-defined]
    return entry


def _target(host: Host) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # A virtual machine may hide some of what a CPU of this name has.
    known = llvm.get_host_cpu_features() if host.cpu == llvm.get_host_cpu_name() else host.features
    features = ",".join(f"{'+' if name in host.features else '-'}{name}" for name in sorted(known))
    target = llvm.Target.from_triple(host.triple)
    return target.create_target_machine(host.cpu, features, opt=2, reloc="pic", codemodel="small")
