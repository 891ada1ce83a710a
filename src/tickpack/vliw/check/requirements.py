"""From what a kernel requires of its values, back to limits on the words that it starts with.

This only guides the drawing of inputs: eager mode then judges each case, so a wrong guess costs a draw, not a verdict.
"""

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import Graph, Line, Node, Repeat, Scatter, flatten

Positions = NDArray[np.int64]

_SIGN = 1 << 31
_MOST_STEPS = 20_000
_FEW_ROUNDS = 32  # of a loop whose count is data; a random word would be billions


class Need(NamedTuple):
    """These words of `node` lie from `low` to `high`, and have `bits` under `mask`."""

    node: Node
    positions: Positions
    low: int = 0
    high: int = MASK
    mask: int = 0
    bits: int = 0
    is_gathered: bool = False
    """Only those of the words that some index picks really have to."""


class Order(NamedTuple):
    """The word at each address in `lesser` is below, or if not `strict` at most, its fellow in `greater`."""

    lesser: Positions
    greater: Positions
    strict: bool


class Requirements:
    """Limits on each word of memory. They start with the kernel's assumptions."""

    def __init__(self, graph: Graph) -> None:
        self.low = np.zeros(graph.memory_size, dtype=np.uint32)
        self.high = np.full(graph.memory_size, MASK, dtype=np.uint32)
        self.mask, self.bits = self.low.copy(), self.low.copy()
        self.is_gathered = np.zeros(graph.memory_size, dtype=bool)
        self.orders: list[Order] = []
        self._graph = graph
        self._loops = {loop.entry: loop for loop in flatten(graph.statements) if isinstance(loop, Repeat)}
        self._added: set[Line] = set()
        for condition in graph.assumptions:
            self._spread(list(self._conditions(condition, _every(condition), True)))
        lasts = filter(None, (loop.last_iteration for loop in self._loops.values()))
        self._spread([Need(last, _every(last), high=_FEW_ROUNDS) for last in lasts])

    def add(self, line: Line) -> bool:
        """Add the indices and divisors on this line, and say whether there were any.

        Lines are added only once they fail, because limits on a guarded index would leave its guard untested.
        """
        if line in self._added:
            return False
        self._added.add(line)
        scatters = [s for s in flatten(self._graph.statements) if isinstance(s, Scatter) and s.line == line]
        needs = [Need(s.index, _every(s.index), high=s.buffer.length - 1) for s in scatters]
        for node in self._graph.nodes():
            if node.line == line and node.op == "gather":
                needs.append(Need(node.args[1], _every(node), high=node.args[0].length - 1))
            elif node.line == line and node.op in ("//", "%"):
                needs.append(Need(node.args[1], _every(node.args[1]), low=1))
        self._spread(list(needs))
        return bool(needs)

    def _spread(self, pending: list[Need]) -> None:
        seen: set[object] = set()
        while pending and len(seen) < _MOST_STEPS:
            need = pending.pop()
            node, positions, low, high, mask, bits, _ = need
            key = (node, hash(positions.tobytes()), low, high, mask, bits)
            if key in seen or not 0 <= low <= high or not positions.size:
                continue
            seen.add(key)
            if node.op == "memory":
                self._limit(positions + node.data[0].address, need._replace(high=min(high, MASK)))
            elif mask or node.facts.low < low or node.facts.high > high:
                pending += self._moved(need) or self._between_offsets(need) or _computed(need)

    def _limit(self, addresses: Positions, need: Need) -> None:
        low, high = np.maximum(self.low[addresses], need.low), np.minimum(self.high[addresses], need.high)
        possible = low <= high
        self.low[addresses[possible]], self.high[addresses[possible]] = low[possible], high[possible]
        self.is_gathered[addresses] |= need.is_gathered
        self.mask[addresses] |= need.mask
        self.bits[addresses] |= need.bits

    def _moved(self, need: Need) -> list[Need]:
        """The same need of the operands, if the node only passes their words on."""
        node, positions = need.node, need.positions
        match node.op:
            case "view" | "take":
                return [need._replace(node=node.args[0], positions=_sources(node, positions))]
            case "inside" | "bounded":
                return [_of(node.args[0], need)]
            case "counter" if last := self._loops[node.data[0]].last_iteration:
                return [_of(last, need._replace(low=0))]
            case "concat":
                starts = np.cumsum([0, *(part.length for part in node.args)])
                inside = [(part, positions - start) for part, start in zip(node.args, starts, strict=False)]
                return [need._replace(node=part, positions=at[(at >= 0) & (at < part.length)]) for part, at in inside]
            case "select":
                return [_of(arm, need) for arm in node.args[1:]]
            case "gather" | "reduce" | "totals":
                source = node.args[0]
                high = need.high // source.length if node.data == "+" else need.high
                is_gathered = need.is_gathered or node.op == "gather"
                return [need._replace(node=source, positions=_every(source), high=high, is_gathered=is_gathered)]
            case "carried" | "result":
                loop, k = self._loops[node.data[0]], node.data[1]
                return [_of(loop.initial[k], need), *self._moved(_of(loop.following[k], need))[:2]]
        return []

    def _between_offsets(self, need: Need) -> list[Need]:
        """A difference of two stored words, such as the length of a sparse row, is small if they are, and in order."""
        tables = [_table(arg) for arg in need.node.args] if need.node.op == "-" and need.low == 0 else []
        if not tables or tables[0] is None or tables[1] is None or tables[0].length != tables[1].length:
            return []
        ends, starts = (_every(table) + table.data[0].address for table in filter(None, tables))
        order = Order(starts[:-1], ends[1:], False) if starts[0] == ends[0] else Order(starts, ends, False)
        if order.lesser.size and not any(np.array_equal(order.lesser, each.lesser) for each in self.orders):
            self.orders.append(order)
        return [Need(table, _every(table), high=need.high) for table in filter(None, tables)]

    def _conditions(self, node: Node, positions: Positions, truth: bool) -> Iterator[Need]:
        """Needs under which these words are all true, or all false."""
        op, args = node.op, node.args
        positions = positions if node.length > 1 else _every(node)
        if op == "inside":
            yield from self._conditions(args[0], positions, truth)
        elif op in ("view", "take"):
            yield from self._conditions(args[0], _sources(node, positions), truth)
        elif op == "reduce" and node.data in (("&", "min") if truth else ("|", "max", "+")):
            yield from self._conditions(args[0], _every(args[0]), truth)
        elif op in ("&", "|") and node.facts.high <= 1 and all(arg.op != "const" for arg in args):
            for arg in args if truth == (op == "&") else args[:1]:
                yield from self._conditions(arg, positions, truth)
        elif op in ("^", "==") and args[1].op == "const" and args[1].data == (op == "^") and args[0].facts.high <= 1:
            yield from self._conditions(args[0], positions, not truth)
        elif op == "<":
            lesser, greater = args if truth else args[::-1]
            yield from self._ordered(lesser, greater, positions, strict=truth)
        elif op == "==" and args[1].op == "const" and (truth or args[1].data == 0):
            yield _of(args[0], Need(node, positions, *((args[1].data,) * 2 if truth else (1, MASK))))
        else:
            yield Need(node, positions, *((1, MASK) if truth else (0, 0)))

    def _ordered(self, lesser: Node, greater: Node, positions: Positions, strict: bool) -> Iterator[Need]:
        below, above = _addresses(lesser, positions), _addresses(greater, positions)
        if below is not None and above is not None:
            self.orders.append(Order(below, above, strict))
            return
        if greater.facts.is_constant or greater.op in ("literal", "arange"):
            divide = greater.facts.low - strict
        elif lesser.facts.high < MASK:
            divide = lesser.facts.high
        else:
            divide = greater.facts.high // 2
        yield _of(lesser, Need(lesser, positions, high=divide))
        yield _of(greater, Need(greater, positions, low=divide + strict))


