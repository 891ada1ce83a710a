"""From a traced kernel to the nest that is written as native code. The passes are those of the VLIW compiler."""

from dataclasses import replace
from typing import NamedTuple

from tickpack.vliw.ir.graph import Buffer, Graph, Node, Role
from tickpack.vliw.ir.remarks import collecting
from tickpack.vliw.loops import build_nest, place_temporaries
from tickpack.vliw.machine import Machine
from tickpack.vliw.native.checks import insert_checks
from tickpack.vliw.native.memory import MOST_PERMUTED
from tickpack.vliw.opt.assume import bound
from tickpack.vliw.opt.joining.rewrite import join_scalars
from tickpack.vliw.opt.joining.rows import join_rows
from tickpack.vliw.opt.patterns import COMMUTATIVE
from tickpack.vliw.opt.simplify import simplify
from tickpack.vliw.opt.sweeps import forward_stores
from tickpack.vliw.opt.windows import find_windows
from tickpack.vliw.options import Options, TileLimits

_LONGEST_STRAIGHT = 4  # vectors
_MOST_VECTORS, _MOST_INSTRUCTIONS = 16, 6000  # in a tile; so many take about a second to compile
_INSTRUCTIONS_A_CYCLE = 8  # twice what a core can do, as the estimates are rough
_HIDDEN_CYCLES = 24  # a core overlaps so short a chain with the next iteration's by itself
_SHORTEST_BODY, _MOST_UNROLLED = 256, 4  # instructions, and vectors


class HostNest(NamedTuple):
    graph: Graph
    """Its temporaries all lie in the workspace, since the caller's arrays need not lie side by side."""
    tables: dict[str, tuple[int, ...]]
    """The words of the constant buffers that it has gained."""


def _vectors_in_a_tile(instructions: float, path: float, tables: list[int]) -> float:
    """Enough to keep the core busy while each waits on its longest chain, and to hide a short loop's own cost."""
    permuted = [words for words in tables if words <= MOST_PERMUTED]
    instructions += 4 * len(tables) + sum(permuted) / 10
    path *= 1 - 0.8 * len(permuted) / max(len(tables), 1)  # a permute never misses the cache
    busy = _INSTRUCTIONS_A_CYCLE * (path - _HIDDEN_CYCLES) / instructions
    unrolled = min(_SHORTEST_BODY / instructions, _MOST_UNROLLED)
    return min(max(busy, unrolled), _MOST_VECTORS, _MOST_INSTRUCTIONS / instructions)


_OPTIONS = Options(tiles=TileLimits(_vectors_in_a_tile, widest_total=32, work_per_point=300))


def host_nest(traced: Graph, machine: Machine) -> HostNest:
    graph = insert_checks(find_windows(traced))
    graph = find_windows(simplify(graph, keep_joined=True))
    graph = simplify(forward_stores(graph, machine, _OPTIONS), keep_joined=True)
    graph = join_scalars(_in_like_order(join_rows(graph, machine, _OPTIONS)), machine, _OPTIONS)
    graph, tables = _with_constant_buffers(replace(graph, longest_straight=_LONGEST_STRAIGHT * machine.lanes))
    with collecting():
        nest = build_nest(graph, machine, _OPTIONS)
    return HostNest(place_temporaries(nest, in_dead_memory=False), tables)


def _with_constant_buffers(graph: Graph) -> tuple[Graph, dict[str, tuple[int, ...]]]:
    """Long constants, and constant tables, become part of the object's data, rather than be stored on each run."""
    builder, buffers, tables = graph.builder, [*graph.buffers], dict[str, tuple[int, ...]]()
    indexed = {node.args[0] for node in graph.nodes() if node.op in ("gather", "window")}

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op == "literal" and (node in indexed or node.length > graph.longest_straight):
            buffers.append(Buffer(f"table.{len(tables)}", Role.IN, sum(each.length for each in buffers), node.length))
            tables[buffers[-1].name] = node.data
            return builder.memory(buffers[-1], 0)
        new = builder.like(node, args)
        return new if new.op == "window" else bound(builder, new, node.facts.low, node.facts.high)

    return replace(graph.rewrite(change), buffers=tuple(buffers)), tables


def _in_like_order(graph: Graph) -> Graph:
    """The algebra orders operands by their age, which can make the first copy of a loop's body unlike the rest."""
    graph = replace(graph, builder=graph.builder.without_nodes())  # so that the copies keep their order

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        is_free = node.op in COMMUTATIVE
        return graph.builder.like(node, sorted(args, key=lambda arg: (arg.op == "const", arg.op)) if is_free else args)

    return graph.rewrite(change)
