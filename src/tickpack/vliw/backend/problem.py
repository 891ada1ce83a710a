"""One run as a scheduling problem: arrays for the placer, its lower bound, and the priorities to start from."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.backend.dependences import dependences, is_splittable
from tickpack.vliw.backend.liveness import Region
from tickpack.vliw.backend.placement import ALU, FLOW, JOIN, LOAD, VALU, Ints, Links, Placement, Problem
from tickpack.vliw.ir.words import SHARED, Block, Op
from tickpack.vliw.machine import ENGINES, Machine

Keys = NDArray[np.float64]

_IN_FLIGHT = (96, 64, 48, 32, 24, 16, 12, 8, 4)  # groups that start while the first one runs


class RunProblem:
    def __init__(self, region: Region, machine: Machine, *, split: bool, has_zero: bool, ends_program: bool) -> None:
        self.region, self.machine = region, machine
        graph = dependences(region.run, machine)
        self.ops = graph.ops
        self.latencies = _ints(graph.latencies)
        self.heights = _ints(graph.heights())
        self.blocks = list(dict.fromkeys([*region.live_in, *(block for op in region.run for block in op.blocks())]))
        number = {block: index for index, block in enumerate(self.blocks)}

        holds: list[dict[int, int]] = []
        for op, cycles in zip(graph.ops, graph.latencies, strict=True):
            holds.append({number[word.block]: 0 for word in op.sources} if op else {})
            if op and op.dest:
                holds[-1][number[op.dest.block]] = cycles
        touches, waits = _links(holds), _links(graph.before)
        self.toucher = _owners(touches)
        self.is_written = np.bincount(touches.targets, touches.weights, len(self.blocks)) > 0

        as_add = has_zero and machine.latency("flow", "add_imm") <= machine.latency("load", "const")
        engine = _ints([ENGINES.index(op.engine) if op else JOIN for op in graph.ops])
        pieces = _ints([_pieces(op, as_add) if op and split else 0 for op in graph.ops])
        issues = (engine != JOIN).astype(np.int32)
        drain = issues if ends_program else self.latencies  # pending writes land for free when the program ends
        size = _ints([_footprint(block, machine.lanes) for block in self.blocks])
        uses = np.bincount(touches.targets, minlength=len(size)).astype(np.int32)
        self.live_in = _ints([block in region.live_in for block in self.blocks])
        self.live_out = _ints([block in region.live_out for block in self.blocks])
        zeros = np.zeros_like(engine)
        self.forward = Problem(waits, touches, engine, pieces, zeros, drain, size, uses + self.live_out, self.live_in)
        self.backward = self.forward._replace(
            waits=_reversed(waits),
            touches=touches._replace(weights=np.zeros_like(touches.weights)),
            release=drain - issues,
            drain=issues,
            uses=uses + self.live_in,
            open_at_start=self.live_out,
        )
        self.slots = _ints([machine.slots[name] for name in ENGINES])
        self.resource_bound = self._resource_bound()
        self.bound = max(self.resource_bound, int((_ints(graph.depths()) + drain).max(initial=0)))

    def _resource_bound(self) -> int:
        engine, pieces, slots = self.forward.engine, self.forward.pieces, self.slots
        fixed = np.bincount(engine[(engine != JOIN) & (pieces == 0)], minlength=len(slots))
        lanes, movable_constants = self.machine.lanes, int((pieces[engine == LOAD]).sum())
        arithmetic = fixed[ALU] + fixed[VALU] * lanes + pieces[engine == VALU].sum()
        cycles: float = max(
            *(fixed / slots),
            arithmetic / (slots[ALU] + slots[VALU] * lanes),
            (fixed[LOAD] + fixed[FLOW] + movable_constants) / (slots[LOAD] + slots[FLOW]),
        )
        return math.ceil(cycles)

    def intervals(self, placement: Placement) -> tuple[Ints, Ints]:
        """For each block, the cycle of its first use here, and the cycle in which another may be written over it."""
        touches = self.forward.touches
        starts = np.full(len(self.blocks), placement.length, np.int32)
        ends = np.zeros(len(self.blocks), np.int32)
        np.minimum.at(starts, touches.targets, placement.first[self.toucher])
        np.maximum.at(ends, touches.targets, placement.last[self.toucher] + touches.weights)
        return starts, ends

    def priorities(self) -> Iterator[Keys]:
        """Orders worth trying: the critical path first, then groups staggered less and less."""
        yield -self.heights.astype(np.float64)
        rank, progress = self._progress()
        is_input = [bool(op and op.engine == "load" and not (op.access and op.access.dynamic)) for op in self.ops]
        set_up = np.flatnonzero((rank < 0) | is_input)[::-1].tolist()  # a table may be waiting for an input's place
        groups = int(rank.max()) + 1
        users = self.backward.waits
        for in_flight in _IN_FLIGHT:
            if groups > 1 and in_flight <= 4 * groups:
                keys = rank / in_flight + progress
                for node in set_up:  # set-up goes just before its first user
                    keys[node] = keys[users.targets[users.starts[node] : users.starts[node + 1]]].min(initial=keys[-1])
                yield keys

    def _progress(self) -> tuple[Ints, Keys]:
        """Each node's group, numbered in the order in which groups start, and the share of the group before it."""
        ranks: dict[int, int] = {SHARED: SHARED}
        done: dict[int, float] = {}
        rank, before = [], []
        for op in self.ops:
            group = op.group if op else SHARED
            rank.append(ranks.setdefault(group, len(ranks) - 1))
            before.append(done.get(group, 0.0))
            done[group] = before[-1] + (op.lanes if op else 0)
        return _ints(rank), np.array(before) / max([1, *(work for group, work in done.items() if group != SHARED)])


def _footprint(block: Block, lanes: int) -> int:
    """The allocator starts long blocks at whole vectors, and what they leave over is of little use."""
    return block.size if block.size < lanes else -(-block.size // lanes) * lanes


def _pieces(op: Op, const_as_add: bool) -> int:
    return op.lanes if is_splittable(op) else int(const_as_add and op.name == "const")


def _ints(values: Sequence[int]) -> Ints:
    return np.array(values, np.int32)


def _links(rows: list[dict[int, int]]) -> Links:
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    targets = np.fromiter(chain.from_iterable(rows), np.int32)
    return Links(starts, targets, np.fromiter(chain.from_iterable(row.values() for row in rows), np.int32))


def _owners(links: Links) -> Ints:
    return np.repeat(np.arange(len(links.starts) - 1, dtype=np.int32), np.diff(links.starts))


def _reversed(links: Links) -> Links:
    by_target = np.argsort(links.targets, kind="stable")
    starts = np.searchsorted(links.targets[by_target], np.arange(len(links.starts))).astype(np.int32)
    return Links(starts, _owners(links)[by_target], links.weights[by_target])
