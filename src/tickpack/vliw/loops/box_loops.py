"""Write the loops of one box: along each axis a loop over whole tiles, and then one tile for the rest."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tickpack.vliw.ir.facts import identity
from tickpack.vliw.ir.graph import Node, Repeat, Scatter, Statement, Write
from tickpack.vliw.loops.in_place import Traversal
from tickpack.vliw.loops.materialise import Location, Plan
from tickpack.vliw.loops.stages import Box, inputs_of
from tickpack.vliw.loops.sweeps import Sweep, mapped
from tickpack.vliw.loops.tile import Surroundings, Tile, moving_offset
from tickpack.vliw.opt import views
from tickpack.vliw.opt.algebra import unstretched
from tickpack.vliw.opt.strides import as_grid

State = dict[Node, Node]
"""What goes from tile to tile: for each reduction its total so far, and for each array with a halo those words."""


class _Stretch(NamedTuple):
    """So many `tiles` along one axis, the first at `start` and each `step` from the one before."""

    start: int
    extent: int
    tiles: int = 1
    step: int = 0


class BoxLoops:
    def __init__(self, box: Box, traversal: Traversal, plan: Plan, around: Surroundings, point: int) -> None:
        self.box, self.traversal, self.plan, self.around = box, traversal, plan, around
        self.builder, self.line = plan.graph.builder, box.stage.actions[0].line
        self.looped = traversal.tiling.looped(box.shape)
        self.point = point
        """The latest in the nest."""

    def write(self, totals: State) -> list[Statement]:
        """Goes on from these `totals` of the stage's reductions, and updates them."""
        reductions = [action for action in self.box.stage.actions if isinstance(action, Node)]
        state = {node: totals.get(node) or self.builder.const(identity(node.data)) for node in reductions}
        first_tile = Tile(self.plan, self.box.stage, self.around._replace(snapshot=self._snapshot))
        state |= {node: first_tile.words(node, Sweep(halo.positions)) for node, halo in self.traversal.halos.items()}
        statements: list[Statement] = []
        state = self._nest({}, (), state, statements)
        totals |= {node: state[node] for node in reductions}
        return statements

    def _nest(
        self, chosen: dict[int, _Stretch], counters: tuple[Node, ...], state: State, out: list[Statement]
    ) -> State:
        if len(chosen) == len(self.looped):
            return self._tile(chosen, counters, state, out)
        axis, builder = self.looped[len(chosen)], self.builder
        for stretch in self._stretches(axis):
            if stretch.tiles == 1:
                state = self._nest({**chosen, axis: stretch}, counters, state, out)
                continue
            entry = self.point = builder.point()
            counter, body = builder.node("counter", data=(entry, stretch.tiles), length=1), list[Statement]()
            following = self._nest(
                {**chosen, axis: stretch}, (*counters, counter), self._stand_ins("carried", entry, state), body
            )
            self.point = builder.point()
            initial, last = tuple(state.values()), tuple(following[node] for node in state)
            out.append(Repeat(entry, self.point, stretch.tiles, initial, tuple(body), last, self.line))
            state = self._stand_ins("result", entry, state)
        return state

    def _stand_ins(self, op: str, entry: int, state: State) -> State:
        self.builder.line = self.line
        return {
            key: self.builder.node(op, data=(entry, k), length=part.length)
            for k, (key, part) in enumerate(state.items())
        }

    def _stretches(self, axis: int) -> Iterator[_Stretch]:
        size, extent, traversal = self.box.shape[axis], self.traversal.tiling.extents[axis], self.traversal
        count = (size - traversal.tail) // extent
        is_rigid = traversal.halos or self.looped[1:] or any(node.op == "loop" for node in self.plan.long)
        if 0 < size - count * extent < extent // 2 and count > 2 and not is_rigid:
            count -= 1  # a short rest would leave the machine idle
        rest = [_Stretch(count * extent, size - count * extent)] if size > count * extent else []
        if traversal.is_descending:
            yield from (*rest, _Stretch((count - 1) * extent, extent, count, -extent))
        else:
            yield from (*[_Stretch(0, extent, count, extent)] * (count > 0), *rest)

    def _elements(self, chosen: dict[int, _Stretch]) -> Sweep:
        """Those of one tile. What one point does comes last if it is a row, and else first."""
        box, grid = self.box, np.zeros(1, np.int64)
        for axis in self.traversal.tiling.order:
            start, extent, *_ = chosen.get(axis, (0, box.shape[axis]))
            grid = np.add.outer(grid, box.elements.strides[axis] * np.arange(start, start + extent)).ravel()
        positions = np.add.outer(box.elements.positions, grid)
        strides = tuple(box.elements.strides[axis] * each.step for axis, each in chosen.items() if each.tiles > 1)
        return Sweep((positions.T if box.has_rows else positions).ravel(), strides)

    def _snapshot(self, node: Node, location: Location) -> Node:
        if not self.looped or node in self.traversal.stale:
            return self.around.snapshot(node, location)
        return self.builder.memory(location.buffer, self.point)

    def _tile(
        self, chosen: dict[int, _Stretch], counters: tuple[Node, ...], state: State, out: list[Statement]
    ) -> State:
        builder, actions, elements = self.builder, self.box.stage.actions, self._elements(chosen)
        halos = {}
        for node, (positions, (advance,)) in self.traversal.halos.items():
            passed = chosen[self.looped[0]].start // self.traversal.tiling.extents[self.looped[0]]
            halos[node] = Sweep(positions + passed * advance, (advance,) * len(counters)), state[node]
        tile = Tile(
            self.plan, self.box.stage, self.around._replace(snapshot=self._snapshot, counters=counters, halos=halos)
        )
        tile.make([(node, elements) for action in actions for node in inputs_of(action)])
        following = {
            node: tile.words(node, Sweep(halo.positions + halo.strides[0], halo.strides)) if counters else kept
            for node, (halo, kept) in halos.items()
        }
        point, stores = builder.point(), list[Statement]()
        for action in actions:
            words = [tile.words(node, elements) for node in inputs_of(action)]
            builder.line = action.line
            if isinstance(action, Write):
                positions, strides = mapped(action.where, elements)
                offset = moving_offset(builder, action.offset and self.around.whole(action.offset), counters, strides)
                # A write for each element of a point, so that the back end takes the same points together in them all.
                writes = 1 if self.box.has_rows or not self.box.shape else self.box.width
                for part in np.split(np.arange(len(positions)), writes):
                    where, value = as_grid(positions[part]), unstretched(views.pick(builder, words[0], part))
                    assert where is not None
                    stores.append(Write(point, action.buffer, where, value, action.line, offset))
            elif isinstance(action, Scatter):
                index = tile.promised(action.index, words[0])
                stores.append(Scatter(point, action.buffer, index, unstretched(words[1]), action.line))
            else:
                both = builder.node("concat", words[0], state[action], length=words[0].length + 1)
                following[action] = builder.node("reduce", both, data=action.data, length=1)
        out += (*tile.loops, *stores)
        self.point = out[-1].point if tile.loops or stores else self.point
        return following
