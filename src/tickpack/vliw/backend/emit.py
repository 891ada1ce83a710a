"""Write scheduled, allocated code out as bundles."""

from tickpack.vliw.backend.assemble import Assembly
from tickpack.vliw.backend.schedule import Schedule
from tickpack.vliw.ir.words import Body, Loop, Op, Tag, Tags, Trips
from tickpack.vliw.machine import Bundle, Origin, Program, Slot

_Row = list[tuple[str, Slot, Tag]]


def emit(assembly: Assembly) -> tuple[Program, Tags, int]:
    """The program, what each slot stands for, and the cycles that it takes if each loop runs as often as its count."""
    emitter = _Emitter(assembly)
    emitter.body(assembly.code.body)
    bundles: list[Bundle] = []
    tags: Tags = []
    for row in emitter.rows:
        bundles.append({} if row else {"alu": []})
        tags.append({} if row else {"alu": []})
        for engine, slot, tag in row:
            bundles[-1].setdefault(engine, []).append(slot)
            tags[-1].setdefault(engine, []).append(tag)
    origins = [{engine: [_origin(tag.op) for tag in row] for engine, row in bundle.items()} for bundle in tags]
    return (
        Program(bundles, assembly.machine, origins, assembly.code.workspace),
        tags,
        len(bundles) + emitter.repeated_cycles,
    )


def _origin(op: Op) -> Origin:
    return Origin(op.line.file, op.line.number, op.group, op.line.overhead)


class _Emitter:
    def __init__(self, assembly: Assembly) -> None:
        self.schedules = iter(assembly.schedules)
        self.addresses, self.zero, self.machine = assembly.addresses, assembly.zero, assembly.machine
        self.rows: list[_Row] = []
        self.repeated_cycles = 0

    def body(self, body: Body) -> None:
        for part in body:
            if isinstance(part, Loop):
                (self.loop if part.step else self.branch)(part)
            else:
                self.rows += self.run(next(self.schedules))

    def branch(self, loop: Loop) -> None:
        """A conditional jumps over its body, and a loop with no counter back to its start."""
        start, earlier_repeats = len(self.rows), self.repeated_cycles
        self.rows += [[]] * (loop.trips is Trips.IF)
        self.body(loop.body)
        if loop.trips is Trips.IF:
            self.rows[start] = [("flow", (*self.slot(loop.jump), len(self.rows)), Tag(loop.jump))]
        else:
            self.rows.append([("flow", (*self.slot(loop.jump), start), Tag(loop.jump))])
            self.repeated_cycles += (loop.count - 1) * (len(self.rows) - start + self.repeated_cycles - earlier_repeats)

    def loop(self, loop: Loop) -> None:
        assert loop.step is not None
        start, jumps, earlier_repeats = len(self.rows), loop.count - 1, self.repeated_cycles
        step = "alu", self.slot(loop.step), Tag(loop.step)
        epilogue: list[_Row] = []
        if len(loop.body) > 1:
            self.body(loop.body)
            self.rows.append([])
        else:
            schedule = next(self.schedules)
            rows, period = self.run(schedule), schedule.period
            if not period:
                self.rows += [*rows, []]
            elif len(rows) <= period:
                self.rows += _padded(rows, period)
            else:
                prologue, epilogue = rows[:period], rows[period:]
                self.rows += [*prologue[:-1], [*prologue[-1], step]]
                start, jumps = len(self.rows), jumps - 1
                self.rows += [old + new for old, new in zip(_padded(epilogue, period), prologue, strict=True)]
        step_latency = self.machine.latency("alu", "-")
        self.rows[start:] = _padded(self.rows[start:], step_latency)
        self.rows[-1] += [step, ("flow", (*self.slot(loop.jump), start), Tag(loop.jump))]
        self.repeated_cycles += jumps * (len(self.rows) - start + self.repeated_cycles - earlier_repeats)
        self.rows += _padded(epilogue, step_latency - 1)

    def run(self, schedule: Schedule) -> list[_Row]:
        placement = schedule.placement
        rows: list[_Row] = [[] for _ in range(placement.length)]
        placed = zip(schedule.problem.ops, placement.first.tolist(), placement.piece_cycles.tolist(), strict=True)
        for op, cycle, piece_cycles in placed:
            if op is None:
                continue
            slot = self.slot(op)
            if piece_cycles[0] < 0:
                rows[cycle].append((op.engine, slot, Tag(op)))
            elif op.name == "const":
                rows[cycle].append(("flow", ("add_imm", slot[1], self.zero, slot[2]), Tag(op)))
            else:
                for lane in range(op.lanes):
                    rows[piece_cycles[lane]].append(("alu", _one_lane(slot, lane), Tag(op, lane)))
        return rows

    def slot(self, op: Op) -> Slot:
        words = (op.dest, *op.sources) if op.dest else op.sources
        constant = (op.constant,) if op.name in ("const", "add_imm") else ()
        return op.name, *(self.addresses[block] + offset for block, offset in words), *constant


def _one_lane(slot: Slot, lane: int) -> Slot:
    if slot[0] == "vbroadcast":
        return "|", slot[1] + lane, slot[2], slot[2]
    return slot[0], *(address + lane for address in slot[1:])


def _padded(rows: list[_Row], length: int) -> list[_Row]:
    return rows + [[] for _ in range(length - len(rows))]
