"""Loops, and the words that they carry from one iteration to the next."""

from collections.abc import Callable, Sequence

from tickpack.vliw.backend.lower.writer import Words, Writer, spread
from tickpack.vliw.ir.words import Block, Body, Loop, Op, Trips, Word


def add_loop(
    writer: Writer, body: Body, loop: tuple[Trips, int], tested: Word, states: Words, write_body: Callable[[Body], None]
) -> None:
    """End the current run with a loop of these trips and this count, and start the run that follows it."""
    (trips, count), line = loop, writer.line._replace(overhead="loop")
    jump, step = Op("flow", "cond_jump", None, (tested,), 1, line), None
    if trips not in (Trips.WHILE, Trips.IF):
        step = Op("alu", "-", tested, (tested, writer.constant(1)), 1, line)
    inner: Body = [writer.start_run()]
    write_body(inner)
    body += [Loop(count, inner, jump, step, trips, frozenset(word.block for word in states)), writer.start_run()]


def start_carrying(writer: Writer, words: Words) -> list[Word]:
    """Copies of these words that a loop may overwrite."""
    carried = []
    for chunk in _chunks(writer, words):
        if all(word == writer.junk for word in chunk):
            copy = Word(Block(writer.machine.lanes if chunk[1:] else 1))
        else:
            copy = writer.copy(writer.vector(chunk), len(chunk), "loop")
            del writer.makers[copy.block]
        carried += spread(copy, len(chunk))
    return carried


def carry_over(writer: Writer, states: Sequence[tuple[Words, Words]]) -> None:
    """Give each state its next words, all at once."""
    moves = [
        (target[0], writer.vector(source), len(target))
        for carried, following in states
        for target, source in zip(_chunks(writer, carried), _chunks(writer, following), strict=True)
        if list(target) != list(source)
    ]
    targets = {target.block for target, _, _ in moves}
    moves = [
        (target, writer.copy(source, count, "loop") if source.block in targets else source, count)
        for target, source, count in moves
    ]
    last_read = {word.block: position for position, op in enumerate(writer.run) for word in op.sources}
    for target, source, count in moves:
        is_whole = writer.place(source) == Word(source.block) and source.block.size == target.block.size
        if is_whole and writer.makers.get(source.block, -1) >= last_read.get(target.block, 0):
            writer.homes[source.block] = target  # its maker can write it there in the first place
        else:
            writer.emit("alu" if count == 1 else "valu", "|", target, source, source, lanes=count, overhead="loop")


def _chunks(writer: Writer, words: Words) -> list[Words]:
    return [words[start : start + writer.lanes] for start in range(0, len(words), writer.lanes)]
