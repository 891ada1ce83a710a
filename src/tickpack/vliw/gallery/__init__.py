"""Shipped kernels. Every `@kernel` in this package is one, under its function's name with dashes."""

import pkgutil
from importlib import import_module

from tickpack.vliw.kernel import Kernel
from tickpack.vliw.machine import DEFAULT_MACHINE, Machine, load_machine


def kernels() -> dict[str, Kernel]:
    modules = [import_module(found.name) for found in pkgutil.walk_packages(__path__, f"{__name__}.")]
    found = [value for module in modules for value in vars(module).values() if isinstance(value, Kernel)]
    return {kernel.name.replace("_", "-"): kernel for kernel in sorted(found, key=lambda kernel: kernel.name)}


def machine_for(kernel: Kernel) -> Machine:
    """The default machine, unless the kernel needs floats."""
    return load_machine("dsp") if kernel.has_float_buffers else DEFAULT_MACHINE
