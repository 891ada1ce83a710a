"""Which words of which nodes a piece of the program needs.

In a tile loop a position is that of the first iteration, and moves by `advance` with each.
"""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tickpack.vliw.backend.errors import NotRollableError
from tickpack.vliw.ir.cost import WIDEST_STEP
from tickpack.vliw.ir.graph import ELEMENTWISE, Node, Strided
from tickpack.vliw.ir.structure import Structure, is_stepped


class Request(NamedTuple):
    node: Node
    advance: int
    positions: Sequence[int]


def demand(
    requests: Iterable[Request], structure: Structure, iterations: int, own: Callable[[Request], Sequence[int]]
) -> list[Request]:
    """All that these requests need, inputs first. `own` picks the positions that are not made elsewhere."""
    wanted: dict[Node, dict[int, set[int]]] = {}
    heap: list[tuple[int, Node]] = []

    def want(request: Request) -> None:
        if request.node not in wanted:
            wanted[request.node] = {}
            heapq.heappush(heap, (-structure.rank[request.node], request.node))
        wanted[request.node].setdefault(request.advance, set()).update(request.positions)

    for request in requests:
        if request.positions:
            want(request)
    needs = []
    while heap:
        node = heapq.heappop(heap)[1]
        for advance, positions in wanted.pop(node).items():
            need = Request(node, advance, own(Request(node, advance, _in_vectors(node, sorted(positions)))))
            if not need.positions:
                continue
            needs.append(need)
            if moves_words(node):
                for source, _ in sources(need, iterations):
                    want(source)
            elif node.op == "totals":
                want(rows_of(need))
            else:
                for arg in structure.inputs(node):
                    want(Request(arg, advance, need.positions) if arg.length > 1 else Request(arg, 0, [0]))
    return needs[::-1]


def _in_vectors(node: Node, positions: list[int]) -> Sequence[int]:
    """Work that is wanted at every few words is done on those between too, as vectors."""
    if (
        (node.op in ELEMENTWISE or node.op == "anchor")
        and len(positions) > 2
        and 1 < (step := positions[1] - positions[0]) <= WIDEST_STEP
    ):
        every = range(positions[0], positions[-1] + 1)
        return every if positions == list(every[::step]) else positions
    return positions


def rows_of(totals: Request) -> Request:
    node, advance, positions = totals
    width = node.args[0].length // node.length
    return Request(node.args[0], advance * width, [row * width + at for row in positions for at in range(width)])


def moves_words(node: Node) -> bool:
    return node.op in ("view", "take", "concat", "either", "bounded") or is_stepped(node)


def sources(request: Request, iterations: int) -> list[tuple[Request, Sequence[int]]]:
    """For a node that only moves words: where they come from, and which of the positions each source fills."""
    node, advance, positions = request
    if node.op == "view":
        return [(Request(node.args[0], *locate(node.data, advance, positions, iterations)), positions)]
    if node.op == "gather":
        pace, where, _ = node.args[1].data
        return [(Request(node.args[0], pace, [where.at(position) for position in positions]), positions)]
    if node.op == "bounded":
        return [(request._replace(node=node.args[0]), positions)]
    if node.op == "take":
        if advance:
            raise NotRollableError("it picks words by a constant list")
        return [(Request(node.args[0], 0, [node.data[position] for position in positions]), positions)]

    starts = [0, *accumulate(arg.length for arg in node.args)] if node.op == "concat" else [0] * len(node.args)
    parts: dict[int, list[int]] = {}
    for position in positions:
        if node.op == "either":
            choices, stretch = node.data
            part = choices[position // stretch % len(choices)]
        else:
            part = bisect_right(starts, position) - 1
            if not starts[part] <= position + advance * (iterations - 1) < starts[part + 1]:
                raise NotRollableError("it crosses from one part of a concatenation to the next")
        parts.setdefault(part, []).append(position)
    return [(Request(node.args[part], advance, [at - starts[part] for at in own]), own) for part, own in parts.items()]


def locate(where: Strided, advance: int, elements: Sequence[int], iterations: int) -> tuple[int, list[int]]:
    """The advance and the positions of these elements of a view."""
    if len(where.shape) == 1:
        start, step = where.start, where.strides[0]
        return advance * step, [start + element * step for element in elements]
    first = where.at(np.array(elements))
    if not advance:
        return 0, first.tolist()
    if advance % (where.length // where.shape[0]) == 0:
        return advance // (where.length // where.shape[0]) * where.strides[0], first.tolist()
    moves = np.diff(where.at(np.array(elements) + advance * np.arange(iterations)[:, None]), axis=0)
    if (moves != moves[0, 0]).any():
        raise NotRollableError("its rows do not fit a tile evenly")
    return int(moves[0, 0]), first.tolist()
