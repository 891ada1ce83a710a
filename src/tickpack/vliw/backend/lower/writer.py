"""Writes word-level operations, and brings words together into vectors as cheaply as it can."""

from collections.abc import Sequence

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import BINARY, Line
from tickpack.vliw.ir.words import Access, Block, Body, Op, Run, Word, runs
from tickpack.vliw.machine import Machine

Words = Sequence[Word]


class Writer:
    """A value is a list of words, wherever they lie. Blocks are joined end to end when a vector spans them."""

    def __init__(self, machine: Machine, *, vectorise: bool, chain: int) -> None:
        """A block is live as a whole, so at most `chain` vectors are joined."""
        lanes, scratch = machine.lanes, machine.scratch
        self.machine = machine
        self.lanes = lanes if vectorise else 1
        self.vectorise = vectorise
        self.longest_chain = min(chain * lanes, max(2 * lanes, scratch // 16))
        self.line = Line()
        self.homes: dict[Block, Word] = {}
        self.junk = Word(Block(1))
        """Stands for any word. A vector leaves its place unwritten."""
        self.start_run()

    def start_run(self) -> Run:
        """Nothing is remembered from one run to the next, so that little stays live across a loop."""
        self.run: Run = []
        self.makers: dict[Block, int] = {}
        """The blocks that can still be joined to others, and where in the run each is written."""
        self._constants: dict[tuple[int, Word | None], Word] = {}
        self._values: dict[Word, int] = {}
        self._packed: dict[Word, Word] = {}
        """Where each scattered word was last copied into a vector. Overlapping slices find it there."""
        self._vectors: dict[tuple[Word, ...], Word] = {}
        self._seams: dict[tuple[Block, Block], Word] = {}
        self.factors: dict[tuple[Word, ...], Sequence[Words]] = {}
        """Of each vector that is a product."""
        return self.run

    def emit(self, engine: str, name: str, dest: Word | None, *sources: Word, lanes: int = 1, overhead: str = "") -> Op:
        line = self.line._replace(overhead=overhead) if overhead else self.line
        self.run.append(Op(engine, name, dest, sources, lanes, line))
        return self.run[-1]

    def make(
        self, engine: str, name: str, *sources: Word, lanes: int = 0, overhead: str = "", access: Access | None = None
    ) -> Word:
        """An operation whose result is a new block: one word, or a vector if it has `lanes`."""
        dest = Word(Block(self.machine.lanes if lanes else 1))
        self.makers[dest.block] = len(self.run)
        self.emit(engine, name, dest, *sources, lanes=lanes or 1, overhead=overhead).access = access
        return dest

    def constant(self, value: int, stream: str | None = None, base: Word | None = None) -> Word:
        """`value`, plus the word `base` if there is one. Addresses name their `stream`."""
        key = value & MASK, base
        if key not in self._constants:
            if base is None:
                word = self.own_constant(value, "address" if stream else "constant")
                self._values[word] = value
            else:
                word = self.make("flow", "add_imm", base, overhead="address")
                self.run[-1].constant = value & MASK
            self._constants[key], self.run[-1].stream = word, stream
            del self.makers[word.block]
        return self._constants[key]

    def own_constant(self, value: int, overhead: str = "constant") -> Word:
        word = self.make("load", "const", overhead=overhead)
        self.run[-1].constant = value & MASK
        return word

    def compute(self, op: str, operands: Sequence[Words], *, pack: bool = False, overhead: str = "") -> list[Word]:
        """An elementwise operation on up to a vector of words.

        If an operand is scattered, the scalar form does the gathering for free, unless `pack` says that it is worth
        a vector of its own. A short division is scalar too, since a junk lane could be zero.
        """
        count = len(operands[0])
        is_scalar = (count == 1 and self.machine.lanes > 1) or not self.vectorise
        if op in BINARY and not is_scalar:
            is_scalar = op in ("//", "%") and count < self.machine.lanes
            is_scalar = is_scalar or not (pack or all(self.free_vector(words, dry=True) for words in operands))
        if is_scalar:
            return [self._scalar(op, words, overhead) for words in zip(*operands, strict=True)]
        engine, name = {"select": ("flow", "vselect"), "madd": ("valu", "multiply_add")}.get(op, ("valu", op))
        words = spread(self.make(engine, name, *map(self.vector, operands), lanes=count, overhead=overhead), count)
        if op == "*":
            self.factors[tuple(words)] = operands
        return words

    def _scalar(self, op: str, words: Words, overhead: str) -> Word:
        if op == "madd":
            return self._scalar("+", [self._scalar("*", words[:2], overhead), words[2]], overhead)
        return self.make("flow" if op == "select" else "alu", op, *words, overhead=overhead)

    def vector(self, words: Words) -> Word:
        """The first of these words laid side by side, copied there if need be."""
        if (start := self.free_vector(words)) is not None:
            return start
        own: list[Word] = []
        for word in words:
            if word in self._values:
                own.append(self.own_constant(self._values[word]))
                self.run[-1].stream = "literal"
            elif word == self.junk:
                own.append(Word(Block(1)))
            elif word.block in self.makers and self.place(word) == word and word.block.size == 1 and word not in own:
                own.append(word)
            else:
                own.append(self.make("alu", "|", word, word, overhead="copy"))
        self._join([word.block for word in own])
        self._packed.update(zip(words, own, strict=True))
        return self._vectors.setdefault(tuple(words), own[0])

    def free_vector(self, words: Words, *, dry: bool = False) -> Word | None:
        """The same without copying word by word, or None. If `dry`, a broadcast is promised but not made."""
        first, key = words[0], tuple(words)
        if key in self._vectors:
            return self._vectors[key]
        if words[-1] == first and len(words) > 1 and words.count(first) == len(words):
            return first if dry else self._broadcast(first)
        pieces = self.pieces(words)
        if len(pieces) == 1:
            return first
        if self._can_join(pieces):
            self._join([start.block for start, _ in pieces])
            return first
        if len(pieces) == 2:
            return self._across_seam(words)
        copies = [self._packed.get(word, word) for word in words]
        return self.free_vector(copies, dry=dry) if len(self.pieces(copies)) <= 2 else None

    def pieces(self, words: Words) -> list[tuple[Word, int]]:
        """The stretches of these words that already lie side by side: where each starts, and its length."""
        pieces: list[tuple[Word, int]] = []
        for word in words:
            block, offset = self.place(word) if word.block in self.homes else word
            if pieces and pieces[-1][0].block is block and pieces[-1][0].offset + pieces[-1][1] == offset:
                pieces[-1] = pieces[-1][0], pieces[-1][1] + 1
            else:
                pieces.append((Word(block, offset), 1))
        return pieces

    def _broadcast(self, word: Word) -> Word:
        key = (word,) * self.lanes
        if key not in self._vectors:
            overhead = "constant" if word in self._values else "broadcast"
            self._vectors[key] = self.make("valu", "vbroadcast", word, lanes=self.lanes, overhead=overhead)
        return self._vectors[key]

    def _can_join(self, pieces: list[tuple[Word, int]]) -> bool:
        blocks = {start.block for start, _ in pieces}
        return (
            len(blocks) == len(pieces)
            and all(block in self.makers for block in blocks)
            and sum(block.size for block in blocks) <= self.longest_chain
            and all(start.offset == 0 for start, _ in pieces[1:])
            and all(start.offset + length == start.block.size for start, length in pieces[:-1])
        )

    def _join(self, blocks: list[Block]) -> None:
        whole = Block(0)
        self.makers[whole] = -1
        for block in blocks:
            self.homes[block] = Word(whole, whole.size)
            whole.size += block.size

    def _across_seam(self, words: Words) -> Word | None:
        """A window over two vectors that cannot be joined: copies of them can, and serve every such window."""
        left, right, lanes = words[0].block, words[-1].block, self.machine.lanes
        inside = lanes - words[0].offset
        if {left.size, right.size} != {lanes} or inside >= len(words):
            return None
        if list(words) != spread(words[0], inside) + spread(Word(right), len(words) - inside):
            return None
        if (left, right) not in self._seams:
            copy = self.copy(Word(left), lanes)
            if not self._can_join([(copy, lanes), (self.place(Word(right)), 1)]):
                self._join([copy.block, self.copy(Word(right), lanes).block])
            else:
                self._join([copy.block, self.place(Word(right)).block])
            self._seams[left, right] = copy
        return self._seams[left, right].shifted(words[0].offset)

    def copy(self, start: Word, count: int, overhead: str = "copy") -> Word:
        if count == 1:
            return self.make("alu", "|", start, start, overhead=overhead)
        return self.make("valu", "|", start, start, lanes=count, overhead=overhead)

    def place(self, word: Word) -> Word:
        """Where a word lies now that blocks have been joined."""
        block, offset = word
        while block in self.homes:
            block, inner = self.homes[block]
            offset += inner
        return Word(block, offset)

    def finish(self, body: Body) -> None:
        for run, loops in runs(body):
            for op in run:
                op.dest = op.dest and self.place(op.dest)
                op.sources = tuple(map(self.place, op.sources))
            for loop in loops:
                loop.jump.sources = tuple(map(self.place, loop.jump.sources))


def spread(start: Word, count: int) -> list[Word]:
    block, first = start
    return [Word(block, offset) for offset in range(first, first + count)]
