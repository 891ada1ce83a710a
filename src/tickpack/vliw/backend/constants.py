"""Constant synthesis: make addresses from one another, always where they move, else when loads are dear.

    const a 2310          const a 2310      const s 8
    const b 2318    ->    +     b a s       +     t s s
    const c 2326          +     c a t

Each address takes a slot of the alu in place of one of the load engine.
"""

from collections import Counter, OrderedDict
from itertools import pairwise
from typing import NamedTuple

from tickpack.vliw.backend.liveness import Region
from tickpack.vliw.ir.cost import Cost, cost_of_run
from tickpack.vliw.ir.facts import MASK, signed
from tickpack.vliw.ir.words import Block, Op, Run, Word
from tickpack.vliw.machine import Machine

_MOST_STEPS = 16  # distances between moving addresses that get a scratch word each
_WORDS_FOR_A_STEP = 24  # of scratch
_MOST_UNITS, _DOUBLINGS = 4, 6  # distances between fixed ones that do, and how many of their doubles
_FEWEST_USES = 3  # of a distance, for it to be worth a word
_RECENT = 16  # fixed constants that may stay in scratch for later ones to start from
_LONG_CHAIN = 8  # of addresses in one group, which the next should not wait for
_FLOW_SHARE = 0.7  # of the arithmetic's time, up to which flow takes additions off the alu


class _Link(NamedTuple):
    """A constant as an earlier one plus a signed step."""

    base: Word
    step: int


def derive_constants(region: Region, machine: Machine, load_share: float | None) -> None:
    """Keep the load engine below `load_share` of the arithmetic's time; with None, leave fixed addresses alone."""
    streams: dict[tuple[object, ...], list[Op]] = {}
    fixed = [op for op in region.run if op.stream and not op.sources]
    for op in region.run:
        if op.stream:
            streams.setdefault((op.stream, *op.sources), []).append(op)
    moving = {key: ops for key, ops in streams.items() if ops[0].sources}
    links, most_steps = _chains(list(moving.values()), machine), machine.scratch // _WORDS_FOR_A_STEP
    heads = [op for ops in moving.values() for op in ops if op not in links]
    uses = Counter(link.step for link in links.values())
    popular = {step for step, count in uses.most_common(min(_MOST_STEPS, most_steps)) if count >= _FEWEST_USES}
    on_flow = {op for op, link in links.items() if link.step not in popular}

    cost = cost_of_run(region.run, machine)
    cost.selects -= len(links) + len(heads)
    _add_to_alu(cost, len(links) + len(heads))
    if load_share is not None:
        steps = _steps([ops for key, ops in streams.items() if key not in moving])
        for op, link in _tree(fixed, steps, machine).items():
            if cost.load_cycles <= load_share * max(cost.arithmetic_cycles, cost.flow_cycles):
                break
            links[op] = link
            cost.loads -= 1
            _add_to_alu(cost, 1)
        if links and cost.arithmetic_cycles >= cost.cycles:
            spare = (_FLOW_SHARE * cost.arithmetic_cycles - cost.flow_cycles) * machine.slots["flow"] - len(on_flow)
            share = max(spare, 0) / len(links)
            on_flow |= {op for number, op in enumerate(links) if int((number + 1) * share) > int(number * share)}
    # Each chain starts from its base. The alu can start them all at once, if the distances wait outside a loop.
    links |= {
        op: _Link(op.sources[0], signed(op.constant)) for op in heads[: most_steps * (region.before_loop is not None)]
    }
    _rewrite(region, links, on_flow)


def _chains(streams: list[list[Op]], machine: Machine) -> dict[Op, _Link]:
    """Each address from one a few places before it: enough chains side by side to keep every load slot fed."""
    lag = 2 * machine.slots["load"] * machine.latency("alu", "+")
    links = {}
    for ops in streams:
        in_group = Counter(op.group for op in ops)
        for base, op in zip(ops, ops[lag:], strict=False):
            assert base.dest is not None
            if op.group == base.group or in_group[base.group] < _LONG_CHAIN * lag:
                links[op] = _Link(base.dest, signed((op.constant - base.constant) & MASK))
    return links


def _steps(streams: list[list[Op]]) -> list[int]:
    """The commonest distances between neighbours in a stream, and their doubles, the shortest first."""
    distances = Counter(abs(later.constant - op.constant) for ops in streams for op, later in pairwise(ops))
    units = [unit for unit, count in distances.most_common(_MOST_UNITS) if unit and count >= _FEWEST_USES]
    return sorted({unit << doublings for unit in units for doublings in range(_DOUBLINGS)})


def _tree(ops: list[Op], steps: list[int], machine: Machine) -> dict[Op, _Link]:
    """Each constant from the recent one that is ready soonest, so that many are ready early and few stay live."""
    recent: OrderedDict[int, tuple[int, Word]] = OrderedDict()  # by value: its depth in the tree, and its word
    moves = [move for step in steps for move in (step, -step)]
    links = {}
    for op in ops:
        assert op.dest is not None
        depth = 0
        if near := [move for move in moves if op.constant - move in recent]:
            move = min(near, key=lambda move: recent[op.constant - move][0])
            recent.move_to_end(op.constant - move)
            depth, base = recent[op.constant - move]
            links[op], depth = _Link(base, move), depth + 1
        recent[op.constant] = depth, op.dest
        if len(recent) > min(_RECENT, machine.scratch // 32):
            recent.popitem(last=False)
    return links


def _add_to_alu(cost: Cost, count: int) -> None:
    cost.arithmetic += count
    cost.scalar += count


def _rewrite(region: Region, links: dict[Op, _Link], on_flow: set[Op]) -> None:
    """Each link adds a step to an earlier word."""
    run: Run = []
    outside = run if region.before_loop is None else region.before_loop
    steps: dict[int, Word] = {}

    def add(op: Op, base: Word, step: int) -> Op:
        size = abs(step)
        if size not in steps:
            steps[size] = Word(Block(1))
            if size and size % 2 == 0 and size // 2 in steps:
                outside.append(Op("alu", "+", steps[size], (steps[size // 2],) * 2, 1, op.line))
            else:
                outside.append(Op("load", "const", steps[size], (), 1, op.line, size & MASK))
        return Op("alu", "+" if step >= 0 else "-", op.dest, (base, steps[size]), 1, op.line, group=op.group)

    for op in region.run:
        if op in on_flow:
            op = Op("flow", "add_imm", op.dest, (links[op].base,), 1, op.line, links[op].step & MASK, group=op.group)
        elif op in links:
            op = add(op, *links[op])
        run.append(op)
    region.run[:] = run
