"""A graph as text: each value once, just before the first statement that needs it."""

from collections.abc import Iterable, Iterator

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import BINARY, Graph, Node, Repeat, Scatter, Statement, Strided, Write, operands


def format_graph(graph: Graph) -> str:
    """Values are numbered in the order shown, so that two passes' graphs compare line by line."""
    printer = _Printer()
    lines = [f"buffer {b.name}: {b.role.value}, {b.length} words at {b.address}" for b in graph.buffers]
    lines += printer.statements(graph.statements, "")
    lines += printer.values(graph.assumptions, "")
    lines += [f"assume {printer.name(node)}" for node in graph.assumptions]
    return "\n".join(lines) + "\n"


class _Printer:
    def __init__(self) -> None:
        self.numbers: dict[Node, int] = {}

    def name(self, node: Node) -> str:
        if node.op == "const":
            return _word(node.data)
        return f"{node.data[0].name}@{node.data[1]}" if node.op == "memory" else f"%{self.numbers[node]}"

    def statements(self, statements: Iterable[Statement], indent: str) -> Iterator[str]:
        for statement in statements:
            if isinstance(statement, Repeat):
                guard, again = ([node] if node else [] for node in (statement.guard, statement.again))
                yield from self.values([*statement.initial, *guard], indent)
                head = f"if {self._names(guard)}" if guard else "repeat" if again else f"repeat {statement.count}"
                yield f"{indent}@{statement.entry}: {head} from ({self._names(statement.initial)})"
                yield from self.statements(statement.body, indent + "  ")
                yield from self.values([*statement.following, *again], indent + "  ")
                test = f" while {self._names(again)}" if again else ""
                yield f"{indent}@{statement.point}: next ({self._names(statement.following)}){test}"
                continue
            yield from self.values(operands(statement), indent)
            where = self.name(statement.index) if isinstance(statement, Scatter) else _positions(statement.where)
            if isinstance(statement, Write) and statement.offset:
                where += f", plus {self.name(statement.offset)}"
            yield f"{indent}@{statement.point}: {statement.buffer.name}[{where}] = {self.name(statement.value)}"

    def values(self, roots: Iterable[Node], indent: str) -> Iterator[str]:
        pending = self._unseen(roots)
        while pending:
            if missing := self._unseen(pending[-1].args):
                pending += missing
            elif (node := pending.pop()) not in self.numbers:
                self.numbers[node] = len(self.numbers)
                low, high = node.facts.low, node.facts.high
                span = "" if (low, high) == (0, MASK) else f", {_word(low)} to {_word(high)}"
                yield f"{indent}{self.name(node)} = {self._expression(node)}  # {node.length} words{span}"

    def _unseen(self, nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if node not in self.numbers and node.op not in ("const", "memory")][::-1]

    def _names(self, nodes: Iterable[Node]) -> str:
        return ", ".join(map(self.name, nodes))

    def _expression(self, node: Node) -> str:
        names = [self.name(arg) for arg in node.args]
        if node.op in BINARY:
            return f"{names[0]} {node.op} {names[1]}"
        if node.op in ("view", "gather"):
            return f"{names[0]}[{_positions(node.data) if node.op == 'view' else names[1]}]"
        data = [] if node.data is None else [f"{node.data!s:.80}"]
        return f"{node.op}({', '.join(names + data)})"


def _word(word: int) -> str:
    return str(word) if word < 1 << 16 else f"0x{word:08X}"


def _positions(where: Strided) -> str:
    axes = (f"{size} by {stride}" for size, stride in zip(where.shape, where.strides, strict=True) if size > 1)
    return ", ".join([f"from {where.start}", *axes])
