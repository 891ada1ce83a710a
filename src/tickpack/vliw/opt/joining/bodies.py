"""Find the body of a Python loop again: the nodes that its iterations made, one for one."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from tickpack.vliw.ir.graph import ELEMENTWISE, Node, Strided
from tickpack.vliw.opt.patterns import COMMUTATIVE
from tickpack.vliw.opt.strides import as_grid, tidy

Column = tuple[Node, ...]
"""A node of the body, as it is in each iteration."""

_CAN_VARY = ELEMENTWISE | {"bounded", "gather", "reduce", "const", "literal"}


class Bodies:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.form: dict[Node, int] = {}
        """Equal for nodes that differ only in constants and in where views start. Greater than for the operands."""
        forms: dict[Hashable, int] = {}
        for node in nodes:
            data = None if node.op in ("const", "literal") else node.data[1:] if node.op == "view" else node.data
            key = node.op, node.length, data, *(self.form[arg] for arg in self._args(node))
            self.form[node] = forms.setdefault(key, len(forms))

    def _args(self, node: Node) -> Sequence[Node]:
        return sorted(node.args, key=self.form.__getitem__) if node.op in COMMUTATIVE else node.args

    def body(self, results: Column) -> dict[Column, list[Column]] | None:
        """The operands of each column that varies, inputs first. None if any varies irregularly."""
        operands: dict[Column, list[Column]] = {}
        pending = [results]
        while pending:
            if (column := pending.pop()) in operands or is_fixed(column):
                continue
            op, own = column[0].op, list(zip(*map(self._args, column), strict=True))
            is_regular = together([node.data for node in column]) if op == "view" else op in _CAN_VARY
            if not is_regular or (op == "gather" and not is_fixed(own[0])):
                return None
            operands[column] = own
            pending += own
        return dict(sorted(operands.items(), key=lambda item: self.form[item[0][0]]))


def is_fixed(column: Column) -> bool:
    return all(node is column[0] for node in column)


def together(rows: Sequence[Strided], pitch: int = 0) -> Strided | None:
    """Rows of one shape end to end, each moved `pitch` further than the last, if they start evenly."""
    starts = as_grid(np.array([row.start + number * pitch for number, row in enumerate(rows)]))
    return starts and tidy(Strided(starts.start, starts.shape + rows[0].shape, starts.strides + rows[0].strides))
