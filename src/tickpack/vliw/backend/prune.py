"""Drop operations whose results reach no store."""

from tickpack.vliw.ir.words import Block, Body, Op, runs


def prune(body: Body) -> None:
    writers: dict[Block, list[Op]] = {}
    pending: list[Op] = []
    for run, loops in runs(body):
        pending += [op for loop in loops for op in loop.control]
        for op in run:
            if op.dest is None:
                pending.append(op)
            else:
                writers.setdefault(op.dest.block, []).append(op)
    while pending:
        for word in pending.pop().sources:
            pending += writers.pop(word.block, ())
    for run, _ in runs(body):
        run[:] = [op for op in run if op.dest is None or op.dest.block not in writers]
