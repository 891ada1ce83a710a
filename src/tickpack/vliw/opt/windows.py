"""Recognise affine accesses: an index that is one computed word plus constants is a slice that moves.

    x[4 * i + 1 + arange(3)]      becomes      window(x, offset(4 * i))[1:4]

Accesses with the same offset are a known distance apart, so they can be vectorised, forwarded and reordered.
"""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.evaluate import BrokenGraph, evaluate_constant
from tickpack.vliw.ir.facts import MASK, SIGN, signed
from tickpack.vliw.ir.graph import GATHERS, Graph, Node, Repeat, Scatter, Statement, Travel, Write, stores
from tickpack.vliw.ir.timeline import Timeline
from tickpack.vliw.opt import views
from tickpack.vliw.opt.algebra import Algebra
from tickpack.vliw.opt.forms import Form, affine_form, weighted_operands
from tickpack.vliw.opt.strides import as_grid

_MOST_NODES = 64  # in an index


class _Index(NamedTuple):
    """Each word is its own constant, plus the same weighted sum of single words."""

    constants: NDArray[np.uint32]
    terms: dict[Node, int]


def find_windows(graph: Graph) -> Graph:
    if not any(node.op == "gather" for node in graph.nodes()) and not any(
        isinstance(store, Scatter) for store in stores(graph.statements)
    ):
        return graph
    finder, builder = _Finder(graph), graph.builder
    new: dict[Node, Node] = {}

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op == "gather" and (found := finder.split(node.args[1], node.args[0].length, new)):
            new[node] = views.pick(builder, builder.window(args[0], found[0]), found[1])
        else:
            new[node] = builder.like(node, args)
        return new[node]

    def with_writes(old: Statement, each: Statement) -> Statement:
        if isinstance(old, Repeat) and isinstance(each, Repeat):
            return replace(each, body=tuple(map(with_writes, old.body, each.body)))
        builder.line = each.line
        if isinstance(old, Scatter) and isinstance(each, Scatter):
            offset, positions = finder.split(old.index, old.buffer.length, new) or (None, None)
            if positions is not None and len(np.unique(positions)) == len(positions) and (where := as_grid(positions)):
                return Write(each.point, each.buffer, where, each.value, each.line, offset)
        return each

    rewritten = graph.rewrite(change)
    return replace(rewritten, statements=tuple(map(with_writes, graph.statements, rewritten.statements)))


class _Finder:
    def __init__(self, graph: Graph) -> None:
        self.builder, self.algebra, self.timeline = graph.builder, Algebra(graph.builder), Timeline(graph)
        self.forms: dict[Node, Form] = {}
        self.constant: set[Node] = set()
        self.size: dict[Node, int] = {}
        """Of each node that can be an `_Index`: how many nodes it takes."""
        for node in self.timeline.ready:
            is_source = node.op in ("const", "literal", "arange")
            if is_source or (node.args and node.op not in GATHERS and self.constant.issuperset(node.args)):
                self.constant.add(node)
            if node in self.constant or node.length == 1:
                self.size[node] = 1
            elif parts := _parts(node):
                size = 1 + sum(self.size.get(part, _MOST_NODES) for part, _ in parts)
                self.size |= {node: size} if size <= _MOST_NODES else {}

    def split(self, index: Node, limit: int, new: dict[Node, Node]) -> tuple[Node, NDArray[np.int64]] | None:
        """The offset and the positions, if the index is a slice, or a word of one that unrolling has made.

        `new` has the rewritten nodes.
        """
        if index not in self.size or index in self.constant:
            return None
        try:
            constants, terms = self._index(index)
        except BrokenGraph:  # a broken promise, which eager mode reports
            return None
        stride, positions = self._stride(terms), constants.view(np.int32).astype(np.int64)
        steps = stride or all(atom.op in ("inside", "counter") for atom in map(_unpromised, terms))
        if not terms or (index.length == 1 and not steps) or np.ptp(positions) >= limit:
            return None
        shift = 0 if positions.min() >= 0 and positions.max() < limit else int(positions.min())
        ends = [sorted(signed(weight) * end for end in atom.facts[:2]) for atom, weight in terms.items()]
        low, high = (shift + sum(side) for side in zip(*ends, strict=True))
        travel = Travel(low, high, stride) if low > -SIGN and high < SIGN else Travel(-limit, limit, stride)
        parts = [self.algebra.make("*", new[atom], self.builder.const(weight)) for atom, weight in terms.items()]
        total = reduce(lambda one, other: self.algebra.make("+", one, other), parts, self.builder.const(shift))
        return self.builder.node("offset", total, data=travel), positions - shift

    def _stride(self, terms: dict[Node, int]) -> int | None:
        """In the innermost loop that changes the sum, if only its counter does."""
        timeline = self.timeline
        loops = timeline.loops[max((timeline.ready[atom] for atom in terms), default=0)]
        moving = [atom for atom in terms if loops and timeline.ready[atom] >= timeline.time[loops[-1].entry]]
        is_counted = len(moving) == 1 and _unpromised(moving[0]).op == "counter"
        return signed(terms[moving[0]]) if is_counted else None

    def _index(self, node: Node) -> _Index:
        if node in self.constant:
            return _Index(evaluate_constant(node), {})
        if node.length == 1:
            constant, atoms = affine_form(node, self.forms)
            return _sum([(_Index(np.array([constant], np.uint32), {}), 1), *map(_term, atoms.items())])
        constants, terms = _sum([(self._index(part), weight) for part, weight in _parts(node) or ()])
        if node.op == "view":
            constants = constants[node.data.at(np.arange(node.length))]
        elif node.op == "take":
            constants = constants[list(node.data)]
        return _Index(constants, terms)


def _term(term: tuple[Node, int]) -> tuple[_Index, int]:
    atom, weight = term
    atom = _unpromised(atom) if _unpromised(atom).op in ("counter", "inside") else atom
    return _Index(np.zeros(1, np.uint32), {atom: 1}), weight


def _sum(parts: list[tuple[_Index, int]]) -> _Index:
    constants, terms = np.zeros(1, np.uint32), dict[Node, int]()
    for part, weight in parts:
        constants = constants + part.constants * np.uint32(weight)
        for atom, own in part.terms.items():
            terms[atom] = (terms.get(atom, 0) + own * weight) & MASK
    return _Index(constants, {atom: terms[atom] for atom in sorted(terms, key=lambda atom: atom.id) if terms[atom]})


def _parts(node: Node) -> list[tuple[Node, int]] | None:
    return [(node.args[0], 1)] if node.op in ("view", "take", "bounded") else weighted_operands(node)


def _unpromised(node: Node) -> Node:
    return _unpromised(node.args[0]) if node.op == "bounded" else node
