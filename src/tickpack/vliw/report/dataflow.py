"""Follows every word through a run, to find dependences, the critical path and what is live.

Dependences are by lane, since a vector operation may be split. Totals cover the whole run; facts about single issues
are kept only for its first cycles, so that memory stays bounded.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.common.jit import cached_njit
from tickpack.vliw.machine import Instruction, Machine
from tickpack.vliw.report.trace import Trace
from tickpack.vliw.sim.table import KINDS, Flags, Integers

MAX_DETAILED_ISSUES = 4_000_000
_MAX_DETAILED_LANES = 32_000_000

Numbers = NDArray[np.int32]

_SCALAR_FORMS = {"vbroadcast": "|", "vload": "load", "vstore": "store", "vselect": "select"}

# What is known of each word: the lane that wrote it (issue * lanes + lane), the cycle from which it could be read,
# that cycle on a machine with endless slots, and the cycle after its last read.
_WRITER, _READABLE, _DEPTH, _NEEDED_UNTIL = range(4)


class Issues(NamedTuple):
    """One entry for each issue that is kept in detail."""

    row: Numbers
    cycle: Numbers
    ready: Numbers
    """The cycle by which all its operands had landed."""
    free: Numbers
    """The first cycle in which it could have issued without overwriting a word that was still needed."""
    awaited: Numbers
    """The issue that made its last operand, or -1."""
    producers_end: Numbers
    """Where its entries in `Dataflow.producers` end; they start where those of the issue before end."""


@dataclass(frozen=True, eq=False)
class Dataflow:
    critical_path: int
    live: Integers
    """By cycle: the scratch words that hold a value which is still to be read."""
    distinct_loaded: int
    distinct_stored: int
    detailed_cycles: int
    issues: Issues
    producers: Numbers
    chain: list[int]
    """The issues on the longest chain of dependences within the detailed cycles."""


class _Rows(NamedTuple):
    first: Integers
    lanes: Integers
    target: Integers
    """The first scratch word written, or -1."""
    sources: Integers
    source_widths: Integers
    loads: Flags
    stores: Flags
    latency: Integers
    least_latency: Integers


class _Findings(NamedTuple):
    words: Integers
    """Scratch, then memory."""
    live_changes: Numbers
    issues: Issues
    producers: Numbers
    parents: Numbers
    """For each lane of each issue, the lane before it on its longest chain."""


def follow(trace: Trace, detailed: bool = True) -> Dataflow:
    machine, rows = trace.machine, _rows(trace)
    limit = min(MAX_DETAILED_ISSUES, _MAX_DETAILED_LANES // machine.lanes)
    detailed_cycles = int(np.searchsorted(trace.first_issue, limit, side="right")) - 1 if detailed else 0
    count = int(trace.first_issue[detailed_cycles]) if detailed else 0
    found = _Findings(
        words=np.zeros((machine.scratch + len(trace.memory) + trace.table.program.workspace, 4), dtype=np.int64),
        live_changes=np.zeros(trace.cycles + 1, dtype=np.int32),
        issues=Issues(*np.zeros((len(Issues._fields), count), dtype=np.int32)),
        producers=np.empty(count * 3 * machine.lanes, dtype=np.int32),
        parents=np.empty(count * machine.lanes, dtype=np.int32),
    )
    found.words[:, _WRITER] = -1
    latencies = np.unique(rows.latency)
    most_landing = len(latencies) * int(np.diff(rows.first).max(initial=0)) * machine.lanes
    in_flight = np.empty((latencies.max(initial=1), most_landing, 4), dtype=np.int64)
    critical_path, lane, distinct_loaded = _follow(
        rows, trace.path, trace.addresses, machine.lanes, machine.scratch, in_flight, found
    )
    chain = []
    while lane >= 0:
        chain.append(lane // machine.lanes)
        lane = int(found.parents[lane])
    return Dataflow(
        critical_path,
        np.cumsum(found.live_changes[:-1], dtype=np.int64),
        distinct_loaded,
        int(np.count_nonzero(found.words[machine.scratch :, _WRITER] >= 0)),
        detailed_cycles,
        found.issues,
        found.producers[: found.issues.producers_end[-1] if count else 0].copy(),
        chain[::-1],
    )


def _rows(trace: Trace) -> _Rows:
    table, machine = trace.table, trace.machine
    writes = table.writes[:, np.newaxis]
    return _Rows(
        first=table.first,
        lanes=table.lanes,
        target=np.where(table.writes, table.operands[:, 0], -1),
        sources=np.where(writes, table.operands[:, 1:], table.operands[:, :-1]),
        source_widths=np.where(writes, table.widths[:, 1:], table.widths[:, :-1]),
        loads=table.loads,
        stores=table.stores,
        latency=table.latency,
        least_latency=table.by_kind([_least_latency(machine, kind) for kind in KINDS]),
    )


def _least_latency(machine: Machine, kind: Instruction) -> int:
    """The latency of the instruction or of its scalar form, whichever is less."""
    own = machine.latency(kind.engine, kind.operation)
    if kind.operation == "multiply_add":
        return own
    engine = "alu" if kind.engine == "valu" else kind.engine
    return min(own, machine.latency(engine, _SCALAR_FORMS.get(kind.operation, kind.operation)))


@cached_njit(nogil=True)
def _follow(
    rows: _Rows, path: Integers, addresses: Integers, lanes: int, scratch: int, in_flight: Integers, found: _Findings
) -> tuple[int, int, int]:
    """Fill `found`. Return the critical path, the last lane of the detailed chain, and the distinct words loaded."""
    words, issues = found.words, found.issues
    landing = np.zeros(len(in_flight), dtype=np.int64)
    loaded = np.zeros(len(words), dtype=np.bool_)
    issue = accesses = edges = longest = 0
    chain_end = -1
    for cycle in range(len(path) + len(in_flight)):
        bundle = path[cycle] if cycle < len(path) else -1
        for row in range(rows.first[bundle], rows.first[bundle + 1]):  # empty while the last results drain
            detailed, first_edge = issue < len(issues.row), edges
            in_memory = -1
            if rows.loads[row] or rows.stores[row]:
                in_memory = scratch + addresses[accesses]
                accesses += 1
            target = in_memory if rows.stores[row] else rows.target[row]
            queue = (cycle + rows.latency[row] - 1) % len(in_flight)
            ready, awaited = 0, -1
            for lane in range(rows.lanes[row]):
                depth, parent = 0, -1
                for operand in range(3):
                    width = rows.source_widths[row, operand]
                    if width:
                        word = rows.sources[row, operand] + (lane if width > 1 else 0)
                        found.live_changes[words[word, _NEEDED_UNTIL]] += 1
                        found.live_changes[cycle + 1] -= 1
                    elif operand == 1 and rows.loads[row]:
                        word = in_memory + lane
                        loaded[word] = True
                    else:
                        break
                    words[word, _NEEDED_UNTIL] = cycle + 1
                    writer = words[word, _WRITER]
                    if words[word, _DEPTH] > depth:
                        depth, parent = words[word, _DEPTH], writer
                    if detailed and writer >= 0:
                        producer = writer // lanes
                        if words[word, _READABLE] > ready:
                            ready, awaited = words[word, _READABLE], producer
                        found.producers[edges] = producer
                        known = first_edge
                        while found.producers[known] != producer:
                            known += 1
                        edges += known == edges
                if detailed:
                    found.parents[issue * lanes + lane] = parent
                if depth >= longest:
                    longest = depth + 1
                    chain_end = issue * lanes + lane if detailed else chain_end
                if target >= 0:
                    entry = landing[queue]
                    in_flight[queue, entry, 0], in_flight[queue, entry, 1] = target + lane, issue * lanes + lane
                    in_flight[queue, entry, 2] = depth + rows.least_latency[row]
                    in_flight[queue, entry, 3] = rows.latency[row]
                    landing[queue] += 1
            if detailed:
                issues.row[issue], issues.cycle[issue], issues.producers_end[issue] = row, cycle, edges
                issues.ready[issue], issues.awaited[issue] = ready, awaited
            issue += 1
        queue = cycle % len(in_flight)
        for entry in range(landing[queue]):
            word, writer = in_flight[queue, entry, 0], in_flight[queue, entry, 1]
            if writer < len(found.parents):
                free = words[word, _NEEDED_UNTIL] - in_flight[queue, entry, 3]
                issues.free[writer // lanes] = max(issues.free[writer // lanes], free)
            words[word, _WRITER], words[word, _DEPTH] = writer, in_flight[queue, entry, 2]
            words[word, _READABLE] = words[word, _NEEDED_UNTIL] = cycle + 1
        landing[queue] = 0
    return longest, chain_end, int(np.count_nonzero(loaded))
