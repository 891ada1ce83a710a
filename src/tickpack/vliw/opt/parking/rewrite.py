"""Park one value after another, and look again after each, since it frees or takes memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from tickpack.vliw.ir.graph import Graph, Node, Repeat, Statement, Write
from tickpack.vliw.ir.structure import Structure
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt import views
from tickpack.vliw.opt.accesses import read
from tickpack.vliw.opt.copies import drop_copies
from tickpack.vliw.opt.parking.choose import crowding_states, worth_parking
from tickpack.vliw.opt.parking.homes import Home, Homes, Stay
from tickpack.vliw.opt.parking.sharing import is_long
from tickpack.vliw.opt.simplify import simplify
from tickpack.vliw.options import Options

_MOST_TRIES, _NODE_VISITS = 100, 150_000  # after which the rest stay where they are


def park(graph: Graph, machine: Machine, options: Options) -> Graph:
    nodes = graph.nodes()
    has_tables = any(node.op == "gather" for node in nodes)
    has_long = any(is_long(node, machine.scratch) or node.op == "carried" for node in nodes)
    if options.on("in-place") and not has_tables and not has_long:
        return graph
    original, last_own_point = graph, graph.builder.point()
    settled: set[Node] = set()  # parked already, or homeless
    begun: set[int] = set()
    for _ in range(min(max(2, _NODE_VISITS // len(nodes)), _MOST_TRIES)):
        structure = Structure(graph, machine.scratch)
        settled |= {node for node in structure.ready if _is_parked(node, last_own_point)}
        wanted = list(worth_parking(structure, machine.scratch, settled, in_place=options.on("in-place")))
        states = list(crowding_states(structure, machine.scratch, begun))
        begun |= {repeat.entry for repeat, _ in states}
        states = [(repeat, k) for repeat, k in states if _stand_in(graph, "carried", repeat, k) not in settled]
        if not wanted and not states:
            break
        homes = Homes(structure, wanted)
        if states and (not wanted or structure.timeline.time[states[0][0].entry] < homes.made[wanted[0]]):
            subject, parked = _stand_in(graph, "carried", *states[0]), _park_state(graph, homes, *states[0])
        else:
            subject, parked = wanted[0], _park_value(graph, homes, wanted[0])
        settled.add(subject)
        graph = drop_copies(parked) if parked else graph
    return graph if graph is original else simplify(graph)


def _is_parked(node: Node, last_own_point: int) -> bool:
    found = read(node)
    return found is not None and node.op != "gather" and found[0].data[1] > last_own_point


def _park_value(graph: Graph, homes: Homes, value: Node) -> Graph | None:
    home = value in homes.last_use and homes.find(Stay(value, value, homes.made[value], homes.last_use[value]))
    if not home:
        return None
    write = Write(graph.builder.point(), *home, value, value.line)
    after = next(point for point, time in homes.timeline.time.items() if time == int(homes.made[value]))
    statements = _reading(graph, home, {value: write.point}).statements
    return replace(graph, statements=tuple(_inserted(statements, 0, after, write)))


def _park_state(graph: Graph, homes: Homes, repeat: Repeat, number: int) -> Graph | None:
    """The loop reads and writes that part in memory. One unused word keeps its place among the others."""
    builder, time = graph.builder, homes.timeline.time
    carried, result = (_stand_in(graph, op, repeat, number) for op in ("carried", "result"))
    start, end = homes.before(repeat), max(time[repeat.point], homes.last_use.get(result, 0))
    if not (home := homes.find(Stay(repeat.initial[number], result, start, end))):
        return None

    def emptied(parts: tuple[Node, ...]) -> tuple[Node, ...]:
        return *parts[:number], builder.const(0), *parts[number + 1 :]

    def moved(statements: Iterable[Statement]) -> Iterator[Statement]:
        for each in statements:
            if isinstance(each, Repeat) and each.entry == repeat.entry:
                yield Write(builder.point(), *home, each.initial[number], each.line)
                body = *each.body, Write(builder.point(), *home, each.following[number], each.line)
                yield replace(each, initial=emptied(each.initial), body=body, following=emptied(each.following))
            else:
                yield replace(each, body=tuple(moved(each.body))) if isinstance(each, Repeat) else each

    statements = _reading(graph, home, {carried: repeat.entry, result: repeat.point}).statements
    return replace(graph, statements=tuple(moved(statements)))


def _stand_in(graph: Graph, op: str, repeat: Repeat, number: int) -> Node:
    return graph.builder.node(op, data=(repeat.entry, number), length=repeat.initial[number].length)


def _reading(graph: Graph, home: Home, points: dict[Node, int]) -> Graph:
    """The graph with these values read from their home, as it is at these points."""
    builder = graph.builder

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node in points:
            return builder.view(builder.memory(home.buffer, points[node]), home.where)
        if node.op == "view":
            return views.view(builder, args[0], node.data, keep_joined=True)
        return builder.like(node, args)

    return graph.rewrite(change)


def _inserted(statements: Iterable[Statement], start: int, after: int, write: Write) -> list[Statement]:
    """With `write` just after a point, which may be in a loop. `start` is the point before these statements."""
    result = [
        replace(each, body=tuple(_inserted(each.body, each.entry, after, write))) if isinstance(each, Repeat) else each
        for each in statements
    ]
    points = [start, *(each.point for each in result)]
    if after in points:
        result.insert(len(points) - 1 - points[::-1].index(after), write)
    return result
