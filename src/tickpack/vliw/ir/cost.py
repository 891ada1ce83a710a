"""An estimate, before lowering, of how busy a piece of the graph keeps each engine."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tickpack.vliw.ir.bodies import bodies
from tickpack.vliw.ir.depend import merge_spans
from tickpack.vliw.ir.graph import (
    BINARY,
    ELEMENTWISE,
    GATHERS,
    IN_MEMORY,
    Graph,
    Node,
    Role,
    Scatter,
    Statement,
    Strided,
    Write,
    run,
)
from tickpack.vliw.ir.words import Body, Run, runs
from tickpack.vliw.machine import Machine

WIDEST_STEP = 4
"""Between the words of a strided value, for a vector operation on all of them to be worth its wasted lanes."""


@dataclass
class Cost:
    """`arithmetic` counts lane-operations, `scalar` and `fused` those of them that only alu or only valu can do."""

    machine: Machine
    arithmetic: float = 0
    scalar: float = 0
    fused: float = 0
    loads: float = 0
    stores: float = 0
    selects: float = 0

    def add(self, node: Node, words: float) -> None:
        """The node's own operations on so many of its words, wherever its operands lie."""
        is_reduction = node.op in ("reduce", "totals")
        words *= node.args[0].length / node.length if is_reduction else 1
        is_choice = node.op in ("select", "child") or (is_reduction and node.data in ("min", "max"))
        self.arithmetic += words * (node.op in ELEMENTWISE - {"select"} or node.op == "gather" or is_reduction)
        self.fused += words * (node.op == "madd")
        self.selects += words * is_choice / self.machine.lanes
        self.loads += words * (node.op in GATHERS)

    def plus(self, other: "Cost", times: float = 1) -> "Cost":
        return Cost(
            self.machine, *(ours + times * theirs for ours, theirs in zip(self._work, other._work, strict=True))
        )

    def balanced(self) -> "Cost":
        """With as many selects done by two operations each as evens out the engines."""
        slots, lanes = self.machine.slots["flow"], self.machine.lanes
        excess = self.flow_cycles - self.arithmetic / self.arithmetic_width
        traded = max(excess, 0) / (1 / slots + 2 * lanes / self.arithmetic_width)
        return replace(self, arithmetic=self.arithmetic + 2 * lanes * traded, selects=self.selects - traded)

    @property
    def _work(self) -> tuple[float, ...]:
        return self.arithmetic, self.scalar, self.fused, self.loads, self.stores, self.selects

    @property
    def arithmetic_width(self) -> int:
        return self.machine.slots["alu"] + self.machine.slots["valu"] * self.machine.lanes

    @property
    def arithmetic_cycles(self) -> float:
        slots = self.machine.slots
        return max(
            self.arithmetic / self.arithmetic_width,
            self.scalar / slots["alu"],
            self.fused / (slots["valu"] * self.machine.lanes),
        )

    @property
    def load_cycles(self) -> float:
        return self.loads / self.machine.slots["load"]

    @property
    def flow_cycles(self) -> float:
        return self.selects / self.machine.slots["flow"]

    @property
    def cycles(self) -> float:
        store_cycles = self.stores / self.machine.slots["store"]
        return max(self.arithmetic_cycles, self.load_cycles, self.flow_cycles, store_cycles)


