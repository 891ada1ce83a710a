"""Writes in a row that are as good as simultaneous: apart in memory, and with no snapshot between them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from tickpack.vliw.ir.depend import WriteLog, footprint
from tickpack.vliw.ir.graph import Graph, Repeat, Statement, Write


def merge_writes(
    graph: Graph, kind: Callable[[Write], Hashable], merged: Callable[[list[Write]], Write | None]
) -> Graph:
    """Replace simultaneous writes of one kind, buffer and offset by what `merged` makes of them, if anything."""
    seen = {node.data[1] for node in graph.nodes() if node.op == "memory"}
    log = WriteLog()
    numbers = count(1)

    def rewritten(statements: Sequence[Statement]) -> Iterator[Statement]:
        batch: list[Write] = []
        number, sharing = next(numbers), Counter(each.point for each in statements)
        for each in statements:
            write = each if isinstance(each, Write) and sharing[each.point] == 1 else None
            meets = not write or log.last(footprint(write)) == number
            if batch and (meets or batch[-1].point in seen):
                yield from by_kind(batch)
                batch, number = [], next(numbers)
            if write:
                batch.append(write)
                log.add(footprint(write), number)
            else:
                yield replace(each, body=tuple(rewritten(each.body))) if isinstance(each, Repeat) else each
        yield from by_kind(batch)

    def by_kind(batch: list[Write]) -> Iterable[Write]:
        alike: dict[Hashable, list[Write]] = {}
        for write in batch:
            alike.setdefault((write.buffer, write.offset, kind(write)), []).append(write)
        writes: list[Write] = []
        for same in alike.values():
            graph.builder.line = same[0].line
            one = merged(same) if same[1:] else None
            writes += [one] if one else same
        return batch if len(writes) == len(batch) else [replace(write, point=batch[-1].point) for write in writes]

    return replace(graph, statements=tuple(rewritten(graph.statements)))
