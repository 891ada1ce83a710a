"""Rewrite rules written as the expressions that they match, and the matching of them against nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from tickpack.vliw.ir.facts import ARITHMETIC, MASK
from tickpack.vliw.ir.graph import Node

COMMUTATIVE = frozenset(["+", "*", "^", "&", "|", "=="])

Bindings = dict[str, Node]
Outline = tuple[str, bool]
"""A node's operation, and whether it is 0 or 1."""


def _operator(op: str, reflected: bool = False) -> Callable[[Pattern, Any], Pattern]:
    return lambda a, b: pattern(op, b, a) if reflected else pattern(op, a, b)


@dataclass(frozen=True, eq=False)
class Pattern:
    """An expression over words. Its leaves are numbers, and variables of three kinds: `any`, `bit` and `const`."""

    op: str
    args: tuple[Pattern, ...] = ()
    data: Any = None

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __floordiv__, __mod__, __mul__ = _operator("//"), _operator("%"), _operator("*")
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __lt__, __gt__ = _operator("<"), _operator("<", reflected=True)

    def __repr__(self) -> str:
        if self.op in ARITHMETIC and len(self.args) == 2:
            return f"({self.args[0]} {self.op} {self.args[1]})"
        return f"{self.op}({', '.join(map(repr, self.args))})" if self.args else str(self.data)


def pattern(op: str, *args: Pattern | int) -> Pattern:
    """An operation; or `low`, `high`, `possible` or `ones`, a variable's fact; or `log2` of a power of two."""
    return Pattern(op, tuple(map(_as_pattern, args)))


def _as_pattern(value: Pattern | int) -> Pattern:
    return value if isinstance(value, Pattern) else Pattern("number", data=value & MASK)


class Rule:
    """`before` may become `after` wherever each guard in `when` is not 0."""

    def __init__(self, before: Pattern, after: Pattern | int, *when: Pattern) -> None:
        self.before, self.after, self.when = before, _as_pattern(after), when

    def __repr__(self) -> str:
        return f"{self.before} -> {self.after}" + "".join(f" if {guard}" for guard in self.when)


class RuleBook:
    """Finds the first rule that applies, in any order of commutative operands."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._spellings: dict[str, list[tuple[Pattern, Rule]]] = defaultdict(list)
        for rule in rules:
            self._spellings[rule.before.op] += [(spelling, rule) for spelling in _spellings(rule.before)]
        self._shortlists: dict[tuple[str, tuple[Outline, ...]], list[tuple[Pattern, Rule]]] = {}

    def find(self, op: str, args: tuple[Node, ...]) -> tuple[Pattern, Bindings] | None:
        """What this operation becomes, and the nodes that its variables stand for."""
        outlines = tuple((arg.op, arg.facts.high <= 1) for arg in args)
        if (op, outlines) not in self._shortlists:
            self._shortlists[op, outlines] = [
                entry for entry in self._spellings[op] if all(map(_fits, entry[0].args, outlines))
            ]
        for spelling, rule in self._shortlists[op, outlines]:
            bound: Bindings = {}
            if _match(spelling.args, args, bound) and all(compute(guard, bound) for guard in rule.when):
                return rule.after, bound
        return None


def compute(expression: Pattern, bound: Bindings) -> int:
    """The word that an expression of constants and facts comes to."""
    match expression.op:
        case "number":
            return int(expression.data)
        case "const":
            return int(bound[expression.data].data)
        case "low" | "high" | "possible" | "ones":
            return int(getattr(bound[expression.args[0].data].facts, expression.op))
        case "log2":
            return compute(expression.args[0], bound).bit_length() - 1
    return ARITHMETIC[expression.op](*(compute(arg, bound) for arg in expression.args))


def _spellings(expression: Pattern) -> Iterator[Pattern]:
    for args in product(*map(_spellings, expression.args)):
        yield Pattern(expression.op, args, expression.data)
        if expression.op in COMMUTATIVE:
            yield Pattern(expression.op, args[::-1])


def _fits(expression: Pattern, outline: Outline) -> bool:
    op, is_bit = outline
    return (
        expression.op in ("any", op)
        or (expression.op, op) == ("number", "const")
        or (expression.op == "bit" and is_bit)
    )


def _match(expressions: tuple[Pattern, ...], nodes: tuple[Node, ...], bound: Bindings) -> bool:
    for expression, node in zip(expressions, nodes, strict=True):
        if not _fits(expression, (node.op, node.facts.high <= 1)):
            return False
        if expression.args:
            matched = _match(expression.args, node.args, bound)
        elif expression.op == "number":
            matched = node.data == expression.data
        else:
            matched = bound.setdefault(expression.data, node) is node
        if not matched:
            return False
    return True
