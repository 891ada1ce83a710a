"""Do light work on interleaved words where they lie, on the words between them too.

Only the alu can bring strided words together. If that would hold up the kernel, valu wastes lanes instead.
"""

from tickpack.vliw.ir.bodies import LoopBody, bodies
from tickpack.vliw.ir.cost import WIDEST_STEP, estimate
from tickpack.vliw.ir.graph import BINARY, ELEMENTWISE, IN_MEMORY, Graph, Node, Write, run
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt import views
from tickpack.vliw.opt.uses import find_users
from tickpack.vliw.options import Options

_NEVER_FAULT = ELEMENTWISE - {"//", "%"}


def widen(graph: Graph, machine: Machine, options: Options) -> Graph:
    steps: dict[Node, int] = {}
    wide: set[Node] = set()
    for body in bodies(graph) if options.on("vectorise") else ():
        if own := _steps(body.nodes, machine.lanes):
            steps, wide = steps | own, wide | _worth_widening(graph, body, own, machine)
    return _widened(graph, steps, wide) if wide else graph


def _worth_widening(graph: Graph, body: LoopBody, steps: dict[Node, int], machine: Machine) -> set[Node]:
    nodes, users = body.nodes, find_users(graph, graph.nodes())
    work = [node for node in steps if node.op != "view"]
    exits = {node for node in work if any(user not in steps for user in users[node])}
    # As a scalar operation, the last one puts its words in their places for free.
    wide = {node for node in work if node.op not in BINARY or any(user in steps for user in users[node])}

    sources = {arg for node in work for arg in node.args if arg.op == "view" and arg in steps}
    firsts = {node for node in work if not sources.isdisjoint(node.args)}
    spread = {w.value for w in body.stores if isinstance(w, Write) and w.where.strides[-1] != 1}
    moved = min(_words(sources) + _words(exits & spread), _words(firsts | (exits & spread)) + _packed(firsts, sources))
    cost, alu, valu = estimate(nodes, body.stores, machine), machine.slots["alu"], machine.slots["valu"] * machine.lanes
    rest = sum(node.length for node in nodes if node.op in ELEMENTWISE and node not in steps)
    widened = max(
        _words(exits) / alu,
        (sum(node.length * steps[node] for node in wide) + rest) / valu,
        sum(node.length * steps[node] for node in wide if node.op == "select") / machine.lanes / machine.slots["flow"],
    )
    return wide if max(widened, cost.load_cycles) < moved / alu * 0.95 else set()


def _steps(nodes: list[Node], lanes: int) -> dict[Node, int]:
    """The strided views of memory, and the work that uses only views of one step, each with that step."""
    steps: dict[Node, int] = {}
    for node in nodes:
        if node.op == "view" and node.args[0].op in IN_MEMORY and node.length >= 4 * lanes:
            if len(node.data.shape) == 1 and 2 <= node.data.strides[0] <= min(WIDEST_STEP, lanes // 2):
                steps[node] = node.data.strides[0]
        elif node.op in _NEVER_FAULT and node.length > 1:
            step, *others = {steps.get(arg) for arg in node.args if arg.length > 1}
            if step and not others:
                steps[node] = step
    return steps


def _words(nodes: set[Node]) -> int:
    return sum(node.length for node in nodes)


def _packed(users: set[Node], sources: set[Node]) -> int:
    """The words that must be copied into vectors, for the users that have no scalar form."""
    vector_only = {node for node in users if node.op not in BINARY}
    return _words({arg for node in vector_only for arg in node.args} & sources) - _words(vector_only)


def _widened(graph: Graph, steps: dict[Node, int], wide: set[Node]) -> Graph:
    builder = graph.builder
    dense: dict[Node, Node] = {}

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node in steps and node.op == "view":
            dense[node] = views.view(builder, args[0], run(node.data.start, (node.length - 1) * steps[node] + 1))
        if node not in wide:
            return builder.like(node, args)
        dense[node] = builder.node(node.op, *(dense.get(old, new) for old, new in zip(node.args, args, strict=True)))
        return builder.view(dense[node], run(0, node.length, steps[node]))

    return graph.rewrite(change)
