"""Find words of the kernel's buffers that nobody needs for as long as a value does."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.graph import Buffer, Node, Repeat, Role, Strided, Write, operands, run
from tickpack.vliw.ir.structure import Structure
from tickpack.vliw.opt.accesses import computed_from, entries, read, written
from tickpack.vliw.opt.parking.choose import far_reads

Mask = NDArray[np.bool_]

_MOMENT = 2.0**-16
_HELD_IN_SCRATCH = 64  # words of a read that can be loaded before they are overwritten


class Home(NamedTuple):
    buffer: Buffer
    where: Strided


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
                inputs = computed_from(node) if node.args else self.structure.inputs(node)
                use(inputs, self.made[node] if is_step else last[node])
        return last

    def before(self, repeat: Repeat) -> float:
        return self.timeline.time[repeat.entry] - _MOMENT

    def find(self, value: Node, start: float, stand_in: Node, end: float) -> Home | None:
        """A place to write `value` at `start`, whose words are read as `stand_in` until `end`."""
        options = []
        for buffer in self.structure.graph.buffers:
            if buffer.role is Role.IN or buffer.length < value.length:
                continue
            writes = [write for write in self.timeline.writes if write.buffer == buffer]
            copies = [write for write in writes if isinstance(write, Write) and write.value is stand_in]
            for rank, copy in enumerate([*copies, None]):
                in_use, in_place = self._busy(buffer, value, start, stand_in, end, copy)
                if copy and copy.where.length == value.length and not entries(in_use, copy.where).any():
                    options.append((0, rank, Home(buffer, copy.where)))
                for price, busy in () if copy else enumerate((in_use | in_place, in_use), 1):
                    if (first := _first_gap(busy, value.length)) is not None:
                        options.append((price, rank, Home(buffer, run(first, value.length))))
        return min(options, key=lambda option: option[:2])[2] if options else None

    def _busy(
        self, buffer: Buffer, value: Node, start: float, stand_in: Node, end: float, copy: Write | None
    ) -> tuple[Mask, Mask]:
        """The words that cannot be the home, and those that can only if a loop works in place."""
        in_use, in_place = self._live_after(buffer, start), np.zeros(buffer.length, bool)
        far = far_reads(self.structure, value, copy.where if copy else run(0, value.length), self.parked - {value})
        for node, taken, where in self.reads.get(buffer, ()):
            if taken < start and where.length > _HELD_IN_SCRATCH:
                is_far = node in far or (node.op == "gather" and node.args[0] in far)
                if self.last_use[node] >= start:
                    entries(in_use if self.last_use[node] > start or is_far else in_place, where)[...] = True
        for write in self.timeline.writes:
            when = self.timeline.time[write.point]
            if write.buffer == buffer and start < when <= end and write is not copy:
                is_last = when == end and isinstance(write, Write) and self._keeps_pace(write, stand_in)
                entries(in_place if is_last else in_use, written(write))[...] = True
        return in_use, in_place

    def _keeps_pace(self, write: Write, stand_in: Node) -> bool:
        far = far_reads(self.structure, write.value, write.where, self.parked | {stand_in})
        return stand_in not in far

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
        follow(time, np.inf, unwritten)
        return live if buffer.role is Role.CONSUMED else live | unwritten


def _first_gap(busy: Mask, length: int) -> int | None:
    edges = np.flatnonzero(np.concatenate([[True], busy, [True]]))
    wide_enough = np.flatnonzero(np.diff(edges) > length)
    return int(edges[wide_enough[0]]) if len(wide_enough) else None
