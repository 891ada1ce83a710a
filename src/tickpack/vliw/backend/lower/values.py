"""Make the words of each node that a piece needs, a vector at a time."""

from collections.abc import Iterator, Sequence

from tickpack.vliw.backend.lower.demand import Request, moves_words, rows_of, sources
from tickpack.vliw.backend.lower.gathers import Records, fetch, fetch_consecutive, offset_by
from tickpack.vliw.backend.lower.memory import Memory, stretches
from tickpack.vliw.backend.lower.reduce import fold, waits_for_flow
from tickpack.vliw.backend.lower.writer import Words, Writer
from tickpack.vliw.ir.graph import GATHERS, Node
from tickpack.vliw.ir.structure import Structure
from tickpack.vliw.ir.timeline import reach
from tickpack.vliw.ir.words import Access, Word

FEW_VECTORS = 3

Made = dict[tuple[Node, int], dict[int, Word]]
"""By node and advance, the word at each position."""


class Values:
    def __init__(self, structure: Structure, writer: Writer, memory: Memory, kept: Made, short_lanes: int) -> None:
        self.structure, self.writer, self.memory, self.kept = structure, writer, memory, kept
        self.short_lanes = short_lanes
        self.made: Made = {}
        self.origin: Word | None = None
        """In a loop within a tile loop, where constants cannot move with the tiles: how far they have moved."""
        self._starts: dict[tuple[Word, Word], Word] = {}
        self._records: dict[tuple[Node, int], list[tuple[Sequence[int], Records]]] = {}

    def words(self, node: Node, advance: int, positions: Sequence[int]) -> list[Word]:
        if node.op == "const":
            return [self.writer.constant(node.data)] * len(positions)
        if node.length == 1:
            advance, positions = 0, [0] * len(positions)
        made, kept = self.made.get((node, advance), {}), self.kept.get((node, advance), {})
        return [made.get(position) or kept[position] for position in positions]

    def set(self, request: Request, words: Words) -> None:
        self.made.setdefault(request[:2], {}).update(zip(request.positions, words, strict=True))

    def make(self, need: Request) -> None:
        node, advance, positions = need
        self.writer.line = node.line
        if node.op in GATHERS and not moves_words(node):
            self.memory.flush(node.args[0].data[0])
        if moves_words(node):
            for source, filled in sources(need, self.memory.iterations):
                self.set(need._replace(positions=filled), self.words(*source))
        elif node.op == "memory":
            self.set(need, self.memory.read(node.data[0], advance, positions, self.structure.row_starts.get(node, ())))
        elif node.op == "literal":
            self.set(need, [self.writer.constant(node.data[position]) for position in positions])
        elif node.op == "steps":
            self.set(need, [self.writer.constant(node.data[1].at(at), "steps", node.data[0]) for at in positions])
        elif node.op == "totals":
            rows = (self.words(*rows_of(need._replace(positions=[row]))) for row in positions)
            spare_flow = waits_for_flow(node, self.structure, self.writer.machine)
            self.set(need, [fold(self.writer, node.data, words, spare_flow=spare_flow) for words in rows])
        elif node.op == "junk":
            self.set(need, [self.writer.junk])
        elif node.op == "field":
            for chunk, records in self._records[node.args[0], advance]:
                self.set(need._replace(positions=chunk), records.field(node.data))
        elif node.op == "child":
            self._choose_children(need)
        elif node in self.structure.word_by_word:
            self.set(need, [self._chunk(node, advance, [position])[0] for position in positions])
        elif node.op not in ("const", "result") and node not in self.structure.reader:
            lanes = self.short_lanes * (node.length <= FEW_VECTORS * self.writer.lanes)
            for chunk in self.chunks(positions, self.structure.row_lengths.get(node, 0), lanes):
                self.set(need._replace(positions=chunk), self._chunk(node, advance, chunk))

    def chunks(self, positions: Sequence[int], row: int = 0, lanes: int = 0) -> Iterator[Sequence[int]]:
        """Vectors of positions. Long stretches keep their own, so that their operands line up; short ones share."""
        lanes = lanes or self.writer.lanes
        found = stretches(positions, row if row > lanes // 2 else 0)
        pooled = [position for stretch in found if len(stretch) <= lanes // 2 for position in stretch]
        for stretch in (*(stretch for stretch in found if len(stretch) > lanes // 2), pooled):
            yield from (stretch[start : start + lanes] for start in range(0, len(stretch), lanes))

    def _chunk(self, node: Node, advance: int, chunk: Sequence[int]) -> Words:
        if node in self.structure.ramps:
            return self._ramp(node, advance, chunk)
        if node.op in ("gather", "fetch"):
            return self._gather(node, advance, chunk)
        if node.op == "record" or any(self.structure.reader.get(arg) is node for arg in node.args):
            return self._land_records(node, advance, chunk)
        operands = [self.words(arg, advance, chunk) for arg in node.args]
        is_shared = all(self.structure.uses[arg] > 1 for arg in node.args if arg.length > 1)
        return self.writer.compute(node.op, operands, pack=is_shared and node not in self.structure.spread)

    def _ramp(self, node: Node, advance: int, chunk: Sequence[int]) -> Words:
        writer, (start, step) = self.writer, self.structure.ramps[node]
        made = self.made.get((node, advance), {})
        for distance in (4 * writer.lanes, writer.lanes):
            if all(position - distance in made for position in chunk):
                return offset_by(writer, [made[position - distance] for position in chunk], distance * step)
        if not advance:
            return [writer.constant(start + step * position) for position in chunk]
        first = writer.constant(start + step * chunk[0], "ramp", advance * step)
        return writer.compute("+", [[writer.constant(step * (at - chunk[0])) for at in chunk], [first] * len(chunk)])

    def _gather(self, node: Node, advance: int, chunk: Sequence[int]) -> Words:
        access = Access(*reach(node), dynamic=True)
        if node.op == "fetch":
            return fetch(self.writer, self.words(node.args[1], advance, chunk), access)
        (index,) = self.structure.inputs(node)
        base = node.args[0].data[0].address
        addresses = self.addresses(Request(index, advance, chunk), base, is_start=index is not node.args[1])
        return fetch_consecutive(self.writer, addresses, len(chunk), access)

    def addresses(self, index: Request, base: int, *, is_start: bool) -> Words:
        """An address for each position. If the index only starts a row of words, one address serves a full vector."""
        writer, (node, advance, chunk) = self.writer, index
        words = self.words(node, advance, chunk)
        if not is_start:
            return offset_by(writer, words, base)
        is_full = len(chunk) == writer.lanes == chunk[-1] - chunk[0] + 1
        start = words[0]
        if self.origin and advance:
            if (start, self.origin) not in self._starts:
                self._starts[start, self.origin] = writer.make("alu", "+", start, self.origin, overhead="address")
            start, advance = self._starts[start, self.origin], 0
        offsets = [writer.constant(base + at, "row", advance) for at in (chunk[:1] if is_full else chunk)]
        return [writer.make("alu", "+", start, offset, overhead="address") for offset in offsets]

    def _choose_children(self, need: Request) -> None:
        """More records may have landed than are chosen from. Any condition does for those."""
        (record, condition), wanted = need.node.args, set(need.positions)
        for chunk, records in self._records[record, need.advance]:
            if own := [position for position in chunk if position in wanted]:
                conditions = self.words(condition, need.advance, [at if at in wanted else own[0] for at in chunk])
                chosen = dict(zip(chunk, records.choose(conditions, *need.node.data), strict=True))
                self.set(need._replace(positions=own), [chosen[position] for position in own])

    def _land_records(self, node: Node, advance: int, chunk: Sequence[int]) -> Words:
        """Load each lane's record, and at once use its own word in `node`, or copy it if `node` is the record."""
        record = node if node.op == "record" else next(arg for arg in node.args if arg.op == "record")
        *_, offset, kept, runs = record.data
        records = Records(self.writer, len(chunk), kept)
        self._records.setdefault((record, advance), []).append((chunk, records))
        words = []
        for lane, position in enumerate(chunk):
            self.writer.line = record.line
            (address,) = self.words(record.args[1], advance, [position])
            own = records.land(lane, address, Access(*reach(record), dynamic=True, runs=runs)).shifted(offset)
            self.writer.line = node.line
            if node is record:
                words.append(own if offset < kept else self.writer.copy(own, 1))
            else:
                operands = [own if arg is record else self.words(arg, advance, [position])[0] for arg in node.args]
                words.append(self.writer.make("alu", node.op, *operands))
        return words
