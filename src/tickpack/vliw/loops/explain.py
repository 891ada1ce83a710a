"""Remarks on a finished nest: what went through memory, and which loops the machine must wait for."""

import math
from collections import Counter

from tickpack.vliw.ir.bodies import LoopBody, bodies
from tickpack.vliw.ir.cost import Cost, critical_path
from tickpack.vliw.ir.depend import footprint, may_meet, snapshot
from tickpack.vliw.ir.graph import GATHERS, Graph, Line, Role, Scatter, Store
from tickpack.vliw.ir.remarks import remark
from tickpack.vliw.machine import Machine

_SERIAL = 3  # times the cycles of the busiest engine
_FEWEST_ITERATIONS = 8


def explain(nest: Graph, machine: Machine) -> None:
    stored: Counter[Line] = Counter()
    every = bodies(nest)
    outer = {loop for body in every for loop in body.loops[:-1]}
    for body in every:
        if body.loops and body.loops[-1] not in outer and body.executions >= _FEWEST_ITERATIONS:
            _explain_loop(body, machine)
        for store in (each for each in body.stores if each.buffer.role is Role.TEMPORARY):
            stored[store.line] += body.executions * _words(store)
    for line, words in stored.items():
        if words > machine.scratch and line.overhead == "copy":
            remark(
                line,
                "temporary",
                f"about {words:,} words are copied, since they are overwritten before their last use",
                "write the results to another buffer",
            )
        elif words > machine.scratch:
            remark(line, "temporary", f"about {words:,} words go to memory, and a later loop loads them again")


def _words(store: Store) -> int:
    return store.index.length if isinstance(store, Scatter) else store.where.length


def _explain_loop(body: LoopBody, machine: Machine) -> None:
    (*_, loop), inside, stores = body
    gathers = [node for node in inside if node.op in GATHERS and snapshot(node)]
    for store in (each for each in stores if isinstance(each, Scatter) and each.buffer.role is not Role.TEMPORARY):
        if any(may_meet(footprint(store), footprint(gather)) for gather in gathers):
            remark(
                store.line,
                "serial",
                f"a read of {store.buffer.name} may alias this write, so each iteration waits for the one before",
                "to accumulate, use np.add.at or np.bincount; else write to another buffer",
            )
            return
    work = Cost(machine)
    for node in inside:
        work.add(node, node.length)
    chain = critical_path(inside, machine)
    if loop.initial and chain > _SERIAL * math.ceil(work.cycles + 1):
        remark(
            loop.line,
            "serial",
            "this loop's iterations wait for a chain of operations, and leave most slots empty",
            "work on several independent problems at once, as an array",
        )
