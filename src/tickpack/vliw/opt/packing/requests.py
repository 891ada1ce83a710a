"""Requests for a traced value's words at some positions. Each is answered once, and none by recursion."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import Any

from tickpack.vliw.ir.graph import Builder, Line, Node, Strided, run
from tickpack.vliw.opt.packing.survey import Survey
from tickpack.vliw.opt.strides import tidy

Request = tuple[Node, Strided]
Steps = Generator[Request, Node, Any]
"""A function that yields each request that it has, and is sent the new node that answers it."""


class Requests(ABC):
    def __init__(self, builder: Builder, survey: Survey) -> None:
        self.builder, self.survey = builder, survey
        self.points = {0: 0}
        """The new number of each point that has been passed: one store may become several, and points must rise."""
        self._answers: dict[Request, Node] = {}

    @abstractmethod
    def answer(self, node: Node, where: Strided) -> Steps:
        """The node's words at these positions, or the one word that they all are."""

    def run(self, steps: Steps) -> Any:
        stack: list[tuple[Steps, Request | None, Line]] = [(steps, None, self.builder.line)]
        answer: Any = None
        while stack:
            running, request, self.builder.line = stack[-1]
            try:
                wanted = _tidied(*running.send(answer))
            except StopIteration as finished:
                stack.pop()
                answer = finished.value
                if request:
                    self._answers[request] = answer
                continue
            if (answer := self._answers.get(wanted)) is None:
                stack.append((self.answer(*wanted), wanted, wanted[0].line))
        return answer

    def whole(self, node: Node) -> Node:
        whole: Node = self.run(self.all_of(node))
        return whole

    def all_of(self, node: Node) -> Steps:
        return self.builder.stretch((yield node, run(0, node.length)), node.length)

    def words(self, node: Node, where: Strided) -> Steps:
        """Those of the packed words that hold the elements of a `memory` or a `regroup`."""
        if node.op == "regroup":
            return (yield node.args[0], where)
        return self.view(self.memory(node), where)

    def memory(self, node: Node) -> Node:
        buffer, point = node.data
        packed = self.survey.packed
        return self.builder.memory(packed[buffer].buffer if buffer in packed else buffer, self.points[point])

    def view(self, node: Node, where: Strided) -> Node:
        return node if node.length == 1 else self.builder.view(node, tidy(where))

    def operate(self, op: str, *operands: Node | int) -> Node:
        builder = self.builder
        return builder.node(op, *(builder.const(each) if isinstance(each, int) else each for each in operands))


def _tidied(node: Node, where: Strided) -> Request:
    if node.length == 1:
        return node, run(0, 1)
    return node, tidy(where) if any(where.strides) else run(where.start, 1)
