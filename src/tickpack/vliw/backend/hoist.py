"""Move work that is the same in every iteration out of its loop, as far as scratch allows."""

from collections import Counter

from tickpack.vliw.ir.depend import meets_any, merge_spans
from tickpack.vliw.ir.words import Access, Block, Body, Loop, Op, Run, Trips, runs


def hoist(body: Body, budget: int, *, in_loop: bool = False) -> None:
    """Hoisted values take up to `budget` words throughout their loop.

    Only constants leave a conditional, and only on their way out of a loop around it.
    """
    for index, part in enumerate(body):
        if isinstance(part, Loop):
            hoist(part.body, budget, in_loop=in_loop or part.trips is not Trips.IF)
            if part.trips is Trips.IF and not in_loop:
                continue
            before = body[index - 1]
            assert isinstance(before, list)
            before += _relabelled(_take_invariants(part, budget), before)


def _relabelled(hoisted: Run, before: Run) -> Run:
    """A load may not have the offset of the stores that it now stands beside."""
    stores = [op.access for op in before if op.access and not op.dest]
    moving = merge_spans(access.span for access in stores if access.bounds)
    for op in hoisted:
        if op.access and (op.access.bounds or meets_any(op.access.span, moving)):
            op.access = Access(*op.access.span, dynamic=True)
    return hoisted


def _take_invariants(loop: Loop, budget: int) -> Run:
    own = [op for part in loop.body if isinstance(part, list) for op in part]
    if loop.trips is Trips.IF:
        own = [op for op in own if op.line.overhead == "constant" and op.dest and op.dest.block not in loop.states]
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
    stored = merge_spans(op.access.span for op, _ in everything if op.access and not op.dest)
    movable = {op for op in own if not (op.access and meets_any(op.access.span, stored))}
    writers: dict[Block, list[Op]] = {}
    readers: dict[Block, list[Block]] = {}
    read: set[Block] = set()
    varying = [loop.step.sources[0].block for loop in {loops[-1] for _, loops in everything} if loop.step]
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
