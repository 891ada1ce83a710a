"""A run in a few numbers: its cycles, each engine's work, and the bounds."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from tickpack.vliw.machine import Program
from tickpack.vliw.report.bounds import Bound, find_bounds
from tickpack.vliw.report.dataflow import Dataflow, follow
from tickpack.vliw.report.trace import Trace, engine_use, record, slots_by_engine


@dataclass(frozen=True)
class Summary:
    cycles: int
    bound: int
    """The greatest of `bounds`."""
    gap: int
    limit: str
    """The name of that bound."""
    bounds: list[Bound]
    slots: dict[str, int]
    """Executed slots by engine."""
    use: dict[str, float]
    """The share of each engine's slots that were filled."""

    @classmethod
    def of(cls, trace: Trace, dataflow: Dataflow) -> "Summary":
        work = trace.work(trace.runs)
        bounds, slots = find_bounds(trace.machine, work, dataflow.critical_path), slots_by_engine(work)
        use = engine_use(trace.machine, slots, trace.cycles)
        return cls(trace.cycles, bounds[0].cycles, trace.cycles - bounds[0].cycles, bounds[0].limit, bounds, slots, use)

    def verdict(self) -> str:
        if not self.gap:
            return f"{self.cycles:,} cycles, which is the lower bound. The limit is {self.limit}."
        share = f" ({self.gap / self.bound:.1%})" if self.bound else ""
        return (
            f"{self.cycles:,} cycles: {self.gap:,}{share} above the lower bound of {self.bound:,}. "
            f"The limit is {self.limit}."
        )


def summarise(program: Program, memory: ArrayLike) -> Summary:
    """Run `program` once. This is the cheap part of a profile."""
    trace = record(program, memory)
    return Summary.of(trace, follow(trace, detailed=False))
