"""Lower bounds on the cycles that a run's operations need, in any order, with vector operations split or not."""

from dataclasses import dataclass

import numpy as np

from tickpack.vliw.machine import Machine
from tickpack.vliw.sim.table import KINDS, Integers

POOLED = "valu+alu"
CRITICAL_PATH = "critical path"
SCOPE = "These bound the operations that this program runs, not the problem: fewer operations lower them."


@dataclass(frozen=True, eq=False)
class Resource:
    """Capacity that instructions compete for."""

    name: str
    engines: tuple[str, ...]
    unit: str
    weights: Integers
    """The units that each kind of instruction takes."""
    capacity: int
    """Units a cycle."""

    def cycles(self, work: Integers) -> float:
        return float(work @ self.weights) / self.capacity


@dataclass(frozen=True)
class Bound:
    limit: str
    cycles: int
    basis: str


def resources(machine: Machine) -> list[Resource]:
    def alone(engine: str) -> Resource:
        weights = np.array([kind.engine == engine for kind in KINDS], dtype=np.int64)
        return Resource(engine, (engine,), "slots", weights, machine.slots[engine])

    alu, valu = alone("alu"), alone("valu")
    pooled_weights = valu.weights * machine.lanes + alu.weights
    unsplittable = np.array([kind.operation == "multiply_add" for kind in KINDS], dtype=np.int64)
    return [
        Resource(
            POOLED, ("valu", "alu"), "lane-operations", pooled_weights, valu.capacity * machine.lanes + alu.capacity
        ),
        alu,
        Resource("valu", ("valu",), "slots that cannot be split onto the alu", unsplittable, valu.capacity),
        alone("load"),
        alone("store"),
        alone("flow"),
    ]


def find_bounds(machine: Machine, work: Integers, critical_path: int) -> list[Bound]:
    """Every bound, the greatest first. `work` counts the issues of each kind of instruction."""
    bounds = []
    for resource in resources(machine):
        units = int(work @ resource.weights)
        basis = f"{units:,} {resource.unit}, {resource.capacity} a cycle"
        bounds.append(Bound(resource.name, -(-units // resource.capacity), basis))
    bounds.append(Bound(CRITICAL_PATH, critical_path, "the longest chain of dependences"))
    return sorted(bounds, key=lambda bound: -bound.cycles)


def busiest(machine: Machine, work: Integers) -> Resource:
    """The resource that binds, or that would if the critical path did not."""
    return max(resources(machine), key=lambda resource: np.ceil(resource.cycles(work)))
