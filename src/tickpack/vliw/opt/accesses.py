"""Which words of which buffers a graph reads and writes."""

from collections.abc import Iterable
from typing import Any

from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tickpack.vliw.ir.graph import Buffer, Graph, Node, Repeat, Scatter, Statement, Strided, Write, flatten, run

Store = Write | Scatter

SHORT_READ = 64
"""So many words can be loaded before the loop that overwrites them, and wait in scratch."""


def stores(statements: Iterable[Statement]) -> list[Store]:
    return [statement for statement in flatten(statements) if not isinstance(statement, Repeat)]


def long_writes(graph: Graph, scratch: int) -> list[Write]:
    return [each for each in flatten(graph.statements) if isinstance(each, Write) and each.where.length > scratch]


def written(store: Store) -> Strided:
    """The positions that it may change."""
    return store.where if isinstance(store, Write) else _reach(store.index, store.buffer)


def read(node: Node) -> tuple[Node, Strided] | None:
    """The `memory` node that `node` is or picks from, and the positions that it may pick."""
    if node.op == "memory":
        return node, run(0, node.length)
    if node.op in ("view", "gather") and node.args[0].op == "memory":
        memory = node.args[0]
        return memory, node.data if node.op == "view" else _reach(node.args[1], memory.data[0])
    return None


def span(memory: Node, where: Strided) -> tuple[int, int]:
    """The lowest and highest address of a read."""
    low, high = where.extent
    return memory.data[0].address + low, memory.data[0].address + high


def computed_from(node: Node) -> tuple[Node, ...]:
    """The operands, less a `memory` of which only part is read."""
    return node.args[1:] if read(node) else node.args


def entries(array: NDArray[Any], where: Strided) -> NDArray[Any]:
    """Of an array with an entry for each word of a buffer, those at these positions. They can be written."""
    return as_strided(array[where.start :], where.shape, [stride * array.itemsize for stride in where.strides])


def _reach(index: Node, buffer: Buffer) -> Strided:
    low, high = (min(end, buffer.length - 1) for end in (index.facts.low, index.facts.high))
    return run(low, high - low + 1)
