"""Translation validation: hoisting, ordering, spilling and address arithmetic left the word code's meaning as it was.

The code as lowered and the code as scheduled are both executed symbolically, and must leave the same memory. A word is
a number if it follows from constants, and else a hash of how it was computed. So a value keeps its identity when it
is copied, recomputed, or stored and loaded again, and an address is known however it was made.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat

from tickpack.vliw.check.dataflow import DataflowError, describe
from tickpack.vliw.check.symbolic_memory import SymbolicMemory
from tickpack.vliw.ir.facts import ARITHMETIC
from tickpack.vliw.ir.graph import Role
from tickpack.vliw.ir.words import Access, Block, Body, Code, Loop, Op, Trips, runs

ITERATIONS = 2
"""Of each loop: enough to take every stride and to carry every value once."""

_JUNK = -1
_FOLDED = {name: ARITHMETIC[name] for name in ("+", "-", "*", "^", "&", "|", "<<", ">>", "<", "==")}


def check_effects(code: Code, lanes: int) -> None:
    assert code.lowered is not None, "call Code.remember before the back end changes the code"
    spans = [(buffer.address, buffer.address + buffer.length - 1) for buffer in code.buffers]
    spans += [span for body in (code.lowered, code.body) for _, span in _unfollowed(body)]
    before, after = (_Execution(SymbolicMemory(spans), lanes) for _ in range(2))
    wanted, found = before.run(code.lowered), after.run(code.body)
    if before.tested != after.tested:
        raise DataflowError("the back end changed what a jump tests")
    for buffer in code.buffers:
        end = buffer.address + buffer.length - 1
        if buffer.role is not Role.CONSUMED and (at := found.first_difference(wanted, buffer.address, end)) is not None:
            raise DataflowError(f"the back end changed what ends up in {buffer.name}, near word {at - buffer.address}")


def _unfollowed(body: Body) -> Iterator[tuple[Op, tuple[int, int]]]:
    """Each access whose address depends on the data or on the iteration, with all the words that it may touch."""
    for run, _ in runs(body):
        for op in run:
            if op.access and (op.access.dynamic or op.access.bounds):
                yield from ((op, span) for span in op.access.spans)


def _is_number(word: int) -> bool:
    return not word >> 32


def _binary(name: str, a: Sequence[int], b: Sequence[int]) -> list[int]:
    if name in ("+", "-"):
        # A number changes only a hash's low half, so that the steps of an address may be taken in any order.
        pairs, step = zip(a, b, strict=True), _FOLDED[name]
        return [hash((name, x, y)) if y >> 32 else x >> 32 << 32 | step(x, y) for x, y in pairs]
    fold: Callable[[int, int], int] = _FOLDED.get(name) or (lambda x, y: hash((name, x, y)))
    return [hash((name, x, y)) if (x | y) >> 32 else fold(x, y) for x, y in zip(a, b, strict=True)]


class _Execution:
    def __init__(self, memory: SymbolicMemory, lanes: int) -> None:
        self.memory, self.lanes = memory, lanes
        self.scratch: dict[Block, list[int]] = {}
        self.tested: list[list[list[int]]] = []
        """What each jump has tested. Every body is run, whatever that is."""
        self.addresses: dict[Op, int] = {}
        self.is_steered = False
        """Whether the data choose if the code under way runs. If so, perhaps no valid input gets here."""

    def run(self, body: Body, iteration: int = 0) -> SymbolicMemory:
        for part in body:
            if isinstance(part, Loop):
                self._loop(part)
            else:
                for op in part:
                    self._execute(op, iteration)
        return self.memory

    def _loop(self, loop: Loop) -> None:
        was_steered, self.is_steered = self.is_steered, self.is_steered or loop.trips is not Trips.FIXED
        for iteration in range(min(loop.count, ITERATIONS)):
            before = self._operands(loop.jump)
            self.run(loop.body, iteration)
            self.tested.append(before if loop.trips is Trips.IF else self._operands(loop.jump))
            if loop.trips is Trips.FIXED and self.tested[-1] != [[loop.count - 1 - iteration]]:
                raise DataflowError(f"the counter of {describe(loop.jump)} does not make {loop.count:,} iterations")
            if loop.step:
                self._execute(loop.step, iteration)
        self.is_steered = was_steered
        if loop.count > ITERATIONS:
            self.memory.skip(span for op, span in _unfollowed([[], loop, []]) if op.engine == "store")

    def _words(self, block: Block) -> list[int]:
        if block not in self.scratch:
            self.scratch[block] = [_JUNK] * (block.size + self.lanes)
        return self.scratch[block]

    def _operands(self, op: Op) -> list[list[int]]:
        return [self._words(block)[offset : offset + count] for (block, offset), count in op.reads()]

    def _execute(self, op: Op, iteration: int) -> None:
        operands = self._operands(op)
        if op.access is not None:
            result = self._access(op, op.access, operands, iteration)
        elif op.name == "const":
            result = [op.constant & 0xFFFFFFFF]
        elif op.name == "add_imm":
            result = _binary("+", operands[0], [op.constant & 0xFFFFFFFF])
        elif op.name == "vbroadcast":
            result = operands[0] * op.lanes
        elif op.name == "|" and operands[0] == operands[1]:
            result = operands[0]
        elif op.name == "multiply_add":
            result = _binary("+", _binary("*", *operands[:2]), operands[2])
        elif len(operands) == 2:
            result = _binary(op.name, *operands)
        else:
            result = list(map(hash, zip(repeat(op.name), *operands)))
        if op.dest:
            width, (block, offset) = op.width(self.lanes), op.dest
            self._words(block)[offset : offset + width] = result + [_JUNK] * (width - len(result))

    def _access(self, op: Op, access: Access, operands: list[list[int]], iteration: int) -> list[int]:
        [address], width = operands[0], self.lanes if op.name in ("vload", "vstore") else 1
        low, high = access.span
        if _is_number(address) and access.bounds:
            moved = address - self.addresses.get(op, address)
            if iteration and moved != access.advance:
                raise DataflowError(f"{describe(op)} moves by {moved}, but says {access.advance}")
            self.addresses[op] = address
        last = address + width - 1
        is_known = _is_number(address) and (
            address <= high and low <= last if op.dest else low <= address and last <= high
        )
        if _is_number(address) and not (is_known or access.dynamic or self.is_steered):
            raise DataflowError(f"{describe(op)} is at address {address}, but says {low} to {high}")
        if op.dest and is_known:
            addresses = range(address, address + op.lanes)
            return [_JUNK if self.is_steered and not low <= at <= high else self.memory.load(at) for at in addresses]
        if op.dest:
            return self.memory.gather(address, op.lanes, access.runs or ((low, high),))
        words = operands[1] + [_JUNK] * (width - op.lanes)
        if is_known:
            self.memory.store(address, words, is_spill=op.line.overhead == "spill")
        else:
            self.memory.scatter(address, words, low, high)
        return []
