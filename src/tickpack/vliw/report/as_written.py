"""The work that a kernel's source asks for, counted on the traced graph, before the compiler can add to it.

The profiler's bounds hold for the operations that a program runs, so they hide any that it should not have needed. This
is the yardstick that shows those. It is an estimate and no bound: the optimiser may find a way to do less.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from numpy.typing import ArrayLike

from tickpack.vliw.ir.frequency import Iterations, count_iterations, frequencies
from tickpack.vliw.ir.graph import BINARY, Graph, Node, Scatter, Write, flatten, has_branches, operands, reachable
from tickpack.vliw.machine import Machine

Place = tuple[str, int]
"""A file and a line."""


@dataclass
class Work:
    """In words. `read` and `written` ones can go a vector at a time; the others take a slot and an address each."""

    arithmetic: float = 0
    selects: float = 0
    gathered: float = 0
    scattered: float = 0
    read: float = 0
    written: float = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(*(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def cycles(self, machine: Machine) -> float:
        """If nothing ever waited. A select takes a lane of the flow engine, or two operations of arithmetic."""
        slots, lanes = machine.slots, machine.lanes
        arithmetic, width = self.arithmetic + self.gathered + self.scattered, slots["alu"] + slots["valu"] * lanes
        return max(
            arithmetic / width,
            (arithmetic + 2 * self.selects) / (width + 2 * slots["flow"] * lanes),
            (self.gathered + self.read / lanes) / slots["load"],
            (self.scattered + self.written / lanes) / slots["store"],
        )


def source_cycles(written: Mapping[Place, Work], machine: Machine) -> int:
    return round(sum(written.values(), Work()).cycles(machine))


def work_on(graph: Graph | None, memory: ArrayLike) -> dict[Place, Work]:
    """By line, on this input. It is empty if there is no source, or if its loops take too long to count."""
    if graph is None or not has_branches(graph):
        return work_by_line(graph) if graph else {}
    iterations = count_iterations(graph, memory)
    return {} if iterations is None else work_by_line(graph, iterations)


def work_by_line(graph: Graph, iterations: Iterations | None = None) -> dict[Place, Work]:
    """A product or left shift that is only added to something is free, as a `multiply_add`. So is a slice's index."""
    times, nodes = frequencies(graph, iterations), graph.nodes()
    irregular = _irregular(nodes)
    counted = _needed_as_data(graph, irregular)
    users = Counter(arg for node in counted for arg in node.args)
    work: dict[Place, Work] = defaultdict(Work)
    unread = {node: node.length for node in nodes if node.op == "memory"}  # a word is loaded once for all its users

    def read(source: Node, words: int, line: Work) -> None:
        if source.op == "memory":
            words = min(words, unread[source])
            unread[source] -= words
            line.read += words * times[source]

    for node in counted:
        line = work[node.line[:2]]
        is_reduction = node.op in ("reduce", "totals")
        words = node.args[0].length if is_reduction else node.length
        executed = words * times[node]
        if node.op == "gather" and node.args[1] in irregular:
            line.gathered += executed
        elif node.op == "gather":
            line.read += executed
        else:
            is_fused = node.op in ("+", "|") and any(arg.op in ("*", "<<") and users[arg] == 1 for arg in node.args)
            line.arithmetic += executed * ((node.op in BINARY and not is_fused) or is_reduction)
            line.selects += executed * (node.op == "select" or (is_reduction and node.data in ("min", "max")))
            for arg in node.args:
                read(arg, words, line)
    for statement in flatten(graph.statements):
        line = work[statement.line[:2]]
        if isinstance(statement, Scatter) and statement.index in irregular:
            line.scattered += statement.index.length * times[statement]
        elif isinstance(statement, Scatter):
            line.written += statement.index.length * times[statement]
        elif isinstance(statement, Write):
            line.written += statement.where.length * times[statement]
        for operand in operands(statement):
            read(operand, operand.length, line)
    return dict(work)


def _irregular(nodes: list[Node]) -> set[Node]:
    """The values that follow the data word by word. Any other index is a slice, perhaps with a computed start."""
    irregular: set[Node] = set()
    for node in nodes:
        sources = [arg for arg in node.args if arg.length > 1 or node.length == 1]
        if node.op in ("memory", "carried", "result") or not irregular.isdisjoint(sources):
            irregular.add(node)
    return irregular


def _needed_as_data(graph: Graph, irregular: set[Node]) -> list[Node]:
    """Every node, but for those that only make a slice's positions."""
    needed = set(graph.roots()) - {s.index for s in flatten(graph.statements) if isinstance(s, Scatter)}.difference(
        irregular
    )
    for node in reversed(reachable(needed)):
        if node in needed:
            needed.update(node.args[:1] if node.op == "gather" and node.args[1] not in irregular else node.args)
    return sorted(needed, key=lambda node: node.id)
