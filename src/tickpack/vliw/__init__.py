"""Compile a Python kernel for a VLIW SIMD machine, simulate it, and verify it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tickpack.vliw import lang
from tickpack.vliw.kernel import Kernel as Kernel
from tickpack.vliw.kernel import kernel as kernel
from tickpack.vliw.lang import *  # noqa: F403
from tickpack.vliw.machine import DEFAULT_MACHINE as DEFAULT_MACHINE
from tickpack.vliw.machine import Machine as Machine
from tickpack.vliw.machine import Program as Program
from tickpack.vliw.machine import load_machine as load_machine

if TYPE_CHECKING:
    from tickpack.vliw.sim import Fault as Fault
    from tickpack.vliw.sim import simulate as simulate
    from tickpack.vliw.sim import simulate_many as simulate_many

# These need Numba, which is slow to import.
_LAZY = {"Fault": "sim", "simulate": "sim", "simulate_many": "sim"}

__all__ = ["DEFAULT_MACHINE", "Kernel", "Machine", "Program", "kernel", "load_machine", *lang.__all__, *_LAZY]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
