"""Make the words of each node that a run needs, a vector at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tickpack.vliw.backend.lower.demand import Request, rows_of, sources
from tickpack.vliw.backend.lower.gathers import Records, fetch, offset_by
from tickpack.vliw.backend.lower.memory import Array, Memory, stretches
from tickpack.vliw.backend.lower.reduce import fold, waits_for_flow
from tickpack.vliw.backend.lower.structure import Structure
from tickpack.vliw.backend.lower.writer import Words, Writer
from tickpack.vliw.ir.depend import footprint, reach
from tickpack.vliw.ir.graph import IN_MEMORY, MOVES_WORDS, Buffer, Node
from tickpack.vliw.ir.words import Access, Word

FEW_VECTORS = 3
_LONG_ROW = 64  # vectors


@dataclass
class Kept:
    """For each node, the word at each position; and where the records have landed."""

    words: dict[Node, dict[int, Word]] = field(default_factory=dict)
    records: dict[Node, list[tuple[Sequence[int], Records]]] = field(default_factory=dict)

    def add(self, request: Request, words: Words) -> None:
        self.words.setdefault(request.node, {}).update(zip(request.positions, words, strict=True))


class Values:
    def __init__(self, structure: Structure, writer: Writer, memory: Memory, kept: Kept, short_lanes: int) -> None:
        """`kept` is what earlier runs have left."""
        self.structure, self.writer, self.memory, self.kept = structure, writer, memory, kept
        self.short_lanes = short_lanes
        self.made = Kept()

    def words(self, node: Node, positions: Sequence[int]) -> list[Word]:
        if node.op == "const":
            return [self.writer.constant(node.data)] * len(positions)
        if node.length == 1:
            positions = [0] * len(positions)
        made, kept = self.made.words.get(node, {}), self.kept.words.get(node, {})
        return [made.get(position) or kept[position] for position in positions]

    def array(self, buffer: Buffer, offset: Node | None) -> Array:
        return Array(buffer, offset, self.words(offset, [0])[0] if offset else None)

    def make(self, need: Request) -> None:
        (node, positions), made, writer = need, self.made, self.writer
        writer.line = node.line
        if node.op in MOVES_WORDS:
            for source, filled in sources(need):
                made.add(Request(node, filled), self.words(*source))
        elif node.op in IN_MEMORY:
            array = self.array(footprint(node).buffer, node.args[1] if node.args else None)
            made.add(need, self.memory.read(array, positions, self.structure.row_starts.get(node, ())))
        elif node.op == "literal":
            made.add(need, [writer.constant(node.data[position]) for position in positions])
        elif node.op in ("totals", "reduce"):
            made.add(need, list(self._totals(need)))
        elif node.op == "junk":
            made.add(need, [writer.junk])
        elif node.op == "field":
            for chunk, records in self.kept.records[node.args[0]]:
                made.add(Request(node, chunk), records.field(node.data))
        elif node.op == "child":
            self._choose_children(need)
        elif node in self.structure.word_by_word:
            made.add(need, [self._chunk(node, [position])[0] for position in positions])
        elif node.op != "const":
            lanes = self.short_lanes * (node.length <= FEW_VECTORS * writer.lanes)
            for chunk in self.chunks(positions, self.structure.row_lengths.get(node, 0), lanes):
                made.add(Request(node, chunk), self._chunk(node, chunk))

    def _totals(self, need: Request) -> Iterator[Word]:
        node, writer = need.node, self.writer
        spare_flow = waits_for_flow(node, self.structure, writer.machine)
        vectors = node.args[0].length // node.length // writer.lanes
        for row in need.positions:
            first_group = row * vectors if node.op == "reduce" or vectors >= _LONG_ROW else None
            words = self.words(*rows_of(Request(node, [row])))
            yield fold(writer, node.data, words, spare_flow=spare_flow, first_group=first_group)

    def chunks(self, positions: Sequence[int], row: int = 0, lanes: int = 0) -> Iterator[Sequence[int]]:
        """Vectors of positions. Long stretches keep their own, so that their operands line up; short ones share."""
        lanes = lanes or self.writer.lanes
        found = stretches(positions, row if row > lanes // 2 else 0)
        pooled = [position for stretch in found if len(stretch) <= lanes // 2 for position in stretch]
        for stretch in (*(stretch for stretch in found if len(stretch) > lanes // 2), pooled):
            yield from (stretch[start : start + lanes] for start in range(0, len(stretch), lanes))

    def _chunk(self, node: Node, chunk: Sequence[int]) -> Words:
        if node in self.structure.ramps:
            return self._ramp(node, chunk)
        if node.op in ("gather", "fetch"):
            return self._gather(node, chunk)
        if node.op == "record" or any(self.structure.reader.get(arg) is node for arg in node.args):
            return self._land_records(node, chunk)
        operands = [self.words(arg, chunk) for arg in node.args]
        is_shared = all(self.structure.uses[arg] > 1 for arg in node.args if arg.length > 1)
        return self.writer.compute(node.op, operands, pack=is_shared and node not in self.structure.spread)

    def _ramp(self, node: Node, chunk: Sequence[int]) -> Words:
        writer, (start, step, base) = self.writer, self.structure.ramps[node]
        made = self.made.words.get(node, {})
        for distance in (4 * writer.lanes, writer.lanes):
            if all(position - distance in made for position in chunk):
                return offset_by(writer, [made[position - distance] for position in chunk], distance * step)
        if base is None:
            return [writer.constant(start + step * position) for position in chunk]
        first = offset_by(writer, self.words(base, [0]), start + step * chunk[0])
        return writer.compute("+", [[writer.constant(step * (at - chunk[0])) for at in chunk], [*first] * len(chunk)])

    def _gather(self, node: Node, chunk: Sequence[int]) -> Words:
        base = node.args[0].data[0].address if node.op == "gather" else 0
        return fetch(self.writer, offset_by(self.writer, self.words(node.args[1], chunk), base), self._access(node))

    def _access(self, gather: Node) -> Access:
        """The stores that wait are done first."""
        self.memory.flush(gather.args[0].data[0])
        return Access(*reach(gather), dynamic=True)

    def _choose_children(self, need: Request) -> None:
        """More records may have landed than are chosen from. Any condition does for those."""
        (record, condition), wanted = need.node.args, set(need.positions)
        for chunk, records in self.kept.records[record]:
            if own := [position for position in chunk if position in wanted]:
                conditions = self.words(condition, [at if at in wanted else own[0] for at in chunk])
                chosen = dict(zip(chunk, records.choose(conditions, *need.node.data), strict=True))
                self.made.add(Request(need.node, own), [chosen[position] for position in own])

    def _land_records(self, node: Node, chunk: Sequence[int]) -> Words:
        """Load each lane's record, and at once use its own word in `node`, or copy it if `node` is the record."""
        record = node if node.op == "record" else next(arg for arg in node.args if arg.op == "record")
        *_, offset, kept, runs = record.data
        records = Records(self.writer, len(chunk), kept)
        self.kept.records.setdefault(record, []).append((chunk, records))
        words, access = [], self._access(record)._replace(runs=runs)
        for lane, position in enumerate(chunk):
            self.writer.line = record.line
            (address,) = self.words(record.args[1], [position])
            own = records.land(lane, address, access).shifted(offset)
            self.writer.line = node.line
            if node is record:
                words.append(own if offset < kept else self.writer.copy(own, 1))
            else:
                operands = [own if arg is record else self.words(arg, [position])[0] for arg in node.args]
                words.append(self.writer.make("alu", node.op, *operands))
        return words
