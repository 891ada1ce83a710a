"""From a traced kernel to the nest that is written as native code. The passes are those of the VLIW compiler."""

from dataclasses import replace
from functools import reduce

from tickpack.vliw.ir.graph import Builder, Graph, Node, Strided, run
from tickpack.vliw.ir.remarks import collecting
from tickpack.vliw.ir.verify import verify
from tickpack.vliw.loops import build_nest, place_temporaries
from tickpack.vliw.machine import Machine
from tickpack.vliw.native.checks import insert_checks
from tickpack.vliw.opt.joining.rewrite import join_scalars
from tickpack.vliw.opt.joining.rows import join_rows
from tickpack.vliw.opt.simplify import simplify
from tickpack.vliw.opt.sweeps import forward_stores
from tickpack.vliw.opt.windows import find_windows
from tickpack.vliw.options import Options, TileLimits

_OPTIONS = Options(tiles=TileLimits(vectors=8, cycles=600, widest_total=32))
_LONGEST_STRAIGHT = 4  # vectors


def host_nest(traced: Graph, machine: Machine) -> Graph:
    """Its temporaries all lie in the workspace, since the caller's arrays need not lie side by side."""
    graph = insert_checks(find_windows(_without_regrouping(traced)))
    graph = find_windows(simplify(graph, keep_joined=True))
    graph = simplify(forward_stores(graph, machine, _OPTIONS), keep_joined=True)
    graph = join_scalars(join_rows(graph, machine, _OPTIONS), machine, _OPTIONS)
    with collecting():
        nest = build_nest(replace(graph, longest_straight=_LONGEST_STRAIGHT * machine.lanes), machine, _OPTIONS)
    verify(nest)
    return place_temporaries(nest, in_dead_memory=False)


def _without_regrouping(graph: Graph) -> Graph:
    def change(node: Node, args: tuple[Node, ...]) -> Node:
        return (
            _regrouped(graph.builder, args[0], *node.data) if node.op == "regroup" else graph.builder.like(node, args)
        )

    return graph.rewrite(change)


def _regrouped(builder: Builder, words: Node, old_bits: int, new_bits: int) -> Node:
    """The same bytes in elements of another width, by shifts."""
    if old_bits < new_bits:
        ratio = new_bits // old_bits
        parts = (builder.view(words, run(k, words.length // ratio, ratio)) for k in range(ratio))
        shifted = (builder.node("<<", part, builder.const(k * old_bits)) for k, part in enumerate(parts))
        return reduce(lambda low, high: builder.node("|", low, high), shifted)
    mask, ratio = builder.const((1 << new_bits) - 1), old_bits // new_bits
    planes = (builder.node("&", builder.node(">>", words, builder.const(k * new_bits)), mask) for k in range(ratio))
    joined = builder.node("concat", *planes, length=ratio * words.length)
    return builder.view(joined, Strided(0, (words.length, ratio), (1, words.length)))