def estimate(nodes: Iterable[Node], statements: Iterable[Statement], machine: Machine) -> Cost:
    """The cost of computing each of these nodes, and doing each of these statements, once."""
    cost, lanes = Cost(machine), machine.lanes
    read: dict[Node, list[Strided]] = {}
    broadcast: dict[Node, int] = {}
    for node in nodes:
        is_reduction = node.op in ("reduce", "totals")
        words = node.args[0].length if is_reduction else node.length
        if node.op in ELEMENTWISE and words > 1:
            broadcast.update({arg: words for arg in node.args if arg.length == 1})
        if node.op == "view" and len(node.data.shape) > 1 and node.data.strides[-1] == 0:
            cost.arithmetic += words / node.data.shape[-1] * lanes  # a broadcast for each row
        is_scattered = any(_is_scattered(arg) for arg in node.args)
        if node.op in BINARY or node.op == "madd" or is_reduction:
            cost.arithmetic += words
            cost.fused += words * (node.op == "madd")
            cost.scalar += words * is_scattered
        if is_scattered and node.op in ("madd", "select"):
            cost.arithmetic += words
        if node.op in ("select", "child") or (is_reduction and node.data in ("min", "max")):
            cost.selects += -(-words // lanes) * (node.args[0].data[3] if node.op == "child" else 1)
        if node.op in GATHERS:
            cost.loads += words
            cost.arithmetic += words * (node.op == "gather")
        elif node.op != "window":
            for memory in (arg for arg in node.args if arg.op in IN_MEMORY):
                read.setdefault(memory, []).append(node.data if node.op == "view" else run(0, words))
    # Each single word that a vector operation uses takes a vector of scratch, or is broadcast again and again.
    unkept = max(0.0, 1 - machine.scratch / 2 / max(len(broadcast) * lanes, 1))
    cost.arithmetic += sum(lanes + unkept * words for words in broadcast.values())
    vector_loads = sum(_distinct_words(views) for views in read.values()) / lanes
    for statement in statements:
        if isinstance(statement, Scatter):
            cost.stores += statement.index.length
        elif isinstance(statement, Write):
            cost.stores += statement.where.length / (lanes if statement.where.strides[-1] == 1 else 1)
            vector_loads += statement.value.length / lanes * (statement.value.op in IN_MEMORY)
    cost.loads += vector_loads
    cost.arithmetic += vector_loads + cost.stores  # an address for each
    return cost


def _distinct_words(views: list[Strided]) -> int:
    """No more than these views hold, nor than the stretches that they lie in."""
    spanned = sum(high - low + 1 for low, high in merge_spans(where.extent for where in views))
    return min(sum(where.length for where in views), spanned)


def estimate_graph(graph: Graph, machine: Machine) -> Cost:
    """Of the whole program, with each loop's body as often as it runs."""
    total = Cost(machine)
    for body in bodies(graph):
        total = total.plus(estimate(body.nodes, body.stores, machine), body.executions)
    return total


def cost_of_run(ops: Run, machine: Machine) -> Cost:
    slots = Counter(op.engine for op in ops)
    lanes = sum(op.lanes for op in ops if op.engine in ("alu", "valu"))
    return Cost(machine, lanes, slots["alu"], 0, slots["load"], slots["store"], slots["flow"])


def least_cycles(body: Body, machine: Machine) -> float:
    """Of word-level code, if each run kept its busiest engine full. Addresses are taken to be free."""
    return sum(
        cost_of_run([op for op in ops if not op.stream], machine).cycles * math.prod(loop.count for loop in loops)
        for ops, loops in runs(body)
    )


def critical_path(nodes: Iterable[Node], machine: Machine) -> float:
    """The cycles of the longest chain, for one vector."""
    depths: dict[Node, float] = {}
    for node in sorted(nodes, key=lambda node: node.id):
        ready = max((depths.get(arg, 0) for arg in node.args), default=0)
        depths[node] = max(ready, _table_ready(node, machine)) + _cycles(node, machine)
    return max(depths.values(), default=0)


def _table_ready(node: Node, machine: Machine) -> float:
    """For a gather from a table that the program builds, when the words that it reads are there."""
    if node.op not in GATHERS or node.args[0].op != "memory" or node.args[0].data[0].role is not Role.TABLE:
        return 0
    runs = node.data[4] if node.op == "record" else ()
    return 4 + (sum(last - first + 1 for first, last in runs) or node.args[0].length) / machine.slots["alu"]


def _cycles(node: Node, machine: Machine) -> float:
    if node.op in GATHERS:
        issue = min(node.length, 2 * machine.lanes) / machine.slots["load"]
        return issue + machine.latency("load", "load") - (node.op != "gather")
    if node.op in ("select", "child"):
        return machine.latency("flow", "vselect") + (node.op == "child")
    if node.op in BINARY or node.op == "madd":
        return machine.latency("valu", "multiply_add" if node.op == "madd" else node.op)
    return 0


def _is_scattered(node: Node) -> bool:
    """Whether its words reach scratch out of lane order, so that its user must work word by word."""
    if node.op == "view":
        return node.length > 1 and node.data.strides[-1] not in (0, 1)
    return node.op in ("take", "record", "field", "child")
