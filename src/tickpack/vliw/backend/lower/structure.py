"""What lowering knows of a nest as a whole: what each node is made from, in which order, and how to lay it in lanes."""

from collections import Counter

from tickpack.vliw.backend.lower.rows import one_for_a_row, row_lengths, row_starts
from tickpack.vliw.ir.graph import BINARY, GATHERS, OF_A_RECORD, Graph, Node, Strided, Write
from tickpack.vliw.ir.ramps import find_ramps
from tickpack.vliw.ir.timeline import Timeline
from tickpack.vliw.machine import Machine


def _is_spread(where: Strided, lanes: int) -> bool:
    return where.strides[-1] != 1 or (len(where.shape) > 1 and 2 * where.shape[-1] <= lanes)


class Structure:
    def __init__(self, graph: Graph, machine: Machine) -> None:
        self.graph, self.timeline = graph, Timeline(graph)
        self.ready = self.timeline.ready
        nodes = list(self.ready)
        self.uses = Counter([*graph.roots(), *(arg for node in nodes for arg in set(node.args))])
        self.reader = self._record_readers(nodes)
        """For a `record`, the operation that takes its word before the next load lands on it."""
        self.ramps = find_ramps(nodes)
        self.row_lengths, self.row_starts = row_lengths(nodes), row_starts(nodes, self.uses)
        self.word_by_word = one_for_a_row(nodes, width=machine.scratch // 32)
        """Values of which a vector would keep a row for each lane waiting in scratch."""
        writes = (each for each in self.timeline.stores if isinstance(each, Write))
        self.spread = {write.value for write in writes if _is_spread(write.where, machine.lanes)}
        """Values whose words are stored apart. Scalar operations can put each in its place."""
        self.rank = self._ranks(nodes)

    def inputs(self, node: Node) -> tuple[Node, ...]:
        """The nodes whose words go into this one."""
        if node in self.ramps:
            return (base,) if (base := self.ramps[node].base) else ()
        if node.op in GATHERS or node.op == "window":
            return node.args[1:]
        if node.op in OF_A_RECORD:
            return self.reader.get(node.args[0], node.args[0]), *node.args[1:]
        if self.reader and node.op in BINARY:
            return tuple(arg.args[1] if arg in self.reader else arg for arg in node.args)
        return node.args

    def upstream(self, roots: list[Node]) -> set[Node]:
        """What is computed to get these nodes, as far back as any reduction."""
        seen, pending = set(roots), list(roots)
        while pending:
            node = pending.pop()
            for arg in () if node.op == "reduce" else self.inputs(node):
                if arg not in seen:
                    seen.add(arg)
                    pending.append(arg)
        return seen

    def _record_readers(self, nodes: list[Node]) -> dict[Node, Node]:
        parts: dict[Node, list[Node]] = {}
        for node in nodes:
            if node.op in OF_A_RECORD:
                parts.setdefault(node.args[0], []).append(node)
        return {
            arg: node
            for node in nodes
            if node.op in BINARY and node.args[0] is not node.args[1]
            for arg in node.args
            if arg in parts
            and self.uses[arg] == 1 + len(parts[arg])
            and node.id < parts[arg][0].id
            and (self.ready[node], node.length) == (self.ready[arg], arg.length)
            and sum(other.op == "record" for other in node.args) == 1
        }

    def _ranks(self, nodes: list[Node]) -> dict[Node, int]:
        """A numbering that rises from input to user."""
        ranks: dict[Node, int] = {}
        pending = nodes[::-1]
        while pending:
            missing = [arg for arg in self.inputs(pending[-1]) if arg not in ranks]
            if missing:
                pending += missing
            else:
                ranks.setdefault(pending.pop(), len(ranks))
        return ranks
