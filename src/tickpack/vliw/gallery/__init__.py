"""Shipped kernels. Every `@kernel` in this package is one, under its function's name with dashes."""

import pkgutil
from importlib import import_module

from tickpack.vliw.kernel import Kernel


def kernels() -> dict[str, Kernel]:
    modules = [import_module(found.name) for found in pkgutil.walk_packages(__path__, f"{__name__}.")]
    found = [value for module in modules for value in vars(module).values() if isinstance(value, Kernel)]
    return {kernel.name.replace("_", "-"): kernel for kernel in sorted(found, key=lambda kernel: kernel.name)}
