"""Whatever is read at a computed position must be in memory then. Store the values that are not, and copy the snapshots
that memory will have moved on from.
"""

from collections.abc import Iterator

from tickpack.vliw.ir.depend import Span, footprint, loads, merge_spans, snapshot
from tickpack.vliw.ir.graph import GATHERS, OF_A_RECORD, Buffer, Builder, Graph, Node, Repeat, Statement, Write, run
from tickpack.vliw.ir.timeline import Timeline
from tickpack.vliw.loops.tile import moving_offset
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt.algebra import Algebra
from tickpack.vliw.opt.assume import bound

_COPY_CYCLES = 64  # in the body of a loop that copies
_FEW_WORDS = 64


def put_tables_in_memory(nest: Graph, machine: Machine) -> Graph:
    return _copy_stale_snapshots(_store_values(nest), machine)


def _store_values(nest: Graph) -> Graph:
    builder, timeline = nest.builder, Timeline(nest)
    writes: dict[int, list[Statement]] = {}
    stored: dict[Node, Node] = {}

    def is_from_value(node: Node) -> bool:
        return node.op in ("gather", "window") and node.args[0].op != "memory"

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if not is_from_value(node):
            return builder.like(node, args)
        if (table := args[0]) not in stored:
            buffer, line = builder.temporary(table.length), node.line._replace(overhead="table")
            write = Write(builder.point(), buffer, run(0, table.length), table, line)
            writes.setdefault(timeline.ready[node.args[0]], []).append(write)
            stored[table] = builder.memory(buffer, write.point)
        return builder.like(node, (stored[table], args[1]))

    return timeline.with_inserted(nest.rewrite(change), writes) if any(map(is_from_value, timeline.ready)) else nest


def _copy_stale_snapshots(nest: Graph, machine: Machine) -> Graph:
    """A copy has the positions of its buffer, though only the words that are read get memory."""
    builder, timeline = nest.builder, Timeline(nest)
    stale: dict[Node, list[Node]] = {}
    every: dict[Node, list[Node]] = {}
    for load in loads(nest.roots()):
        if memory := snapshot(load):
            every.setdefault(memory, []).append(load)
            if timeline.is_stale(load):
                stale.setdefault(memory, []).append(load)
    writes: dict[int, list[Statement]] = {}
    copies: dict[Node, Node] = {}
    for memory, readers in stale.items():
        builder.line = readers[0].line._replace(overhead="copy")
        for span in merge_spans(footprint(load).span for load in readers):
            buffer = builder.temporary(memory.length)
            statements = list(_copy(builder, memory, buffer, span, machine))
            writes.setdefault(timeline.ready[memory], []).extend(statements)
            copy = builder.memory(buffer, statements[-1].point)
            # A long load that is not stale would still have to wait in scratch, so it too reads the copy.
            others = (load for load in every[memory] if load.op == "view" and load.length > _FEW_WORDS)
            copies |= {
                load: copy for load in (*readers, *others) if merge_spans([footprint(load).span, span]) == [span]
            }
    addresses: dict[Node, Node] = {}

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op in OF_A_RECORD and node.args[0] in copies:
            return _gather(builder, node, copies[node.args[0]], addresses[node.args[0]], *args[1:])
        if node not in copies:
            return builder.like(node, args)
        if node.op in GATHERS and node.op != "gather":
            return _gather(builder, node, copies[node], addresses.setdefault(node, args[1]))
        table = builder.window(copies[node], args[0].args[1]) if args[0].op == "window" else copies[node]
        return builder.like(node, (table, *args[1:]))

    return timeline.with_inserted(nest.rewrite(change), writes) if stale else nest


def _copy(builder: Builder, memory: Node, target: Buffer, span: Span, machine: Machine) -> Iterator[Statement]:
    source = memory.data[0]
    start, length = span[0] - source.address, span[1] - span[0] + 1
    tile = _COPY_CYCLES * machine.lanes * min(machine.slots["load"], machine.slots["store"])
    if (count := length // tile - 1) > 1:
        entry, where = builder.point(), run(start, tile)
        offset = moving_offset(builder, None, [builder.node("counter", data=(entry, count), length=1)], [tile])
        words = builder.view(builder.window(builder.memory(source, entry), offset), where)
        write = Write(builder.point(), target, where, words, builder.line, offset)
        yield Repeat(entry, builder.point(), count, (), (write,), (), builder.line)
        start, length = start + count * tile, length - count * tile
    yield Write(builder.point(), target, run(start, length), builder.view(memory, run(start, length)), builder.line)


def _gather(builder: Builder, node: Node, copy: Node, address: Node, *condition: Node) -> Node:
    """A load from a machine address, or a word of such a load, as a gather from a copy that has no address yet."""
    algebra, load = Algebra(builder), node.args[0] if node.op in OF_A_RECORD else node
    base, (low, high) = load.args[0].data[0].address, footprint(load).extent
    if node.op == "child":
        field = algebra.make("select", *condition, *(builder.const(offset - base) for offset in node.data[::-1]))
    else:
        field = builder.const((0 if node.op == "fetch" else node.data[2] if node is load else node.data) - base)
    index = bound(builder, algebra.make("+", address, field), low, high)
    return builder.gather(copy, builder.stretch(index, node.length))
