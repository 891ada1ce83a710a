"""Find the indices that step through a buffer with a loop's counter. Their addresses are known when compiling."""

from dataclasses import replace

from tickpack.vliw.ir.facts import signed
from tickpack.vliw.ir.graph import Buffer, Graph, Node, Repeat, Scatter, Statement, flatten, run
from tickpack.vliw.ir.timeline import Timeline
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt.forms import Form, affine_form
from tickpack.vliw.options import Options

_Access = Node | Scatter


def find_steps(graph: Graph, machine: Machine, options: Options) -> Graph:
    loops = [loop for loop in flatten(graph.statements) if isinstance(loop, Repeat)]
    if not loops:
        return graph
    timeline = Timeline(graph)
    steps: dict[_Access, Node] = {}
    for loop in loops:
        if not any(isinstance(inner, Repeat) for inner in loop.body):
            steps |= _steps_in(loop, graph, timeline, machine.scratch // 4)

    def stepped(statement: Statement) -> Statement:
        if isinstance(statement, Repeat):
            return replace(statement, body=tuple(map(stepped, statement.body)))
        if isinstance(statement, Scatter) and statement in steps:
            return replace(statement, index=steps[statement])
        return statement

    graph = replace(graph, statements=tuple(map(stepped, graph.statements)))
    return graph.rewrite(lambda node, args: graph.builder.like(node, (args[0], steps[node]) if node in steps else args))


def _steps_in(loop: Repeat, graph: Graph, timeline: Timeline, longest: int) -> dict[_Access, Node]:
    """A buffer that the loop writes is stepped through only if every access to it moves at the same pace."""
    start, end = timeline.time[loop.entry], timeline.time[loop.point]
    inside = [node for node, ready in timeline.ready.items() if start <= ready < end]
    lengths = [node.length for node in inside if node.op != "memory"]
    if sum(state.length for state in loop.initial) > longest or max(lengths, default=0) > longest:
        return {}  # such a body may be cut into tiles, which move at a pace of their own

    forms: dict[Node, Form] = {}
    accesses: dict[Buffer, dict[_Access, Node | None]] = {}
    blocked = {root.data[0] for root in graph.roots() if root.op == "memory" and root in inside}
    for node in inside:
        if node.op == "gather" and node.args[0].op == "memory":
            buffer = node.args[0].data[0]
            is_current = not timeline.is_overwritten_when_ready(node)
            found = as_steps(node.args[1], buffer, loop, graph, forms) if is_current else None
            accesses.setdefault(buffer, {})[node] = found
        blocked |= {arg.data[0] for arg in node.args[node.op == "gather" :] if arg.op == "memory"}
    written = set()
    for write in loop.body:
        assert not isinstance(write, Repeat)
        written.add(write.buffer)
        if isinstance(write, Scatter):
            accesses.setdefault(write.buffer, {})[write] = as_steps(write.index, write.buffer, loop, graph, forms)
        else:
            blocked.add(write.buffer)

    steps: dict[_Access, Node] = {}
    for buffer, found_for in accesses.items():
        paces = {found and found.data[0] for found in found_for.values()}
        if buffer not in written or (buffer not in blocked and len(paces) == 1):
            steps |= {access: found for access, found in found_for.items() if found}
    return steps


def as_steps(index: Node, buffer: Buffer, loop: Repeat, graph: Graph, forms: dict[Node, Form]) -> Node | None:
    constant, atoms = affine_form(index, forms)
    counter = graph.builder.node("counter", data=(loop.entry, loop.count), length=1)
    rest = {atom: weight for atom, weight in atoms.items() if atom is not counter}
    if counter not in atoms or [(atom.op, atom.length) for atom in rest] != [("arange", index.length)] * (
        index.length > 1
    ):
        return None
    advance, where = signed(atoms[counter]), run(signed(constant), index.length, signed(sum(rest.values())) or 1)
    travel = advance * (loop.count - 1)
    span = where.extent[0] + min(travel, 0), where.extent[1] + max(travel, 0)
    if span[0] < 0 or span[1] >= buffer.length:
        return None
    return graph.builder.node("steps", counter, data=(advance, where, span), length=index.length)
