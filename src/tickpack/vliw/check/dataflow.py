"""Confirm that a finished program does what its word-level code says, without trusting the back end.

Both are run on names in place of words: a name says which execution of which operation wrote a word, and in which
lane. Every read in the program must find the name that the same read finds in the code.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NoReturn

from tickpack.vliw.check.memory_order import TimedAccess, first_disorder
from tickpack.vliw.ir.words import Block, Body, Code, Loop, Op, Tag, Tags, Trips, runs
from tickpack.vliw.machine import INSTRUCTIONS, WORD_MASK, Machine, Program, Role, Slot

ITERATIONS = 3
"""Of each loop: enough for a pipelined one to run its prologue, its kernel twice, and its epilogue."""

Names = list[int | None]
"""`None` is junk."""


class DataflowError(Exception):
    """The program is not its code: a fault of the compiler, never of the kernel."""


def check_dataflow(code: Code, program: Program, tags: Tags) -> None:
    _Replay(_Intent(code, program.machine), program, tags).run()


@dataclass(slots=True)
class _Execution:
    """One run of an operation: the names that it should read, and the name of the first word that it writes."""

    op: Op
    reads: list[Names]
    name: int
    loop: Loop | None
    iteration: int
    lanes_done: int = 0
    cycle: int = 0
    serial: int = 0


class _Intent:
    """What the code does when it runs in order."""

    def __init__(self, code: Code, machine: Machine) -> None:
        self.lanes = machine.lanes
        self.executions: list[_Execution] = []
        self.by_op: dict[Op, list[_Execution]] = defaultdict(list)
        self.loops: dict[Op, Loop] = {}
        self._contents: dict[Block, Names] = {}
        self._run(code.body, None, 0)

    def _run(self, body: Body, loop: Loop | None, iteration: int) -> None:
        for part in body:
            if not isinstance(part, Loop):
                for op in part:
                    self._execute(op, loop, iteration)
                continue
            self.loops[part.jump] = part
            if part.trips is Trips.IF:
                self._execute(part.jump, loop, iteration)
                self._run(part.body, part, 0)
                continue
            for inner in range(min(part.count, ITERATIONS)):
                self._run(part.body, part, inner)
                self._execute(part.step or part.jump, part, inner)

    def _words(self, block: Block) -> Names:
        if block not in self._contents:
            self._contents[block] = [None] * (block.size + self.lanes)
        return self._contents[block]

    def _execute(self, op: Op, loop: Loop | None, iteration: int) -> None:
        reads = [self._words(block)[offset : offset + count] for (block, offset), count in op.reads()]
        name = len(self.executions) * self.lanes
        if op.dest:
            width, (block, offset) = op.width(self.lanes), op.dest
            useful = min(width, op.lanes)
            self._words(block)[offset : offset + width] = [*range(name, name + useful), *[None] * (width - useful)]
        self.executions.append(_Execution(op, reads, name, loop, iteration))
        self.by_op[op].append(self.executions[-1])

    def origin(self, name: int | None) -> str:
        if name is None:
            return "junk"
        return f"lane {name % self.lanes} of {describe(self.executions[name // self.lanes].op)}"


class _Replay:
    """Runs the program under the machine's timing."""

    def __init__(self, intent: _Intent, program: Program, tags: Tags) -> None:
        self.intent, self.program, self.tags, self.machine = intent, program, tags, program.machine
        self.scratch: Names = [None] * self.machine.scratch
        self.landing: dict[int, list[tuple[int, Names]]] = defaultdict(list)
        self.runs: Counter[Tag] = Counter()
        self.written: set[int] = set()
        self.zeros: set[int] = set()
        self.cycle = self.serial = 0
        self.place: tuple[int, str, Slot] | None = None

    def fail(self, fault: str) -> NoReturn:
        raise DataflowError(fault if self.place is None else "bundle {}, {} {}: ".format(*self.place) + fault)

    def run(self) -> None:
        if [{e: len(s) for e, s in b.items()} for b in self.program.bundles] != [
            {e: len(t) for e, t in b.items()} for b in self.tags
        ]:
            self.fail("the tags do not match the slots")
        index = 0
        while index < len(self.program.bundles):
            index = self._bundle(index)
        self.place = None
        self._finish()

    def _bundle(self, index: int) -> int:
        """Run one bundle and return the index of the next."""
        bundle, jumps = self.program.bundles[index], []
        for engine, slots in bundle.items():
            self.place = index, engine, ()
            if len(slots) > self.machine.slots.get(engine, 0):
                self.fail(f"{len(slots)} slots are more than the machine has")
            for slot, tag in zip(slots, self.tags[index][engine], strict=True):
                self.place = index, engine, slot
                if tag.op in self.intent.loops:
                    jumps.append((engine, slot, self.intent.loops[tag.op]))
                else:
                    self._slot(engine, slot, tag)
        following = index + 1
        for engine, slot, loop in jumps:
            self.place = index, engine, slot
            following = self._jump(index, (engine, *slot), loop)
        if bundle:
            for address, names in self.landing.pop(self.cycle, ()):
                self.scratch[address : address + len(names)] = names
            self.cycle += 1
        return following

    def _jump(self, index: int, slot: Slot, loop: Loop) -> int:
        """A loop is left after `ITERATIONS` at most. A conditional's body is run: skipping it writes nothing."""
        if slot[:2] != ("flow", "cond_jump") or len(slot) != 4 or (slot[3] > index) != (loop.trips is Trips.IF):
            self.fail("is not the loop's jump")
        if loop.step is None:
            test = self.intent.by_op[loop.jump][self.runs[Tag(loop.jump)]]
            self.runs[Tag(loop.jump)] += 1
            test.lanes_done = 1
            self._read(slot[2], 1, test.reads[0])
            if loop.trips is Trips.IF:
                self._check_skipped(range(index + 1, slot[3]), loop)
            goes_on = loop.trips is Trips.IF or test.iteration + 1 == min(loop.count, ITERATIONS)
            return index + 1 if goes_on else int(slot[3])
        if Tag(loop.step) not in self.tags[index].get(loop.step.engine, ()):
            self.fail("is apart from the loop's step")
        step = self.intent.by_op[loop.step][self.runs[Tag(loop.step)] - 1]
        self._read(slot[2], 1, step.reads[0])
        return index + 1 if step.iteration + 1 == min(loop.count, ITERATIONS) else int(slot[3])

    def _check_skipped(self, bundles: range, conditional: Loop) -> None:
        skipped = {tag.op for index in bundles for row in self.tags[index].values() for tag in row}
        inside = [(*run, *(op for loop in loops for op in loop.control)) for run, loops in runs(conditional.body)]
        if skipped != {op for ops in inside for op in ops}:
            self.fail("does not skip just the conditional's body")

    def _slot(self, engine: str, slot: Slot, tag: Tag) -> None:
        op, lane = tag
        instruction = INSTRUCTIONS.get((engine, slot[0]))
        if not instruction or len(slot) != len(instruction.roles) + 1 or (engine, slot[0]) not in _spellings(tag):
            self.fail(f"is not {describe(op)}")
        executions = self.intent.by_op.get(op, ())
        if self.runs[tag] == len(executions):
            self.fail("runs more often than in the code")
        execution = executions[self.runs[tag]]
        self.runs[tag] += 1
        self.serial += 1
        execution.cycle, execution.serial = self.cycle, self.serial
        lanes = (1 << op.lanes) - 1 if lane is None else 1 << lane
        if execution.lanes_done & lanes or lanes >> op.lanes:
            self.fail("repeats a lane, or makes one that is not wanted")
        execution.lanes_done |= lanes

        reads = execution.reads
        if lane is not None:
            reads = reads * 2 if op.name == "vbroadcast" else [names[lane : lane + 1] for names in reads]
        elif slot[0] != op.name:
            self.zeros.add(slot[2])
            reads = [[None]]
        expected = iter(reads)
        for role, operand in zip(instruction.roles, slot[1:], strict=True):
            if role is Role.READ or role is Role.READ_VECTOR:
                self._read(operand, 1 if role is Role.READ else self.machine.lanes, next(expected))
            elif role is Role.WRITE or role is Role.WRITE_VECTOR:
                width, first = 1 if role is Role.WRITE else self.machine.lanes, execution.name + (lane or 0)
                self._check_range(operand, width)
                self.written.update(range(operand, operand + width))
                lands = self.cycle + self.machine.latency(engine, slot[0]) - 1
                self.landing[lands].append((operand, list(range(first, first + width))))
            elif role is not Role.CONSTANT or (operand - op.constant) & WORD_MASK:
                self.fail(f"has {operand} where {describe(op)} has {op.constant}")

    def _check_range(self, address: int, width: int) -> None:
        if not 0 <= address <= self.machine.scratch - width:
            self.fail(f"scratch address {address} is out of range")

    def _read(self, address: int, width: int, expected: Names) -> None:
        self._check_range(address, width)
        found = self.scratch[address : address + len(expected)]
        if found != expected:
            for offset, (seen, wanted) in enumerate(zip(found, expected, strict=True)):
                if wanted is not None and seen != wanted:
                    origin = self.intent.origin
                    self.fail(f"word {address + offset} holds {origin(seen)}, not {origin(wanted)}")

    def _finish(self) -> None:
        accesses = []
        for run in self.intent.executions:
            op = run.op
            if run.lanes_done != (1 << op.lanes) - 1:
                self.fail(f"{describe(op)} runs less often than in the code")
            if op.access:
                lands = run.cycle + self.machine.latency(op.engine, op.name) - 1
                skipped = max(run.loop.count - ITERATIONS, 0) if run.loop else 0
                accesses.append(TimedAccess(op, run.cycle, lands, run.serial, run.loop, run.iteration, skipped))
            elif op.engine in ("load", "store") and op.name != "const":
                self.fail(f"{describe(op)} does not say what memory it touches")
        if clobbered := self.zeros & self.written:
            self.fail(f"word {min(clobbered)} is taken for 0, but is written")
        if pair := first_disorder(accesses):
            self.fail(f"{describe(pair[1])} overtakes {describe(pair[0])} in memory")


def _spellings(tag: Tag) -> tuple[tuple[str, str], ...]:
    """The instructions that may stand for a tag."""
    op, lane = tag
    if lane is not None:
        return (("alu", "|" if op.name == "vbroadcast" else op.name),) if op.engine == "valu" else ()
    return (("load", "const"), ("flow", "add_imm")) if op.name == "const" else ((op.engine, op.name),)


def describe(op: Op) -> str:
    return f"{op.engine} {op.name}" + (f" from line {op.line.number}" if op.line.number else "")
