"""Word-level code: the machine's own instructions, one after another, over unlimited scratch.

Scratch is cut into blocks, which the allocator places whole. A vector operand is any run of words in a block, so
vectors can overlap and can be read word by word. Running the operations in order defines what the code means;
a word that was never written holds junk, which nothing may depend on.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from operator import attrgetter
from typing import NamedTuple

from tickpack.vliw.ir.graph import Buffer, Line
from tickpack.vliw.machine import INSTRUCTIONS

SHARED = -1


@dataclass(eq=False, slots=True)
class Block:
    size: int


class Word(NamedTuple):
    block: Block
    offset: int = 0

    def shifted(self, distance: int) -> Word:
        return Word(self.block, self.offset + distance)


class Access(NamedTuple):
    """The memory words, `low` to `high`, that matter to a load or that a store changes.

    If `dynamic`, the address is computed from data, and this is the range that it stays in. If it has `bounds`, the
    address is this plus an offset, which moves by `advance` with each iteration of the innermost loop. Two accesses of
    one run that are not dynamic, and that may meet, have the same offset.
    """

    low: int
    high: int
    advance: int = 0
    dynamic: bool = False
    bounds: tuple[int, int] | None = None
    runs: tuple[tuple[int, int], ...] = ()
    """For a gather that reads only some of that range: the first and last word of each run of them, in order."""

    @property
    def spans(self) -> tuple[tuple[int, int], ...]:
        return self.runs or (self.span,)

    @property
    def span(self) -> tuple[int, int]:
        """All the words that it may ever touch."""
        return self.bounds or (self.low, self.high)


@dataclass(eq=False, slots=True)
class Op:
    """One slot. `sources` are in the instruction's order, and `constant` is the `k` of `const` and `add_imm`.

    Only the first `lanes` words of a vector source matter; the other lanes of the result are junk.
    """

    engine: str
    name: str
    dest: Word | None
    sources: tuple[Word, ...]
    lanes: int
    line: Line
    constant: int = 0
    access: Access | None = None
    group: int = SHARED
    """The group of elements that it works on. The scheduler staggers groups in the order in which they start."""
    stream: str | None = None
    """For a `const` or an `add_imm`: the series that it belongs to, whose words can be made from one another."""

    def reads(self) -> Iterator[tuple[Word, int]]:
        """Each source, and how many words from there on matter."""
        for source, is_vector in zip(self.sources, _VECTOR_SOURCES[self.engine, self.name], strict=True):
            yield source, self.lanes if is_vector else 1

    def width(self, machine_lanes: int) -> int:
        """How many words it writes from `dest` on, junk included."""
        return machine_lanes if (self.engine, self.name) in _VECTOR_RESULTS else 1

    def copy(self) -> Op:
        return Op(*_FIELDS(self))

    def blocks(self) -> list[Block]:
        return [word.block for word in (*self.sources, self.dest) if word is not None]


_FIELDS = attrgetter(*Op.__match_args__)
_VECTOR_SOURCES = {
    key: tuple(role.is_vector for role in instruction.roles if role.is_read)
    for key, instruction in INSTRUCTIONS.items()
}
_VECTOR_RESULTS = {
    key
    for key, instruction in INSTRUCTIONS.items()
    if any(role.is_vector and role.is_write for role in instruction.roles)
}


class Trips(Enum):
    """What decides how often a loop's body runs."""

    FIXED = "its count, at least 2"
    COUNTED = "a word computed before it"
    COUNTED_FROM_TWO = "the same, known to be at least 2"
    WHILE = "a word computed in each iteration"
    IF = "a word computed before it, which skips it unless it is 0"


@dataclass(eq=False)
class Loop:
    """`body`, then `jump` back unless the word that it tests is 0. For `Trips.IF`, `jump` comes first and goes past.

    If there is a `step`, that word is a counter which starts at the number of iterations less one, and `step` takes one
    from it. A block that keeps a value from one iteration to the next is first written before the loop.
    """

    count: int
    """Unless its trips are fixed, only a guess."""
    body: Body
    jump: Op
    step: Op | None
    trips: Trips = Trips.FIXED
    states: frozenset[Block] = frozenset()
    """The blocks that it hands to the code after it."""

    @property
    def control(self) -> list[Op]:
        return [self.jump, self.step] if self.step else [self.jump]


Run = list[Op]
Body = list[Run | Loop]
"""Runs and loops in turn. It starts and ends with a run, which may be empty."""


@dataclass(eq=False)
class Code:
    buffers: tuple[Buffer, ...]
    body: Body
    workspace: int = 0
    """The words after the buffers that it uses."""
    lowered: Body | None = None
    """The body before the back end changed it. The build's checker holds the result to this."""

    def remember(self) -> None:
        """Keep the body as it is now, unless one is kept already."""
        self.lowered = self.lowered or _copied(self.body)


def _copied(body: Body) -> Body:
    return [
        replace(part, body=_copied(part.body), jump=part.jump.copy(), step=part.step and part.step.copy())
        if isinstance(part, Loop)
        else [op.copy() for op in part]
        for part in body
    ]


class Tag(NamedTuple):
    """What a slot of the finished program stands for: `op`, or one lane of it if it was split into scalar slots."""

    op: Op
    lane: int | None = None


Tags = list[dict[str, list[Tag]]]
"""A tag wherever the program's bundles have a slot."""


def runs(body: Body, loops: tuple[Loop, ...] = ()) -> Iterator[tuple[Run, tuple[Loop, ...]]]:
    """Every run in order, with the loops around it, outermost first."""
    for part in body:
        if isinstance(part, Loop):
            yield from runs(part.body, (*loops, part))
        else:
            yield part, loops
