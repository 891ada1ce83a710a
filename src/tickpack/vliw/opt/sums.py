"""A weighted sum, what it costs, and the operations that compute it."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import Builder, Node
from tickpack.vliw.opt.uses import Depths


class Product(NamedTuple):
    """A product of two values that is wanted only in one sum, so that a multiply-add can make it."""

    first: Node
    second: Node
    length: int


@dataclass(eq=False)
class Sum:
    """`constant` plus each term times its coefficient. A term that is a `Node` stands for that node's value."""

    length: int
    constant: int = 0
    terms: dict[Node | Product, int] = field(default_factory=dict)

    def copy(self) -> Sum:
        return Sum(self.length, self.constant, dict(self.terms))

    def add(self, term: Node | Product, coefficient: int) -> None:
        if total := (self.terms.get(term, 0) + coefficient) & MASK:
            self.terms[term] = total
        else:
            self.terms.pop(term, None)

    def add_sum(self, other: Sum, weight: int) -> None:
        self.constant = (self.constant + other.constant * weight) & MASK
        for term, coefficient in other.terms.items():
            self.add(term, coefficient * weight)

    def split(self) -> tuple[dict[Node | Product, int], Sum, bool]:
        """The terms of full length; the rest as a sum of single words; and whether that is to be subtracted."""
        wide = {term: coefficient for term, coefficient in self.terms.items() if term.length == self.length}
        offset = Sum(1, self.constant, {term: k for term, k in self.terms.items() if term not in wide})
        has_addend = any(k == 1 and isinstance(term, Node) for term, k in wide.items())
        if has_addend and not self.constant and set(offset.terms.values()) == {MASK}:
            return wide, Sum(1, 0, dict.fromkeys(offset.terms, 1)), True
        return wide, offset, False

    def cost(self) -> int:
        """The word operations that `SumBuilder` spends on it."""
        wide, offset, _ = self.split()
        fused, seeded = self.length > 1, bool(offset.constant or offset.terms)
        count, subtracted = len(wide) + seeded - 1, []
        for term, coefficient in wide.items():
            multiplications = isinstance(term, Product) + (coefficient not in (1, MASK))
            count += max(multiplications - fused, 0)
            seeded |= coefficient == 1 and not multiplications
            if coefficient == MASK:
                subtracted.append(multiplications)
        # With no plain addend, the first term needs an operation of its own: a product, or a subtraction from 0.
        count += not seeded and (fused or len(subtracted) == len(wide))
        count += fused and bool(subtracted) and all(subtracted)
        return self.length * count + (offset.cost() if offset.terms else 0)


class SumBuilder:
    """Adds the shallowest parts first, and lets each product ride on a multiply-add."""

    def __init__(self, builder: Builder, new: Callable[[Node], Node]) -> None:
        self.builder, self.new, self.depth = builder, new, Depths()

    def build(self, total: Sum) -> Node:
        const = self.builder.const
        wide, offset, is_subtracted = total.split()
        added: list[tuple[Node, ...]] = []
        subtracted: list[tuple[Node, ...]] = []
        if offset.terms or offset.constant:
            word = self.build(offset) if offset.terms else const(offset.constant)
            (subtracted if is_subtracted else added).append((word,))
        for term, coefficient in wide.items():
            factors = tuple(map(self.new, term[:2])) if isinstance(term, Product) else (self.new(term),)
            if coefficient not in (1, MASK):
                factors = (self._product(factors), const(coefficient))
            (subtracted if coefficient == MASK else added).append(factors)
        result = self._total(added) if added else const(0)
        return self.builder.node("-", result, self._total(subtracted)) if subtracted else result

    def _product(self, factors: tuple[Node, ...]) -> Node:
        if len(factors) == 1:
            return factors[0]
        if factors[1].op == "const" and factors[1].data.bit_count() == 1:
            return self.builder.node("<<", factors[0], self.builder.const(factors[1].data.bit_length() - 1))
        return self.builder.node("*", *factors)

    def _total(self, parts: list[tuple[Node, ...]]) -> Node:
        """The sum of these products of one or two factors."""
        fusable: list[tuple[Node, ...]] = []
        plain = []
        for part in sorted(parts, key=self._ready):
            if len(part) == 2 and max(factor.length for factor in part) > 1:
                fusable.append(part)
            else:
                plain.append(self._product(part))
        fusable.reverse()
        heap = [(self.depth(node), k, node) for k, node in enumerate(plain or [self._product(fusable.pop())])]
        heapq.heapify(heap)
        while fusable or len(heap) > 1:
            _, k, first = heapq.heappop(heap)
            # Each partial sum that is kept can carry a chain of multiply-adds of its own.
            if fusable and (not heap or self._ready(fusable[-1]) <= heap[0][0]):
                joined = self.builder.node("madd", *fusable.pop(), first)
            else:
                joined = self.builder.node("+", *sorted((first, heapq.heappop(heap)[2]), key=lambda n: n.op == "const"))
            heapq.heappush(heap, (self.depth(joined), k, joined))
        return heap[0][2]

    def _ready(self, factors: tuple[Node, ...]) -> int:
        return max(map(self.depth, factors))
