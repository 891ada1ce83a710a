"""The steps of a program: statements and reductions, each done on some of its elements."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tickpack.vliw.backend.lower.demand import Request, locate
from tickpack.vliw.ir.graph import Node, Scatter, Write
from tickpack.vliw.ir.structure import consecutive_from
from tickpack.vliw.ir.timeline import reach
from tickpack.vliw.ir.words import Access


@dataclass(frozen=True, eq=False)
class Step:
    time: float
    action: Write | Scatter | Node  # a node is a reduction

    @property
    def length(self) -> int:
        if isinstance(self.action, Write):
            return self.action.where.length
        return self.action.index.length if isinstance(self.action, Scatter) else self.action.args[0].length

    @property
    def inputs(self) -> tuple[Node, ...]:
        if isinstance(self.action, Scatter) and self.action.index.op != "steps":
            return consecutive_from(self.action.index) or self.action.index, self.action.value
        return self.action.args if isinstance(self.action, Node) else (self.action.value,)


class Portion(NamedTuple):
    """A step on these elements, which move by `advance` with each of `iterations`."""

    step: Step
    elements: range
    advance: int = 0
    iterations: int = 1

    def requests(self) -> list[Request]:
        return [
            Request(node, self.advance, self.elements) if node.length > 1 else Request(node, 0, [0])
            for node in self.step.inputs
        ]

    def targets(self) -> tuple[int, list[int]]:
        """For a write, or a scatter that steps, the advance and the positions in its buffer."""
        if isinstance(self.step.action, Scatter):
            pace, where, _ = self.step.action.index.data
            return pace, [where.at(element) for element in self.elements]
        assert isinstance(self.step.action, Write)
        return locate(self.step.action.where, self.advance, self.elements, self.iterations)

    def written(self) -> tuple[int, int] | None:
        """The lowest and highest address that it may change."""
        action = self.step.action
        if isinstance(action, Node) or not self.elements:
            return None
        if isinstance(action, Scatter):
            return reach(action)
        advance, positions = self.targets()
        return hull(action.buffer.address, advance, positions, self.iterations)


def hull(base: int, advance: int, positions: Iterable[int], iterations: int) -> tuple[int, int]:
    rising = sorted(positions)
    return Access(base + rising[0], base + rising[-1], advance).hull(iterations)
