"""A graph as a whole: what each node is made from, and in which order."""

import math
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass

from tickpack.vliw.ir.facts import ARITHMETIC, MASK
from tickpack.vliw.ir.graph import (
    BINARY,
    ELEMENTWISE,
    GATHERS,
    OF_A_RECORD,
    Graph,
    Node,
    Repeat,
    Role,
    Write,
    reachable,
)
from tickpack.vliw.ir.rows import one_for_a_row, row_lengths, row_starts
from tickpack.vliw.ir.timeline import Timeline, reach

_LANE_BY_LANE = ELEMENTWISE | {"bounded", "either", "carried", "counter", "gather", "fetch"}


@dataclass(frozen=True)
class Lanewise:
    """A `Repeat` whose state is too long for scratch, but whose elements never meet, so it can go tile by tile.

    It is lowered as a value, the node `anchor`, wherever its results are wanted.
    """

    repeat: Repeat
    anchor: Node
    inside: frozenset[Node]
    outside: tuple[Node, ...]  # what it reads that stays the same


class Structure:
    def __init__(self, graph: Graph, scratch: int) -> None:
        self.graph, self.scratch = graph, scratch
        self.timeline = Timeline(graph)
        self.ready = self.timeline.ready
        nodes = graph.nodes()
        self.uses = Counter([*graph.roots(), *(arg for node in nodes for arg in set(node.args))])
        self.reader = self._record_readers(nodes)
        """For a `record`, the operation that takes its word before the next load lands on it."""
        self.ramps = _ramps(nodes)
        """For each value whose words are evenly spaced constants, the first and the step."""
        self.lanewise: dict[int, Lanewise] = {}
        for entry, repeat in self.timeline.repeats.items():
            if sum(state.length for state in repeat.initial) > scratch // 4 and (found := self._as_lanewise(repeat)):
                self.lanewise[entry] = found
                self.ready[found.anchor] = self.timeline.time[repeat.point]
        self.row_lengths, self.row_starts = row_lengths(nodes), row_starts(nodes, self.uses)
        self.word_by_word = one_for_a_row(nodes, width=scratch // 32)
        """Values of which a vector would keep a row for each lane waiting in scratch."""
        self.spread = {w.value for w in self.timeline.writes if isinstance(w, Write) and w.where.strides[-1] != 1}
        """Values whose words are stored apart. Scalar operations can put each in its place."""
        self.rank = self._ranks(nodes)

    def inputs(self, node: Node) -> tuple[Node, ...]:
        """The nodes whose words go into this one."""
        if is_stepped(node):
            return node.args[:1]
        if node.op == "steps" or node in self.ramps:
            return ()
        if node.op in GATHERS and node.args[0].op == "memory":
            return (consecutive_from(node.args[1]) or node.args[1],) if node.op == "gather" else node.args[1:]
        if node.op in OF_A_RECORD:
            return self.reader.get(node.args[0], node.args[0]), *node.args[1:]
        if node.op == "result" and node.data[0] in self.lanewise:
            return (self.lanewise[node.data[0]].anchor,)
        if node.op == "anchor":
            return self.lanewise[node.data].repeat.initial + self.lanewise[node.data].outside
        return node.args

    def upstream(self, roots: list[Node]) -> set[Node]:
        """What is computed to get these nodes. A reduction is a statement of its own."""
        seen, pending = set(roots), list(roots)
        while pending:
            node = pending.pop()
            for arg in () if node.op == "reduce" else self.inputs(node):
                if arg not in seen:
                    seen.add(arg)
                    pending.append(arg)
        return seen

    def gathers_in_loops(self, nodes: Iterable[Node]) -> list[Node]:
        """Those inside the lanewise loops among these nodes, which `inputs` and `upstream` do not see."""
        loops = [self.lanewise[node.data] for node in nodes if node.op == "anchor"]
        return sorted((node for loop in loops for node in loop.inside if node.op in GATHERS), key=lambda node: node.id)

    def _as_lanewise(self, repeat: Repeat) -> Lanewise | None:
        length = max(state.length for state in repeat.initial)
        inside: dict[Node, None] = {}
        for node in reachable(repeat.following):
            if (node.op in ("carried", "counter") and node.data[0] == repeat.entry) or inside.keys() & node.args:
                inside[node] = None
        for node in inside:
            is_stretch = node.op == "view" and node.args[0].length == 1
            if not (node.op in _LANE_BY_LANE or is_stretch) or node.length not in (1, length):
                return None
            if node.op in GATHERS and not self._is_steady(node, inside):
                return None
        if repeat.body or any(state.length not in (1, length) for state in repeat.initial):
            return None
        used = [*repeat.following, *(arg for node in inside for arg in self.inputs(node))]
        outside = tuple(dict.fromkeys(node for node in used if node not in inside))
        anchor = self.graph.builder.node("anchor", data=repeat.entry, length=length)
        return Lanewise(repeat, anchor, frozenset(inside), outside)

    def _is_steady(self, gather: Node, inside: Container[Node]) -> bool:
        """Whether its table stays the same however late the loop runs."""
        table = gather.args[0]
        if table.op != "memory":
            return table not in inside
        if table.data[0].role is Role.TABLE:
            return True  # tiles leave the results that hold it to the last
        return not self.timeline.writes_between(reach(gather), self.ready[table], math.inf)

    def _record_readers(self, nodes: list[Node]) -> dict[Node, Node]:
        parts: dict[Node, list[Node]] = {}
        for node in nodes:
            if node.op in OF_A_RECORD:
                parts.setdefault(node.args[0], []).append(node)
        return {
            arg: node
            for node in nodes
            if node.op in BINARY and node.args[0] is not node.args[1]
            for arg in node.args
            if arg in parts
            and self.uses[arg] == 1 + len(parts[arg])
            and node.id < parts[arg][0].id
            and sum(other.op == "record" for other in node.args) == 1
        }

    def _ranks(self, nodes: list[Node]) -> dict[Node, int]:
        """A numbering that rises from input to user."""
        ranks: dict[Node, int] = {}
        pending = nodes[::-1]
        while pending:
            missing = [arg for arg in self.inputs(pending[-1]) if arg not in ranks]
            if missing:
                pending += missing
            else:
                ranks.setdefault(pending.pop(), len(ranks))
        return ranks


def _ramps(nodes: list[Node]) -> dict[Node, tuple[int, int]]:
    ramps = {node: (0, 1) for node in nodes if node.op == "arange"}
    for node in nodes if ramps else ():
        varying = [arg for arg in node.args if arg.op != "const"]
        is_linear = node.op in ("+", "-", "*", "madd") or (node.op == "<<" and node.args[1].op == "const")
        if is_linear and len(varying) == 1 and varying[0] in ramps and node.length > 1:
            start, step = ramps[varying[0]]
            first, second = (
                ARITHMETIC[node.op](*(arg.data if arg.op == "const" else word & MASK for arg in node.args))
                for word in (start, start + step)
            )
            ramps[node] = first, second - first
    return ramps


def crowds(repeat: Repeat, scratch: int) -> bool:
    """Whether its state would leave too little scratch to work in."""
    return sum(part.length for part in repeat.initial) > scratch * 0.7


def is_stepped(node: Node) -> bool:
    """Whether it is a gather that is really a view of memory, which moves with each iteration of its loop."""
    return node.op == "gather" and node.args[1].op == "steps"


def consecutive_from(index: Node) -> Node | None:
    """The single word `start`, if the index is `start + arange(n)`. Whole vectors can then be loaded or stored."""
    while index.op == "bounded":
        index = index.args[0]
    if index.op == "+" and index.length > 1:
        for start, steps in (index.args, index.args[::-1]):
            if start.length == 1 and steps.op == "arange":
                return start
    return None
