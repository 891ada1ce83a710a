"""Broadcast through the store engine when arithmetic binds: store the word to each lane's address, and load the vector.

    vbroadcast v w    ->    store a+0 w    ...    store a+7 w    vload v a

The vector of memory is one that the run later overwrites with a result, so it needs no room of its own. Broadcasts
take turns at it, so only those go this way that are not wanted before their turn.
"""

from dataclasses import replace

from tickpack.vliw.backend.dependences import dependences
from tickpack.vliw.backend.liveness import Region
from tickpack.vliw.ir.cost import cost_of_run
from tickpack.vliw.ir.depend import overlaps
from tickpack.vliw.ir.words import SHARED, Access, Block, Op, Run, Word
from tickpack.vliw.machine import Machine

_FEWEST = 3  # broadcasts, to pay for an address for each lane
_LEAD = 25  # cycles by which each must be early: while a run starts up, arithmetic is idle and broadcasts are free
_CANDIDATES = 4  # results whose place is looked at
_SCRATCH_SHARE = 0.8  # the addresses take scratch, which a crowded run cannot spare


def broadcast_through_memory(region: Region, machine: Machine, load_share: float) -> None:
    """The load engine stays below `load_share` of the arithmetic's time."""
    run = region.run
    if region.loops or (count := _room(run, machine, load_share)) < _FEWEST:
        return
    results = [op for op in run if op.name == "vstore" and op.lanes == machine.lanes][::-1][:_CANDIDATES]
    for result in results:
        if (first := _before_all(run, result)) is not None:
            chosen = _wanted_late(run[: run.index(result)], machine)[-count:]
            if len(chosen) >= _FEWEST and region.peak() < _SCRATCH_SHARE * machine.scratch:
                run[:] = _rewritten([*first, *(op for op in run if op not in first)], set(chosen), result)
            return


def _room(run: Run, machine: Machine, load_share: float) -> int:
    """For how many broadcasts the load and store engines have time. Constants can go elsewhere."""
    cost = cost_of_run([op for op in run if op.name != "const"], machine)
    cycles, slots = load_share * cost.arithmetic_cycles, machine.slots
    if cost.flow_cycles > cost.arithmetic_cycles:
        return 0
    return int(min(cycles * slots["load"] - cost.loads, (cycles * slots["store"] - cost.stores) / machine.lanes))


def _before_all(run: Run, result: Op) -> Run | None:
    """What must go first for the result's place to be free until it is stored: the loads of what was there.

    None if that is not enough. Code that was laid out by hand has no streams, and so is left as it is.
    """
    addresses = {op.dest: op for op in run if op.stream and not op.sources}
    if result.access is None or result.access.dynamic or result.sources[0] not in addresses:
        return None
    place, first = result.access, [addresses[result.sources[0]]]
    for op in run[: run.index(result)]:
        if op.access and any(overlaps(span, (place.low, place.high)) for span in op.access.spans):
            is_inside = not op.access.dynamic and place.low <= op.access.low and op.access.high <= place.high
            if op.dest is None or not is_inside or op.sources[0] not in addresses:
                return None
            first += [addresses[op.sources[0]], op]
    return list(dict.fromkeys(first))


def _wanted_late(run: Run, machine: Machine) -> list[Op]:
    """The broadcasts that can wait for the loads of the set-up before them, and then for one another."""
    graph = dependences(run, machine)
    wanted: dict[int, int] = {}
    for depth, before in zip(graph.depths(), graph.before, strict=True):
        for node in before:
            wanted[node] = min(wanted.get(node, depth), depth)
    turn = -(-machine.lanes // machine.slots["store"]) + machine.latency("store", "store") - 1
    chosen, loaded, free = [], 0.0, 0.0
    for node, op in enumerate(graph.ops):
        if op and op.access and op.dest and not op.access.dynamic:
            loaded += 1 / machine.slots["load"]
        elif op and op.name == "vbroadcast" and op.lanes == machine.lanes and op.group == SHARED:
            ready = max(free, loaded) + turn
            if ready + _LEAD <= wanted.get(node, 0):
                chosen.append(op)
                free = ready
    return chosen


def _rewritten(run: Run, chosen: set[Op], result: Op) -> Run:
    assert result.access is not None
    start, line = result.access.low, result.line._replace(overhead="address")
    others = [
        Op("load", "const", Word(Block(1)), (), 1, line, start + lane, stream="lanes")
        for lane in range(1, result.lanes)
    ]
    addresses = [result.sources[0], *(op.dest for op in others if op.dest)]
    rewritten: Run = []
    for op in run:
        if op not in chosen:
            rewritten.append(op)
            continue
        rewritten += others
        others = []
        for at, address in enumerate(addresses, start):
            rewritten.append(Op("store", "store", None, (address, *op.sources), 1, op.line, access=Access(at, at)))
        rewritten.append(replace(op, engine="load", name="vload", sources=result.sources[:1], access=result.access))
    return rewritten
