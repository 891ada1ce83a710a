"""Which values of the traced graph are made from packed elements, and in what shape."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from tickpack.vliw.ir.graph import ELEMENTWISE, Buffer, Graph, Node, Strided, reachable
from tickpack.vliw.opt.forms import Form
from tickpack.vliw.opt.packing.windows import Window, as_window
from tickpack.vliw.opt.strides import tidy

_KEEPS_ELEMENTS = {*ELEMENTWISE, "view", "concat", "inside"}
_CHEAP = 4  # operations that are done again for each view of a value, sooner than kept
_MUCH_REUSE = 8


class Packed(NamedTuple):
    buffer: Buffer
    bits: int


class Survey:
    def __init__(self, graph: Graph, packed: Mapping[Buffer, Packed]) -> None:
        """`packed` has each of the graph's buffers as it lies in memory."""
        self.packed = packed
        self.planes: dict[Node, int] = {}
        """For a value that is made from packed elements in their order, how many planes those have.

        That is 1 where each element is used so often that it is best unpacked once, in order.
        """
        self.blocks: dict[Node, frozenset[int]] = {}
        """The lengths of the rows, and of larger units, in the views that a value is made from."""
        self._work: dict[Node, int] = {}
        self._forms: dict[Node, Form] = {}
        nodes = reachable([*graph.roots(), *graph.assumptions])
        self.users = Counter(arg for node in nodes for arg in set(node.args))
        for node in nodes:
            self._add(node)

    def bits(self, node: Node) -> int:
        """The width of its elements if they come straight out of packed words, else 32."""
        if node.op == "memory" and node.data[0] in self.packed:
            return self.packed[node.data[0]].bits
        return int(node.data[1]) if node.op == "regroup" and node.data[0] > node.data[1] else 32

    def per_word(self, node: Node) -> int:
        """How many of those elements each word holds."""
        return int(node.data[0] // node.data[1]) if node.op == "regroup" else 32 // self.bits(node)

    def is_cheap(self, node: Node) -> bool:
        return self._work[node] <= _CHEAP

    def window(self, index: Node) -> Window | None:
        return as_window(index, self._forms)

    def _add(self, node: Node) -> None:
        operands = node.args if node.op in _KEEPS_ELEMENTS else node.args[1:] if node.op == "gather" else ()
        sources = [arg for arg in operands if arg.length > 1]
        planes = max([32 // self.bits(node), *(self.planes.get(arg, 1) for arg in sources)])
        blocks = frozenset().union(*(self.blocks[arg] for arg in sources))
        layout = node.data if node.op == "view" else None
        if node.op == "gather" and self.bits(node.args[0]) < 32 and (window := self.window(node.args[1])):
            planes, layout = 32 // self.bits(node.args[0]), window.where
        if layout and (tidy(layout).strides != (1,) or any(layout.start % block for block in blocks)):
            shape = tidy(layout).shape
            blocks = frozenset(math.prod(shape[axis:]) for axis in range(1, len(shape)))
        if planes > 1 or any(arg in self.planes for arg in sources):
            is_reused = node.op == "view" and _MUCH_REUSE * _distinct(node.data) <= node.length
            self.planes[node] = 1 if is_reused else planes
        self.blocks[node] = frozenset(block for block in blocks if node.length % block == 0)
        own_work = int(node.op != "view" and bool(sources))
        self._work[node] = min(sum(self._work[arg] for arg in sources) + own_work, _CHEAP + 1)


def _distinct(where: Strided) -> int:
    return math.prod(size for size, stride in zip(*where[1:], strict=True) if stride)
