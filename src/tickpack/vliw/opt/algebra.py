"""Build elementwise nodes in their simplest form."""

from tickpack.vliw.ir.facts import ARITHMETIC, infer
from tickpack.vliw.ir.graph import Builder, Node
from tickpack.vliw.opt.forms import Form, affine_form
from tickpack.vliw.opt.patterns import COMMUTATIVE, Bindings, Pattern, RuleBook, compute
from tickpack.vliw.opt.rules import RULES

_RULE_BOOK = RuleBook(RULES)


def unstretched(node: Node) -> Node:
    """The one word that `node` repeats, or else `node`."""
    return node.args[0] if node.op == "view" and node.args[0].length == 1 else node


class Algebra:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.forms: dict[Node, Form] = {}

    def make(self, op: str, *args: Node) -> Node:
        """The operation on simplified operands. The result is a single word if all its words are equal."""
        args = tuple(map(unstretched, args))
        facts = infer(op, [arg.facts for arg in args], None)
        if facts.is_constant:
            return self.builder.const(facts.low)
        if op in COMMUTATIVE:
            args = tuple(sorted(args, key=lambda arg: (arg.op == "const", arg.id)))
        found = _RULE_BOOK.find(op, args)
        if op == "select" and not found:
            found = self._select_of_step(*args)
        return self._instantiate(*found) if found else self.builder.node(op, *args)

    def _select_of_step(self, condition: Node, chosen: Node, other: Node) -> tuple[Pattern, Bindings] | None:
        """Offer the rules arms that differ by a constant, however they are spelt, as `y + K` and `y`."""
        (chosen_constant, chosen_atoms), (constant, atoms) = (affine_form(arm, self.forms) for arm in (chosen, other))
        if chosen_atoms != atoms:
            return None
        stepped = self.builder.node("+", other, self.builder.const(chosen_constant - constant))
        return _RULE_BOOK.find("select", (condition, stepped, other))

    def _instantiate(self, expression: Pattern, bound: Bindings) -> Node:
        if expression.op in ARITHMETIC:
            return self.make(expression.op, *(self._instantiate(arg, bound) for arg in expression.args))
        if expression.op in ("any", "bit"):
            return bound[expression.data]
        return self.builder.const(compute(expression, bound))
