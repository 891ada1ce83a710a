"""The differential tester: a program on the simulator against the kernel in eager mode."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.check.inputs import Cases, Sampler
from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.ir.evaluate import BrokenGraph, evaluate
from tickpack.vliw.ir.graph import Buffer, Graph, Role
from tickpack.vliw.lang.definition import Instance
from tickpack.vliw.machine import Program
from tickpack.vliw.sim import Fault, simulate_many

_SAMPLE = 8
_MOST_TIMED = 10_000


class Mismatch(NamedTuple):
    """A failing case. After a fault there is no differing word, so the last four fields are None."""

    description: str
    start: Rows
    end: Rows
    """What eager mode leaves."""
    buffer: str | None = None
    position: int | None = None
    expected: float | None = None
    actual: float | None = None


@dataclass(frozen=True)
class CycleRange:
    """Of a program whose jumps depend on its data."""

    least: int
    mean: int
    most: int
    inputs: int

    @classmethod
    def of(cls, cycles: Sequence[int]) -> "CycleRange":
        return cls(min(cycles), round(sum(cycles) / len(cycles)), max(cycles), len(cycles))

    def __str__(self) -> str:
        return f"depend on the data: {self.least:,} to {self.most:,} on {self.inputs:,} input{'s' * (self.inputs > 1)}"


@dataclass
class Verdict:
    cases: int = 0
    """How many ran, up to and including the first that failed."""
    cycles: int = 0
    """Of the first case."""
    all_cycles: list[int] = field(default_factory=list)
    """Of the first cases, up to some thousands."""
    first: Cases | None = None
    """The first case, before and after it ran on the simulator."""
    sample: list[Cases] = field(default_factory=list)
    """The first few cases, before and after they ran in eager mode."""
    overwritten: set[str] = field(default_factory=set)
    """The `In` and `Consumed` buffers that changed."""
    mismatch: Mismatch | None = None

    @property
    def passed(self) -> bool:
        return self.mismatch is None


def compare(instance: Instance, program: Program, cases: int = 64, seed: int = 0) -> Verdict:
    """Run `program` on fresh random and extreme inputs, and hold it to each buffer's contract."""
    return compare_on(instance, program, Sampler(instance, seed).batches(cases))


def compare_on(
    instance: Instance, program: Program, batches: Iterable[Cases], report: Callable[[int], None] = lambda done: None
) -> Verdict:
    verdict = Verdict()
    for starts, ends in batches:
        try:
            cycles, actual = simulate_many(program, starts)
        except Fault as fault:
            case = fault.run or 0
            verdict.cases += case + 1
            verdict.mismatch = Mismatch(f"the program faults: {fault}", starts[case], ends[case])
            break
        if verdict.first is None:
            verdict.cycles, verdict.first = int(cycles[0]), Cases(starts[:1], actual[:1])
        verdict.all_cycles += cycles[: _MOST_TIMED - len(verdict.all_cycles)].tolist()
        if (room := _SAMPLE - verdict.cases) > 0:
            verdict.sample.append(Cases(starts[:room].copy(), ends[:room].copy()))
        for buffer in instance.buffers:
            if buffer.role in (Role.IN, Role.CONSUMED) and (_of(buffer, actual) != _of(buffer, starts)).any():
                verdict.overwritten.add(buffer.name)
        if found := first_mismatch(instance, Cases(starts, ends), actual):
            verdict.cases, verdict.mismatch = verdict.cases + found[0] + 1, found[1]
            break
        verdict.cases += len(starts)
        report(verdict.cases)
    return verdict


def first_mismatch(instance: Instance, cases: Cases, actual: Rows) -> tuple[int, Mismatch] | None:
    """The first case whose `actual` end breaks a buffer's contract, with its number."""
    if not (wrong := _wrong_cases(instance, cases.ends, actual)).size:
        return None
    return int(wrong[0]), _mismatch(instance, cases.starts[wrong[0]], cases.ends[wrong[0]], actual[wrong[0]])


def wrong_passes(instance: Instance, graphs: Mapping[str, Graph], cases: Cases) -> Iterator[str]:
    """The passes whose graphs differ from eager mode on these cases."""
    for name, graph in graphs.items():
        try:
            if _wrong_cases(instance, cases.ends, evaluate(graph, cases.starts)).size:
                yield name
        except BrokenGraph:
            yield name


def first_wrong_pass(instance: Instance, graphs: Mapping[str, Graph], mismatch: Mismatch) -> str:
    """If every graph is right on the failing case, the fault is in the back end that follows them."""
    return next(wrong_passes(instance, graphs, Cases(mismatch.start[np.newaxis], mismatch.end[np.newaxis])), "back end")


def _of(buffer: Buffer, memory: Rows) -> Rows:
    return memory[..., buffer.address : buffer.address + buffer.length]


def _binding(instance: Instance) -> list[Buffer]:
    """The buffers whose end matters, results first."""
    return sorted((b for b in instance.buffers if b.role is not Role.CONSUMED), key=lambda b: b.role is Role.IN)


def _wrong_cases(instance: Instance, expected: Rows, actual: Rows) -> NDArray[np.intp]:
    differences = [(_of(buffer, expected) != _of(buffer, actual)).any(axis=1) for buffer in _binding(instance)]
    return np.flatnonzero(np.any(differences, axis=0))


def _mismatch(instance: Instance, start: Rows, end: Rows, actual: Rows) -> Mismatch:
    buffer = next(b for b in _binding(instance) if (_of(b, end) != _of(b, actual)).any())
    storage = instance.storages[instance.buffers.index(buffer)]
    should_be, are = (_of(buffer, np.ascontiguousarray(memory)).view(storage.dtype) for memory in (end, actual))
    positions = np.flatnonzero(should_be.view(f"u{should_be.itemsize}") != are.view(f"u{are.itemsize}"))
    position = int(positions[0])
    address = buffer.address + position * are.itemsize // 4
    wanted, found = should_be[position].item(), are[position].item()
    verb = "is an input, but was overwritten with" if buffer.role is Role.IN else "is"
    description = (
        f"{buffer.name}[{position}] (address {address}) {verb} {found} and should be {wanted}; "
        f"{len(positions):,} of its {storage.length:,} {'words' if storage.declared is None else 'elements'} differ"
    )
    return Mismatch(description, start, end, buffer.name, position, wanted, found)
