"""The CPU that native code is made for, as LLVM and the loop level each need it described."""

from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from tickpack.vliw.machine import Machine

_SLOTS = {"alu": 4, "valu": 3, "load": 2, "store": 1, "flow": 2}
_LATENCIES = {"load": 5, "valu": 2, "valu.*": 4}
_VECTORS_OF_SCRATCH = 64  # more than there are registers, since a spill to the stack is cheap


class Host(NamedTuple):
    triple: str
    cpu: str
    features: frozenset[str]

    @property
    def lanes(self) -> int:
        """The words in a vector register."""
        return 16 if "avx512f" in self.features else 8 if "avx2" in self.features else 4

    def machine(self) -> Machine:
        """Roughly a desktop core. Only the choice of loops depends on it."""
        return Machine("host", _SLOTS, self.lanes, _VECTORS_OF_SCRATCH * self.lanes, _LATENCIES, float32=True)


@cache
def this_host() -> Host:
    features = frozenset(name for name, is_there in llvm.get_host_cpu_features().items() if is_there)
    return Host(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
