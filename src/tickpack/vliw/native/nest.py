"""From a traced kernel to the nest that is written as native code. The passes are those of the VLIW compiler."""

from dataclasses import replace

from tickpack.vliw.ir.graph import Graph, Node
from tickpack.vliw.ir.remarks import collecting
from tickpack.vliw.loops import build_nest, place_temporaries
from tickpack.vliw.machine import Machine
from tickpack.vliw.native.checks import insert_checks
from tickpack.vliw.opt.joining.rewrite import join_scalars
from tickpack.vliw.opt.joining.rows import join_rows
from tickpack.vliw.opt.patterns import COMMUTATIVE
from tickpack.vliw.opt.simplify import simplify
from tickpack.vliw.opt.sweeps import forward_stores
from tickpack.vliw.opt.windows import find_windows
from tickpack.vliw.options import Options, TileLimits

_LONGEST_STRAIGHT = 4  # vectors
_MOST_VECTORS, _MOST_INSTRUCTIONS = 16, 6000  # in a tile; compiling takes about a second for these
_INSTRUCTIONS_A_CYCLE = 8  # twice what a core can do, as the estimates are rough


def _vectors_in_a_tile(instructions: float, path: float) -> float:
    """Enough to keep the core busy while each waits on its longest chain, and to hide a short loop's own cost."""
    wanted = max(_INSTRUCTIONS_A_CYCLE * path / instructions, min(256 / instructions, 4))
    return min(wanted, _MOST_VECTORS, _MOST_INSTRUCTIONS / instructions)


_OPTIONS = Options(tiles=TileLimits(_vectors_in_a_tile, widest_total=32, work_per_point=300))


def host_nest(traced: Graph, machine: Machine) -> Graph:
    """Its temporaries all lie in the workspace, since the caller's arrays need not lie side by side."""
    graph = insert_checks(find_windows(traced))
    graph = find_windows(simplify(graph, keep_joined=True))
    graph = simplify(forward_stores(graph, machine, _OPTIONS), keep_joined=True)
    graph = join_scalars(_in_like_order(join_rows(graph, machine, _OPTIONS)), machine, _OPTIONS)
    with collecting():
        nest = build_nest(replace(graph, longest_straight=_LONGEST_STRAIGHT * machine.lanes), machine, _OPTIONS)
    return place_temporaries(nest, in_dead_memory=False)


def _in_like_order(graph: Graph) -> Graph:
    """The algebra orders operands by their age, which can make the first copy of a loop's body unlike the rest."""
    graph = replace(graph, builder=graph.builder.without_nodes())  # so that the copies keep their order

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        is_free = node.op in COMMUTATIVE
        return graph.builder.like(node, sorted(args, key=lambda arg: (arg.op == "const", arg.op)) if is_free else args)

    return graph.rewrite(change)
