"""Which long values more than one loop would compute."""

from collections.abc import Iterator

from tickpack.vliw.ir.graph import Node, operands
from tickpack.vliw.ir.structure import Structure
from tickpack.vliw.opt.accesses import written


def is_long(node: Node, scratch: int) -> bool:
    return node.length > scratch * 2 // 3


def shared_by_loops(structure: Structure, scratch: int) -> set[Node]:
    """The values that one loop needs, and hands to work that only a later loop does, or that a `repeat` does."""
    first: dict[Node, int] = {}  # the first loop that needs each value
    latest: dict[Node, int] = {}  # the same for the latest of its users
    for loop, roots in enumerate(_loops(structure)):
        for root in roots:
            first.setdefault(root, loop)
            latest[root] = loop
    for node in reversed(structure.rank):
        for arg in structure.inputs(node) if node in first and is_long(node, scratch) else ():
            first[arg] = min(first.get(arg, first[node]), first[node])
            latest[arg] = max(latest.get(arg, 0), first[node])
    repeats = [repeat for entry, repeat in structure.timeline.repeats.items() if entry not in structure.lanewise]
    times = [(structure.timeline.time[repeat.entry], structure.timeline.time[repeat.point]) for repeat in repeats]
    invariant = {
        arg
        for node, ready in structure.ready.items()
        for arg in node.args
        if any(structure.ready[arg] < start <= ready < end for start, end in times)
    }
    return invariant | {node for node in first if latest[node] > first[node]}


def _loops(structure: Structure) -> Iterator[list[Node]]:
    """The values of each run of steps that can share a loop: one length, and no total of the run itself."""
    time = structure.timeline.time
    steps = [(time[write.point], written(write).length, operands(write)) for write in structure.timeline.writes]
    steps += [(ready, node.args[0].length, node.args) for node, ready in structure.ready.items() if node.op == "reduce"]
    for repeat in structure.timeline.repeats.values():
        if repeat.entry not in structure.lanewise:
            steps += [(time[repeat.entry], 0, repeat.initial), (time[repeat.point], 0, repeat.following)]
    totals: dict[Node, float] = {}
    for node in structure.rank:
        earlier = [totals[arg] for arg in structure.inputs(node)]
        totals[node] = structure.ready[node] if node.op == "reduce" else max(earlier, default=-1)

    roots: list[Node] = []
    start, shared_length = 0.0, 0
    for when, length, values in sorted(steps, key=lambda step: step[0]):
        if not length or length != shared_length or any(totals[value] >= start for value in values):
            yield roots
            roots, start, shared_length = [], when, length
        roots += values
    yield roots
