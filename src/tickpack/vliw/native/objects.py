"""Object code: compile it with LLVM, and load it into this process."""

from typing import Any

import llvmlite.binding as llvm

from tickpack.vliw.native.host import Host


def compile_object(text: str, host: Host, *, for_linker: bool = False) -> bytes:
    """LLVM is asked for neither vectors nor unrolling: the nest has chosen both."""
    target = _target(host, for_linker)
    module = llvm.parse_assembly(f'target triple = "{host.triple}"\ntarget datalayout = "{target.target_data}"\n{text}')
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(target, tuning)
    passes.getModulePassManager().run(module, passes)
    code: bytes = target.emit_object(module)
    return code


def load_function(code: bytes, name: str, prototype: Any, host: Host) -> Any:
    """A function of the object, as a ctypes function. The code stays in memory for as long as that does."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target(host))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    function = prototype(engine.get_function_address(name))
    function.engine = engine
    return function


def _target(host: Host, for_linker: bool = False) -> Any:
    """The loader, unlike a linker, may put code and its constants gigabytes apart, so it needs full addresses."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # A virtual machine may hide some of what a CPU of this name has.
    known = llvm.get_host_cpu_features() if host.cpu == llvm.get_host_cpu_name() else host.features
    features = ",".join(f"{'+' if name in host.features else '-'}{name}" for name in sorted(known))
    target = llvm.Target.from_triple(host.triple)
    reloc, model = ("pic", "small") if for_linker else ("static", "large")
    return target.create_target_machine(host.cpu, features, opt=2, reloc=reloc, codemodel=model)
