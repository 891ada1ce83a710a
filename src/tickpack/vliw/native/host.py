"""The CPU that native code is made for, as LLVM and the loop level each need it described."""

from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from tickpack.vliw.machine import Machine

# The slots are what a core does in the time that it takes to store a vector beyond the first-level cache.
_SLOTS = {"alu": 32, "valu": 24, "load": 8, "store": 1, "flow": 16}
_LATENCIES = {"load": 100, "valu": 2, "valu.*": 4}  # a gather may miss the cache
_VECTORS_OF_SCRATCH = 64  # more than there are registers, since a spill to the stack is cheap


class Host(NamedTuple):
    triple: str
    cpu: str
    features: frozenset[str]

    @property
    def lanes(self) -> int:
        """The words in a vector register."""
        return 16 if "avx512f" in self.features else 8 if "avx2" in self.features else 4

    def machine(self, lanes: int) -> Machine:
        """Roughly a desktop core, working on so many elements at once. Only the choice of loops depends on it."""
        return Machine("host", _SLOTS, lanes, _VECTORS_OF_SCRATCH * lanes, _LATENCIES, float32=True)


@cache
def this_host() -> Host:
    features = frozenset(name for name, is_there in llvm.get_host_cpu_features().items() if is_there)
    return Host(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
