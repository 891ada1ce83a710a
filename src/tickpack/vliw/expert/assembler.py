"""Write word-level code by hand, one instruction a call. Time and scratch addresses stay the back end's business."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tickpack.vliw.expert.numbers import Numbers
from tickpack.vliw.expert.words import Words, author_line, refuse
from tickpack.vliw.ir.depend import merge_spans
from tickpack.vliw.ir.facts import ARITHMETIC, MASK
from tickpack.vliw.ir.graph import BINARY, Buffer, Role
from tickpack.vliw.ir.words import SHARED, Access, Block, Code, Op, Word
from tickpack.vliw.machine import Machine

Operand = Words | int
Reach = range | Sequence[range]
"""The words that matter to an access at a computed address. A load may name several runs of them."""


class Assembler:
    """Calls mean what they would if they ran in order. A number is made once, and found again where it was computed."""

    def __init__(self, buffers: tuple[Buffer, ...], machine: Machine) -> None:
        self.buffers, self.machine, self.lanes = buffers, machine, machine.lanes
        self._ops: list[Op] = []
        self._group = SHARED
        self._numbers = Numbers()

    def finish(self) -> Code:
        return Code(self.buffers, [self._ops])

    @contextmanager
    def group(self, number: int) -> Iterator[None]:
        """Mark work as one group's. The scheduler staggers groups; what is in none is set-up."""
        outer, self._group = self._group, number
        try:
            yield
        finally:
            self._group = outer

    def window(self, size: int) -> Words:
        """Fresh words, side by side, that hold junk. All stay reserved from the first use of any to the last."""
        if size < 1:
            refuse(f"a window has at least one word, not {size}")
        block = Block(size)
        return Words(self, tuple(Word(block, offset) for offset in range(size)))

    def constant(self, number: int, into: Words | None = None) -> Words:
        """A word that holds `number`: one that does already, or else a new one from a load or flow slot."""
        number &= MASK
        if into is None and number in self._numbers.holders:
            return self._numbers.holders[number]
        result = self._destination(into, 1, 1)
        with self.group(SHARED):
            self._emit("load", "const", result, constant=number, overhead="constant")
        self._numbers.learn(result, number)
        return self._numbers.share(result) if into is None else result

    def share(self, words: Words) -> Words:
        """Let the numbers in these words of a window serve wherever they are wanted. They may not be written again."""
        return self._numbers.share(words)

    def series(self, start: int, step: int) -> Words:
        """The vector `start`, `start + step`, ..., made by doubling."""
        result = self.window(self.lanes)
        self.constant(start, into=result[0])
        for lane in range(1, self.lanes):
            distance = 1 << lane.bit_length() - 1
            self.apply("+", result[lane - distance], step * distance, into=result[lane])
        return self._numbers.share(result)

    def splat(self, word: Operand, through: int | None = None) -> Words:
        """A vector of one word, made once: by a broadcast, or by stores to dead memory at `through` and one load."""
        with self.group(SHARED):
            if word == 1 and 1 not in self._numbers.holders:
                junk = self.window(self.lanes)
                self._numbers.share(self.apply("==", junk, junk, into=junk))
            word = self._word(word)
            if self._numbers.identity(word) not in self._numbers.splats:
                self._numbers.share_splat(word, self._broadcast(word, through))
        return self._numbers.splats[self._numbers.identity(word)]

    def apply(self, op: str, a: Operand, b: Operand, into: Words | None = None, scalar: bool = False) -> Words:
        """One vector operation on packed words. On others, or if `scalar`, an `alu` slot a word, in order."""
        if op not in BINARY:
            refuse(f"there is no operation {op!r}: the operations are {' '.join(sorted(BINARY))}")
        operands, count = self._operands(a, b)
        lanes = [[words[k % len(words)] for words in operands] for k in range(count)]
        fits = into is None or (count == self.lanes and into.is_packed)
        if count > 1 and fits and not scalar and all(words.is_packed for words in operands):
            result, numbers = self._destination(into, count, self.lanes), [self._fold(op, *pair) for pair in lanes]
            self._emit("valu", op, result, *self._vectors(operands, count), lanes=count)
            for word, number in zip(result, numbers, strict=True):
                self._numbers.learn(word, number)
        else:
            result = self._destination(into, count, count)
            for word, pair in zip(result, lanes, strict=True):
                self._emit("alu", op, word, *pair)
                self._numbers.learn(word, self._fold(op, *pair))
        return self._numbers.share(result) if into is None else result

    def madd(self, a: Operand, b: Operand, c: Operand) -> Words:
        """`a * b + c` on packed words."""
        return self._ternary("valu", "multiply_add", a, b, c)

    def select(self, condition: Operand, a: Operand, b: Operand) -> Words:
        """`a` where `condition` is not 0, else `b`, on packed words."""
        return self._ternary("flow", "vselect", condition, a, b)

    def load(self, addresses: Operand, reach: Reach | None = None) -> Words:
        """The word at each address, one slot each. Computed addresses need the `reach` that they stay in."""
        addresses = self._words(addresses)
        result = self.window(len(addresses))
        for word, address in zip(result, addresses, strict=True):
            self._emit("load", "load", word, address, access=self._access(address, 1, reach))
        return result

    def vload(self, address: Operand, reach: Reach | None = None, into: Words | None = None) -> Words:
        """A vector from `address` on. `reach` need hold only the words that are used."""
        address, result = self._word(address), self._destination(into, self.lanes, self.lanes)
        if not result.is_packed:
            refuse("a vector lands in packed words")
        self._emit("load", "vload", result, address, lanes=self.lanes, access=self._access(address, self.lanes, reach))
        for word in result:
            self._numbers.learn(word, None)
        return result

    def store(self, address: Operand, words: Operand, reach: Reach | None = None) -> None:
        """Store one word, or a whole packed vector."""
        address, words = self._word(address), self._words(words)
        if len(words) not in (1, self.lanes) or not words.is_packed:
            refuse(f"a store takes one word, or {self.lanes} packed words")
        access = self._access(address, len(words), reach)._replace(runs=())
        for buffer in self.buffers:
            if buffer.role is Role.IN and access.low < buffer.address + buffer.length and buffer.address <= access.high:
                refuse(f"the store reaches {buffer.name}, which is In")
        name = "store" if len(words) == 1 else "vstore"
        self._emit("store", name, None, address, words, lanes=len(words), access=access)

    def _broadcast(self, word: Words, through: int | None) -> Words:
        if through is not None:
            for lane in range(self.lanes):
                self.store(through + lane, word)
            return self.vload(through)
        result = self.window(self.lanes)
        self._emit("valu", "vbroadcast", result, word, lanes=self.lanes, overhead="constant")
        return result

    def _fold(self, op: str, a: Words, b: Words) -> int | None:
        first, second = self._numbers.of(a), self._numbers.of(b)
        if op in ("//", "%") and second == 0:
            refuse("division by 0")
        if first is None or second is None:
            return 1 if op == "==" and a.places == b.places else None
        return ARITHMETIC[op](first, second)

    def _ternary(self, engine: str, name: str, *given: Operand) -> Words:
        operands, count = self._operands(*given)
        result = self._destination(None, count, self.lanes)
        self._emit(engine, name, result, *self._vectors(operands, count), lanes=count)
        return result

    def _words(self, operand: Operand) -> Words:
        return operand if isinstance(operand, Words) else self.constant(int(operand))

    def _word(self, operand: Operand) -> Words:
        word = self._words(operand)
        return word if len(word) == 1 else refuse(f"expected one word, not {len(word)}")

    def _operands(self, *given: Operand) -> tuple[list[Words], int]:
        operands = [self._words(operand) for operand in given]
        lengths = [len(words) for words in operands]
        if max(lengths) > self.lanes or not set(lengths) <= {1, max(lengths)}:
            refuse(f"operands have one word, or equally many up to {self.lanes}, not {lengths}")
        return operands, max(lengths)

    def _vectors(self, operands: list[Words], count: int) -> list[Words]:
        if not all(words.is_packed for words in operands):
            refuse("a vector operand must be packed")
        return [words if len(words) == count else self.splat(words) for words in operands]

    def _destination(self, into: Words | None, count: int, written: int) -> Words:
        if into is None:
            return self.window(written)[:count]
        return into if len(into) == count else refuse(f"`into` must have {count} word(s), not {len(into)}")

    def _access(self, address: Words, count: int, reach: Reach | None) -> Access:
        number = self._numbers.of(address)
        if number is not None:
            access = Access(number, number + count - 1)
        elif reach:
            runs = merge_spans((run[0], run[-1]) for run in ([reach] if isinstance(reach, range) else reach))
            access = Access(runs[0][0], runs[-1][1], dynamic=True, runs=tuple(runs) if len(runs) > 1 else ())
        else:
            refuse("a computed address needs a reach: the range of addresses that it stays in")
        size = sum(buffer.length for buffer in self.buffers)
        if not 0 <= access.low <= access.high < size:
            refuse(f"addresses {access.low} to {access.high} are not all within the {size} words of memory")
        return access

    def _emit(
        self,
        engine: str,
        name: str,
        result: Words | None,
        *sources: Words,
        lanes: int = 1,
        constant: int = 0,
        access: Access | None = None,
        overhead: str = "",
    ) -> None:
        dest = None if result is None else result.places[0]
        line = author_line()._replace(overhead=overhead)
        places = tuple(source.places[0] for source in sources)
        self._ops.append(Op(engine, name, dest, places, lanes, line, constant, access, self._group))
