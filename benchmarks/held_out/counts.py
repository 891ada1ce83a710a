"""What an algorithm should cost on the default machine, counted from its definition.

A rotation is 2 operations, `a * b + c` is 1, and a minimum is a comparison and a select. Inputs are read once and
results written once; an algorithm that sweeps an array too long for scratch reads and writes it in each sweep.
Set-up, loop overhead and the addresses of slices are free. This is an estimate, not a bound: a compiler may beat it.
"""

from collections.abc import Callable
from typing import NamedTuple

from tickpack.vliw import DEFAULT_MACHINE, Kernel


class Work(NamedTuple):
    """All but `chain` count words."""

    arithmetic: float = 0
    scalar: float = 0
    """The part of `arithmetic` whose operands do not lie side by side, which only the alu can do."""
    selects: float = 0
    gathered: float = 0
    scattered: float = 0
    read: float = 0
    written: float = 0
    chain: float = 0
    """Cycles of a recurrence that cannot overlap."""

    @property
    def cycles(self):
        slots, lanes = DEFAULT_MACHINE.slots, DEFAULT_MACHINE.lanes
        arithmetic = self.arithmetic + self.gathered + self.scattered  # an address for each
        width, select_width = slots["alu"] + slots["valu"] * lanes, slots["flow"] * lanes
        return max(
            arithmetic / width,
            (arithmetic + 2 * self.selects) / (width + 2 * select_width),  # a select is also 2 operations of arithmetic
            self.scalar / slots["alu"],
            (self.gathered + self.read / lanes) / slots["load"],
            (self.scattered + self.written / lanes) / slots["store"],
            self.chain,
        )


class Case(NamedTuple):
    kernel: Kernel
    oracle: Callable
    """Takes the buffers that it needs by name, as `int64` arrays, and returns the kernel's first written buffer."""
    count: Callable
    """Takes the shape, and returns the `Work` of each phase."""
    shape: dict

    @property
    def cycles(self):
        return round(sum(phase.cycles for phase in self.count(**self.shape)))


CASES: dict[str, Case] = {}


def counted(oracle, count, **shape):
    def register(kernel):
        CASES[kernel.name] = Case(kernel, oracle, count, kernel.bind(shape).shape)
        return kernel

    return register
