"""Move work that is the same in every iteration out of its loop, as far as scratch allows."""

from collections import Counter

from tickpack.vliw.backend.dependences import merge_ranges
from tickpack.vliw.ir.timeline import overlaps
from tickpack.vliw.ir.words import Block, Body, Loop, Op, Run, runs


def hoist(body: Body, budget: int) -> None:
    """Hoisted values take up to `budget` words throughout their loop."""
    for index, part in enumerate(body):
        if isinstance(part, Loop):
            hoist(part.body, budget)
            before = body[index - 1]
            assert isinstance(before, list)
            before += _take_invariants(part, budget)


def _take_invariants(loop: Loop, budget: int) -> Run:
    own = [op for part in loop.body if isinstance(part, list) for op in part]
    everything = [(op, loops) for run, loops in runs(loop.body, (loop,)) for op in run]
    writers = _invariant_writers(own, everything)

    wanted = Counter(
        block
        for op, _ in everything
        if op.dest is None or op.dest.block not in writers
        for block in op.blocks()
        if block in writers
    )
    if sum(block.size for block in wanted) > budget:
        budget //= 3  # the loop will reload the rest, and needs the room to do that well
    hoisted: set[Block] = set()
    for block, _ in wanted.most_common():
        if block.size <= budget:
            budget -= block.size
            pending = [block]
            while pending:
                if (needed := pending.pop()) in writers and needed not in hoisted:
                    hoisted.add(needed)
                    pending += [word.block for op in writers[needed] for word in op.sources]
    for part in loop.body:
        if isinstance(part, list):
            part[:] = [op for op in part if op.dest is None or op.dest.block not in hoisted]
    return [op for op in own if op.dest is not None and op.dest.block in hoisted]


def _invariant_writers(own: Run, everything: list[tuple[Op, tuple[Loop, ...]]]) -> dict[Block, list[Op]]:
    """The blocks that hold the same in every iteration, with the operations that make them."""
    stored = merge_ranges(op.access.hull(loops[-1].count) for op, loops in everything if op.access and not op.dest)

    def is_steady(op: Op) -> bool:
        if op.access is not None:
            return not any(overlaps(span, op.access[:2]) for span in stored)
        return not (op.stream and op.stream[1])

    movable = {op for op in own if is_steady(op)}
    writers: dict[Block, list[Op]] = {}
    readers: dict[Block, list[Block]] = {}
    read: set[Block] = set()
    varying = [loops[-1].step.sources[0].block for _, loops in everything]
    for op, _ in everything:
        if op.dest is not None:
            writers.setdefault(op.dest.block, []).append(op)
            for word in op.sources:
                readers.setdefault(word.block, []).append(op.dest.block)
            if op not in movable or op.dest.block in read or op.dest.block in [word.block for word in op.sources]:
                varying.append(op.dest.block)
        read.update(word.block for word in op.sources)
    while varying:
        block = varying.pop()
        writers.pop(block, None)
        varying += readers.pop(block, ())
    return writers
