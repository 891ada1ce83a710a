"""Find words of the kernel's buffers that nobody needs for as long as a value does."""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.graph import Buffer, Node, Repeat, Role, Scatter, Strided, Write, operands, run
from tickpack.vliw.ir.structure import Structure
from tickpack.vliw.opt.accesses import SHORT_READ, entries, read, written
from tickpack.vliw.opt.parking.reads import long_reads

Mask = NDArray[np.bool_]

_MOMENT = 2.0**-16


class Home(NamedTuple):
    buffer: Buffer
    where: Strided


class Stay(NamedTuple):
    """`value` is written at `start`, and its words are read in place of `stand_in` until `end`."""

    value: Node
    stand_in: Node
    start: float
    end: float


class _Event(NamedTuple):
    time: float
    is_read: bool  # else a write, which comes first
    where: Strided


class Homes:
    """`parked` are the values that will be written to memory as soon as they can be made, in that order."""

    def __init__(self, structure: Structure, parked: list[Node]) -> None:
        self.structure, self.timeline, self.parked = structure, structure.timeline, set(parked)
        self.made = self._times_made(parked)
        self.last_use = self._last_uses()
        self.reads: dict[Buffer, list[tuple[Node, float, Strided]]] = {}
        for node in self.last_use:
            if found := read(node):
                self.reads.setdefault(found[0].data[0], []).append((node, structure.ready[found[0]], found[1]))

    def _times_made(self, parked: list[Node]) -> dict[Node, float]:
        turns = {node: turn for turn, node in enumerate(parked)}
        made: dict[Node, float] = {}
        for node in self.structure.rank:
            made[node] = max([self.structure.ready[node], *(made[arg] for arg in self.structure.inputs(node))])
            if node in turns:
                made[node] = int(made[node]) + 0.5 + turns[node] * _MOMENT
            made[node] += _MOMENT / 2 * (node.op == "reduce")
        return made

    def _last_uses(self) -> dict[Node, float]:
        """Values are computed only when a step wants them, so their sources must last until then."""
        time, last = self.timeline.time, dict[Node, float]()

        def use(nodes: Iterable[Node], when: float) -> None:
            for node in nodes:
                last[node] = max(last.get(node, 0), self.timeline.last_time(self.made[node], when))

        for write in self.timeline.writes:
            use(operands(write), time[write.point])
        for repeat in self.timeline.repeats.values():
            use(repeat.initial, self.before(repeat))
            use(repeat.following, time[repeat.point] - _MOMENT)
        for node in reversed(self.structure.rank):
            if node in last:
                is_step = node.op == "reduce" or node in self.parked
                is_part = node.op == "view" and read(node) and node.args[0] not in self.parked
                inputs = () if is_part else self.structure.inputs(node)
                use(inputs, self.made[node] if is_step else last[node])
        for loop in self.structure.lanewise.values():
            use(loop.inside, last.get(loop.anchor, 0))  # the loop runs where its results are wanted
        return last

    def before(self, repeat: Repeat) -> float:
        return self.timeline.time[repeat.entry] - _MOMENT

    def find(self, stay: Stay) -> Home | None:
        """Best is where the value is or will be anyway, then unused words, then words that must be worked in place."""
        value, source = stay.value, read(stay.value)
        options: list[tuple[int, Home]] = []
        for buffer in self.structure.graph.buffers:
            if buffer.role is Role.IN or buffer.length < value.length:
                continue
            for copy in self.timeline.writes:
                if isinstance(copy, Write) and copy.buffer == buffer and copy.value is stay.stand_in:
                    is_free = not entries(self._busy(buffer, stay, copy)[0], copy.where).any()
                    options += [(0, Home(buffer, copy.where))] * (is_free and copy.where.length == value.length)
            in_use, in_place = self._busy(buffer, stay, None)
            if source and value.op != "gather" and source[0].data[0] == buffer and source[1].strides == (1,):
                options += [(1, Home(buffer, source[1]))] * (not entries(in_use, source[1]).any())
            for price, busy in enumerate((in_use | in_place, in_use), 2):
                if (first := _first_gap(busy, value.length)) is not None:
                    options.append((price, Home(buffer, run(first, value.length))))
        return min(options, key=lambda option: option[0])[1] if options else None

    def _busy(self, buffer: Buffer, stay: Stay, copy: Write | None) -> tuple[Mask, Mask]:
        """The words that cannot be the home, and those that can only if a loop works in place."""
        value, _, start, end = stay
        in_use, in_place = self._live_after(buffer, start), np.zeros(buffer.length, bool)
        own = long_reads(self.structure, value, copy.where if copy else run(0, value.length), self.parked - {value})
        for node, taken, where in self.reads.get(buffer, ()):
            if taken < start <= self.last_use[node] and where.length > SHORT_READ:
                is_near = self.last_use[node] == start and own.get(node) is False
                entries(in_place if is_near else in_use, where)[...] = True
        is_last_loop = any(self.timeline.time[write.point] == end for write in self.timeline.writes)
        for write in reversed(self.timeline.writes):
            if start < self.timeline.time[write.point] <= end:
                is_last_loop = is_last_loop and self._ends_stay(write, stay)
                if write.buffer == buffer and write is not copy:
                    entries(in_place if is_last_loop else in_use, written(write))[...] = True
        return in_use, in_place

    def _ends_stay(self, write: Write | Scatter, stay: Stay) -> bool:
        """Whether it reads the value as it goes, in a loop that the writes after it can share."""
        if not isinstance(write, Write) or self.timeline.time[write.point] < self.structure.ready.get(
            stay.stand_in, inf
        ):
            return False
        reads = long_reads(self.structure, write.value, write.where, self.parked | {stay.stand_in})
        return reads.get(stay.stand_in) is False or write.where.length <= SHORT_READ

    def _live_after(self, buffer: Buffer, time: float) -> Mask:
        """The words that a later snapshot, or the caller, will see unless they are overwritten here."""
        events = [_Event(taken, True, where) for _, taken, where in self.reads.get(buffer, ())]
        for write in self.timeline.writes:
            if isinstance(write, Write) and write.buffer == buffer:
                events.append(_Event(self.timeline.time[write.point], False, write.where))
        events.sort(key=lambda event: event[:2])
        live, unwritten = np.zeros(buffer.length, bool), np.ones(buffer.length, bool)

        def follow(since: float, until: float, unwritten: Mask) -> None:
            for when, is_read, where in events:
                if since <= when < until and is_read:
                    entries(live, where)[...] |= entries(unwritten, where)
                elif since <= when < until:
                    entries(unwritten, where)[...] = False

        for entry, repeat in reversed(self.timeline.repeats.items()):  # inner loops first
            first, after = self.timeline.time[entry], self.timeline.time[repeat.point]
            if first <= time < after:
                follow(time, after, unwritten)
                follow(first, time, unwritten.copy())  # the next iteration, which need not come
                time = after
        follow(time, inf, unwritten)
        return live if buffer.role is Role.CONSUMED else live | unwritten


def _first_gap(busy: Mask, length: int) -> int | None:
    edges = np.flatnonzero(np.concatenate([[True], busy, [True]]))
    wide_enough = np.flatnonzero(np.diff(edges) > length)
    return int(edges[wide_enough[0]]) if len(wide_enough) else None