def _computed(need: Need) -> list[Need]:
    """Needs of an arithmetic node's operands that are enough for its own."""
    node, low, high = need.node, need.low, need.high
    if len(node.args) != 2:
        return []
    a, b = node.args
    if node.op in ("+", "*", "&", "|", "^") and a.facts.high < b.facts.high:
        a, b = b, a
    least, most, constant = b.facts.low, b.facts.high, b.facts.is_constant
    ranges: list[tuple[int, int]] = []
    match node.op:
        case "+" if most <= high:
            ranges = [(max(low - least, 0), high - most)]
        case "+" if constant:
            ranges = [(low + 2**32 - most, high + 2**32 - most)]
        case "+":
            ranges = [(low, high // 2), (0, high // 2)]
        case "-" if most < MASK:
            ranges = [(low + most, high + least)]
        case "-" if a.facts.is_constant:
            ranges = [(0, MASK), (max(a.facts.low - high, 0), a.facts.low - low)]
        case "-":
            ranges = [(low + high // 2, high), (0, high // 2)]
        case "*" if most <= high:
            ranges = [(-(-low // max(least, 1)), high // max(most, 1))]
        case "*":
            ranges = [(low, isqrt(high)), (min(low, 1), isqrt(high))]
        case "<<" if constant:
            ranges = [(-(-low >> most), high >> most)]
        case ">>" if least < 32:
            ranges = [(low << least, ((high + 1) << least) - 1)]
        case "//":
            ranges = [(low * least, (high + 1) * max(least, 1) - 1)]
        case "&" | "%" if constant and low == high and (node.op == "&" or most.bit_count() == 1):
            return [_of(a, need._replace(low=0, high=MASK, mask=most - (node.op == "%"), bits=low))]
        case "&" | "%":
            ranges = [(low, min(high, node.facts.high))]
        case "^" if constant and most == _SIGN:  # a signed comparison: keep to the words that are not negative
            ranges = [(max(low - _SIGN, 0), high - _SIGN) if high >= _SIGN else (low + _SIGN, high + _SIGN)]
        case "|" | "^":
            ranges = [(0, (1 << (high + 1).bit_length() - 1) - 1)] * 2
    needs = [need._replace(low=least, high=most, mask=0, bits=0) for least, most in ranges]
    return [_of(arg, its_need) for arg, its_need in zip((a, b), needs, strict=False)]


def _of(operand: Node, need: Need) -> Need:
    return need._replace(node=operand, positions=need.positions if operand.length > 1 else _every(operand))


def _every(node: Node) -> Positions:
    return np.arange(node.length)


def _sources(node: Node, positions: Positions) -> Positions:
    sources: Positions = node.data.at(positions) if node.op == "view" else np.array(node.data)[positions]
    return sources


def _table(node: Node) -> Node | None:
    """The memory that these words are picked from, if they are read as they are."""
    while node.op in ("view", "take", "gather", "inside"):
        node = node.args[0]
    return node if node.op == "memory" else None


def _addresses(node: Node, positions: Positions) -> Positions | None:
    """Where in memory these words come from, if they are read as they are."""
    positions = positions % node.length
    while node.op in ("view", "take"):
        node, positions = node.args[0], _sources(node, positions)
    return positions + node.data[0].address if node.op == "memory" else None
