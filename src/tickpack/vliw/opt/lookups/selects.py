"""A gather as a tree of selects over every word that it can reach."""

from collections.abc import Callable

from tickpack.vliw.ir.graph import Builder, Node, reachable, run
from tickpack.vliw.opt import views
from tickpack.vliw.opt.algebra import Algebra
from tickpack.vliw.opt.lookups.masks import masked
from tickpack.vliw.opt.lookups.sites import Bit, Finish, Site

MAX_SELECTED_WORDS = 4096


def select_tree(builder: Builder, site: Site, new: Callable[[Node], Node]) -> Node:
    """The latest bit decides last, so that the rest of the tree can be done while it is being computed."""
    subsets: list[set[Bit]] = [set()]
    for bit in site.lane_bits:
        subsets += [subset | {bit} for subset in subsets]
    level = (_moved_leaves if site.uniform else _leaves)(builder, site, subsets, new)
    for atom, mask, _ in site.lane_bits:
        condition = masked(new(atom))[0] if atom.facts.high <= 1 else builder.node("&", new(atom), builder.const(mask))
        pairs = zip(level[::2], level[1::2], strict=True)
        level = [zero if zero is one else builder.node("select", condition, one, zero) for zero, one in pairs]
    return level[0]


def _leaves(builder: Builder, site: Site, subsets: list[set[Bit]], new: Callable[[Node], Node]) -> list[Node]:
    positions = [site.position(subset) for subset in subsets]
    reached = {position: number for number, position in enumerate(sorted(set(positions)))}
    entries = finished(builder, views.take(builder, new(site.table), tuple(reached)), site.finish)
    return [views.view(builder, entries, run(reached[position], 1)) for position in positions]


def _moved_leaves(builder: Builder, site: Site, subsets: list[set[Bit]], new: Callable[[Node], Node]) -> list[Node]:
    """Each is one load. Its index is made from the one before, so that a few distances do for all."""
    algebra, index, last = Algebra(builder), builder.const(0), 0
    for atom, weight in site.uniform:
        index = algebra.make("+", index, algebra.make("*", new(atom), builder.const(weight)))
    positions = [site.constant + sum(bit.weight for bit in subset) for subset in subsets]
    leaves = {}
    for position in sorted(set(positions)):
        index, last = builder.node("+", index, builder.const(position - last)), position
        leaves[position] = finished(builder, builder.gather(new(site.table), index), site.finish)
    return [leaves[position] for position in positions]


def finished(builder: Builder, words: Node, finish: Finish) -> Node:
    if finish is None:
        return words
    op, side, constant = finish
    return builder.node(op, *((words, builder.const(constant)) if side else (builder.const(constant), words)))


def is_known_at_start(value: Node) -> bool:
    later = ("counter", "carried", "result", "inside", "reduce")
    return not any(node.op in later or (node.op == "memory" and node.data[1]) for node in reachable([value]))
