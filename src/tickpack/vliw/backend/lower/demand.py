"""Which words of which nodes a run of straight code needs."""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tickpack.vliw.backend.lower.structure import Structure
from tickpack.vliw.ir.cost import WIDEST_STEP
from tickpack.vliw.ir.graph import ELEMENTWISE, MOVES_WORDS, Node, Strided


class Request(NamedTuple):
    node: Node
    positions: Sequence[int]


def whole(node: Node) -> Request:
    return Request(node, range(node.length))


def demand(requests: Iterable[Request], structure: Structure, is_own: Callable[[Request], bool]) -> list[Request]:
    """All that these requests need, inputs first, but for what is not made here."""
    wanted: dict[Node, set[int]] = {}
    heap: list[tuple[int, Node]] = []

    def want(request: Request) -> None:
        if request.node not in wanted:
            wanted[request.node] = set()
            heapq.heappush(heap, (-structure.rank[request.node], request.node))
        wanted[request.node].update(request.positions)

    for request in requests:
        want(request)
    needs = []
    while heap:
        node = heapq.heappop(heap)[1]
        need = Request(node, _in_vectors(node, sorted(wanted.pop(node))))
        if not is_own(need):
            continue
        needs.append(need)
        if node.op in MOVES_WORDS:
            for source, _ in sources(need):
                want(source)
        elif node.op in ("totals", "reduce"):
            want(rows_of(need))
        else:
            for arg in structure.inputs(node):
                want(Request(arg, need.positions if arg.length > 1 else [0]))
    return needs[::-1]


def _in_vectors(node: Node, positions: list[int]) -> Sequence[int]:
    """Work that is wanted at every few words is done on those between too, as vectors."""
    if node.op in ELEMENTWISE and len(positions) > 2 and 1 < (step := positions[1] - positions[0]) <= WIDEST_STEP:
        every = range(positions[0], positions[-1] + 1)
        return every if positions == list(every[::step]) else positions
    return positions


def rows_of(totals: Request) -> Request:
    node, positions = totals
    width = node.args[0].length // node.length
    return Request(node.args[0], [row * width + at for row in positions for at in range(width)])


def sources(request: Request) -> list[tuple[Request, Sequence[int]]]:
    """For a node that only moves words: where they come from, and which of the positions each source fills."""
    node, positions = request
    if node.op == "view":
        return [(Request(node.args[0], locate(node.data, positions)), positions)]
    if node.op == "take":
        return [(Request(node.args[0], [node.data[position] for position in positions]), positions)]
    if node.op in ("bounded", "offset", "inside"):
        return [(Request(node.args[0], positions), positions)]

    starts = [0, *accumulate(arg.length for arg in node.args)] if node.op == "concat" else [0] * len(node.args)
    parts: dict[int, list[int]] = {}
    for position in positions:
        if node.op == "either":
            choices, stretch = node.data
            part = choices[position // stretch % len(choices)]
        else:
            part = bisect_right(starts, position) - 1
        parts.setdefault(part, []).append(position)
    return [(Request(node.args[part], [at - starts[part] for at in own]), own) for part, own in parts.items()]


def locate(where: Strided, elements: Sequence[int]) -> list[int]:
    """The positions of these elements of a view."""
    if len(where.shape) == 1:
        start, step = where.start, where.strides[0]
        return [start + element * step for element in elements]
    positions: list[int] = where.at(np.array(elements)).tolist()
    return positions
