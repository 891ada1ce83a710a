"""Make addresses from one another: always where they move with a loop, and elsewhere when load slots are dear."""

from collections import Counter

from tickpack.vliw.backend.liveness import Region
from tickpack.vliw.ir.cost import Cost, cost_of_run
from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.words import SHARED, Block, Op, Run, Word
from tickpack.vliw.machine import Machine

_MOST_STEPS = 16  # distances that get a scratch word each
_LONG_CHAIN = 8  # of addresses in one group, which the next should not wait for
_FLOW_SHARE = 0.7  # of the arithmetic's time, up to which flow takes additions off the alu


def derive_constants(region: Region, machine: Machine, load_share: float | None) -> None:
    """Keep the load engine below `load_share` of the arithmetic's time; with None, leave fixed addresses alone."""
    streams: dict[tuple[str, int], list[Op]] = {}
    for op in region.run:
        if op.stream:
            streams.setdefault(op.stream, []).append(op)
            op.stream = None
    # Enough chains side by side to keep every load slot fed.
    lag = 2 * machine.slots["load"] * machine.latency("alu", "+")
    links: dict[Op, tuple[Word, int]] = {}
    advances: dict[Op, int] = {}
    for (_, advance), ops in streams.items():
        advances.update(dict.fromkeys(ops, advance))
        in_group = Counter(op.group for op in ops)
        for base, op in zip(ops, ops[lag:], strict=False):
            assert base.dest is not None
            if op.group == base.group or in_group[base.group] < _LONG_CHAIN * lag:
                links[op] = base.dest, (op.constant - base.constant) & MASK
    popular = [step for step, uses in Counter(step for _, step in links.values()).most_common(_MOST_STEPS) if uses > 2]

    cost = cost_of_run(region.run, machine)
    fixed = [op for op in region.run if op in links and not advances[op] and links[op][1] in popular]
    derived = [op for op in links if advances[op]]
    _move(cost, len(derived))
    for op in fixed:
        if load_share is None or cost.load_cycles <= load_share * max(cost.arithmetic_cycles, cost.flow_cycles):
            break
        derived.append(op)
        _move(cost, 1)
    on_flow = {op for op in derived if links[op][1] not in popular}
    if load_share is not None and derived:
        spare = (_FLOW_SHARE * cost.arithmetic_cycles - cost.flow_cycles) * machine.slots["flow"] - len(on_flow)
        share = max(spare, 0) / len(derived) if cost.arithmetic_cycles >= cost.cycles else 0
        on_flow |= {op for number, op in enumerate(derived) if int((number + 1) * share) > int(number * share)}
    heads = {op: advance for op, advance in advances.items() if advance and op not in links}
    _rewrite(region, {op: links[op] for op in derived}, heads, on_flow)


def _move(cost: Cost, count: int) -> None:
    """Account for constants that go from the load engine to the alu."""
    cost.loads -= count
    cost.arithmetic += count
    cost.scalar += count


def _rewrite(region: Region, links: dict[Op, tuple[Word, int]], heads: dict[Op, int], on_flow: set[Op]) -> None:
    """Each head is set before the loop and stepped after its last use. Each link adds a step to an earlier word."""
    run: Run = []
    outside = run if region.before_loop is None else region.before_loop
    steps: dict[int, Word] = {}

    def step_word(step: int, like: Op) -> Word:
        if step not in steps:
            steps[step] = Word(Block(1))
            outside.append(Op("load", "const", steps[step], (), 1, like.line, step & MASK))
        return steps[step]

    for op in region.run:
        if op in links:
            base, step = links[op]
            if op not in on_flow:
                op = Op("alu", "+", op.dest, (base, step_word(step, op)), 1, op.line, group=op.group)
            else:
                op = Op("flow", "add_imm", op.dest, (base,), 1, op.line, step, group=op.group)
        (outside if op in heads else run).append(op)

    last_use = {word: op for op in run for word in op.sources}
    after: dict[Op, list[Op]] = {}
    for head, advance in heads.items():
        assert head.dest is not None
        user, head.group = last_use[head.dest], SHARED
        step_on = Op("alu", "+", head.dest, (head.dest, step_word(advance, head)), 1, head.line, group=user.group)
        after.setdefault(user, []).append(step_on)
    region.run[:] = [each for op in run for each in (op, *after.get(op, ()))]
