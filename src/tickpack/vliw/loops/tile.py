"""The graph of one tile: the stage's own operations, on just the words that the tile needs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tickpack.vliw.ir.graph import GATHERS, Builder, Node, Repeat, Travel
from tickpack.vliw.loops.demand import demand
from tickpack.vliw.loops.materialise import Location, Plan
from tickpack.vliw.loops.stages import Stage
from tickpack.vliw.loops.sweeps import Positions, Source, Sweep, mapped, rebuilt, sources, whole_operands
from tickpack.vliw.opt import views
from tickpack.vliw.opt.algebra import Algebra
from tickpack.vliw.opt.assume import bound


class Surroundings(NamedTuple):
    """Where a tile finds what it does not compute."""

    whole: Callable[[Node], Node]
    """A short value."""
    table: Callable[[Node], Node]
    snapshot: Callable[[Node, Location], Node]
    """The `memory` to read this node's words from."""
    counters: tuple[Node, ...] = ()
    """Of the loops that a sweep's strides belong to, outermost first."""
    halos: dict[Node, tuple[Sweep, Node]] | None = None
    """Words that memory no longer has, and the value that does."""


def moving_offset(builder: Builder, base: Node | None, counters: Sequence[Node], strides: Sequence[int]) -> Node | None:
    """The offset `base`, moved by each loop's counter times its stride."""
    algebra = Algebra(builder)
    for counter, stride in zip(counters, strides, strict=True):
        if stride:
            travel, distance = stride * counter.facts.high, algebra.make("*", counter, builder.const(stride))
            low, high, _ = base.data if base else (0, 0, 0)
            distance = algebra.make("+", base.args[0], distance) if base else distance
            base = builder.node("offset", distance, data=Travel(low + min(travel, 0), high + max(travel, 0), stride))
    return base


class Tile:
    def __init__(self, plan: Plan, stage: Stage | None, around: Surroundings) -> None:
        self.plan, self.stage, self.around, self.builder = plan, stage, around, plan.graph.builder
        self.loops: list[Repeat] = []
        """The interchanged loops, which must run before the tile's results are used."""
        self._made: dict[tuple[Node, tuple[int, ...]], dict[bytes, tuple[Positions, list[Node]]]] = {}

    def make(self, roots: Sequence[tuple[Node, Sweep]], root: Node | None = None) -> list[Node]:
        for node, sweeps in reversed(demand(self.plan, self.stage, roots, root).items()):
            self.builder.line = node.line
            is_computed = node is root or (self.plan.is_computed(node, self.stage) and node not in self.plan.ramps)
            for sweep in sweeps if is_computed else ():
                made = self._made.setdefault((node, sweep.strides), {})
                made[sweep.positions.tobytes()] = sweep.positions, self._compute(node, sweep)
        return [self.words(node, sweep) for node, sweep in roots]

    def words(self, node: Node, sweep: Sweep, result: int = 0) -> Node:
        if not (made := self._made.get((node, sweep.strides))):
            return self._given(node, sweep)
        if same := made.get(sweep.positions.tobytes()):
            return same[1][result]
        ((positions, results),) = made.values()
        order = np.argsort(positions)
        return views.pick(
            self.builder, results[result], order[np.searchsorted(positions, sweep.positions, sorter=order)]
        )

    def _compute(self, node: Node, sweep: Sweep) -> list[Node]:
        builder, length = self.builder, len(sweep.positions)
        if node.op == "state":
            return [self.words(node.args[0], sweep, node.data)]
        if node.op == "literal":
            return [views.pick(builder, node, sweep.positions)]
        origins = list(sources(node, sweep))
        parts = [self.words(origin.operand, origin.sweep) for origin in origins]
        tables = [self.around.table(table) for table in whole_operands(node)]
        builder.line = node.line
        if node.op in ("view", "take", "concat"):
            return [self._in_order(parts, origins)]
        if node.op == "totals":
            return [builder.node("totals" if length > 1 else "reduce", *parts, data=node.data, length=length)]
        if node.op == "loop":
            loop, results = node.data.instantiate(builder, [*parts, *tables], length, partial(self._row, sweep))
            self.loops.append(loop)
            return list(results)
        if node.op in GATHERS:
            parts = [self.promised(node.args[1], *parts)]
        return [rebuilt(builder, node, tables, parts, length)]

    def _row(self, sweep: Sweep, view: Node, window: Node) -> Node:
        """For a loop within the tile, whose own stride stays the innermost."""
        (table, inner), (positions, strides) = window.args, mapped(view.data, sweep)
        offset = moving_offset(self.builder, inner, self.around.counters, strides) or inner
        offset = self.builder.node("offset", *offset.args, data=offset.data._replace(stride=inner.data.stride))
        return views.pick(self.builder, self.builder.window(table, offset), positions)

    def promised(self, node: Node, words: Node) -> Node:
        """Some words of a node, with what is known of its range."""
        return bound(self.builder, words, node.facts.low, node.facts.high)

    def _in_order(self, parts: list[Node], origins: list[Source]) -> Node:
        if len(parts) == 1:
            return parts[0]
        fills = np.concatenate([origin.fills for origin in origins])
        return views.pick(self.builder, self.builder.node("concat", *parts, length=len(fills)), np.argsort(fills))

    def _given(self, node: Node, sweep: Sweep) -> Node:
        builder, around, (positions, strides) = self.builder, self.around, sweep
        if node.length == 1 and node.op != "window":
            return builder.stretch(around.whole(node), len(positions))
        if node in self.plan.ramps:
            return self._ramp(node, sweep)
        if location := self.plan.location(node, self.stage):
            table, start, offset = around.snapshot(node, location), location.start, location.offset
        else:
            table, offset = node.args if node.op == "window" else (node, None)
            table, start = around.whole(table), 0
        offset = moving_offset(builder, offset and around.whole(offset), around.counters, strides)
        words = views.pick(builder, builder.window(table, offset), positions + start)
        halo, kept = (around.halos or {}).get(node, (None, words))
        if halo and halo.strides == strides and (is_kept := np.isin(positions, halo.positions)).any():
            places = np.where(
                is_kept, len(positions) + np.searchsorted(halo.positions, positions), np.arange(len(positions))
            )
            words = views.pick(builder, builder.node("concat", words, kept, length=words.length + kept.length), places)
        return self.promised(node, words)

    def _ramp(self, node: Node, sweep: Sweep) -> Node:
        builder, algebra = self.builder, Algebra(self.builder)
        (first, step, _), low = self.plan.ramps[node], int(sweep.positions.min())
        counting = builder.node("arange", length=int(sweep.positions.max()) - low + 1)
        words = algebra.make("+", algebra.make("*", counting, builder.const(step)), builder.const(first + low * step))
        if offset := moving_offset(builder, None, self.around.counters, sweep.strides):
            words = builder.node("+", words, algebra.make("*", offset.args[0], builder.const(step)))
        return self.promised(node, views.pick(builder, builder.stretch(words, counting.length), sweep.positions - low))
