"""Let a loop read memory as it then is, rather than a copy of the kernel's snapshot, where that is the same.

A loop that overwrites its own source can still do so if it runs the right way, or carries the few words that it
overwrites too soon. Any other read is *stale*, and `tables.py` gives it a copy.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.depend import Footprint, distances, may_meet, overlaps
from tickpack.vliw.ir.graph import Node
from tickpack.vliw.loops.accesses import Accesses, Read
from tickpack.vliw.loops.materialise import Plan
from tickpack.vliw.loops.sweeps import Sweep
from tickpack.vliw.loops.tiling import Tiling
from tickpack.vliw.machine import Machine

_HALO_ROOM, _TAIL_ROOM = 0.45, 0.5  # of scratch


@dataclass
class Traversal:
    """How a box's tiles are gone through."""

    tiling: Tiling
    stale: set[Node] = field(default_factory=set)
    is_descending: bool = False
    halos: dict[Node, Sweep] = field(default_factory=dict)
    """The words that each tile reads after the one before has overwritten them, as they lie for the first tile."""
    tail: int = 0
    """How many iterations of the only loop must be left to the straight code after it."""


def overwritten_before(accesses: Accesses, plan: Plan, earlier: list[Footprint]) -> set[Node]:
    """The reads that are stale when the box starts. `earlier` is what other boxes of its moment have written."""
    timeline, stale = plan.timeline, set()
    for node, sweep, location in accesses.reads:
        if location and location.point in timeline.time and node not in stale:
            words, taken = accesses.footprint(location, sweep), timeline.time[location.point]
            overwriters = timeline.overwriters(words, taken, accesses.box.stage.moment.time)
            if overwriters or any(may_meet(words, written) for written in earlier):
                stale.add(node)
    return stale


def traverse(accesses: Accesses, tiling: Tiling, stale: set[Node], machine: Machine, *, in_place: bool) -> Traversal:
    box, written = accesses.box, accesses.written()
    looped, traversal = tiling.looped(box.shape), Traversal(tiling, set(stale))
    clashes = [read for read in accesses.reads if read.node not in stale and _clashes(read, accesses, written)]
    iteration = _iterations(tiling, box.shape) if clashes else np.zeros(0, np.int32)
    lags: list[tuple[Read, list[NDArray[np.int32]]]] = []
    for read in clashes:
        assert read.location is not None
        words = accesses.footprint(read.location, read.sweep)
        found = distances(words, [each for each in written if overlaps(each.span, words.span)], iteration)
        if found is None or not in_place:
            traversal.stale.add(read.node)
        else:
            lags.append((read, found))
    late = [(read, found) for read, found in lags if max(each.max() for each in found) > 0]
    if late and not box.stage.keeps_order and all(each.min() >= 0 for _, found in lags for each in found):
        traversal.is_descending = True
        return traversal
    room = _HALO_ROOM * machine.scratch
    for read, found in late:
        halo = _halo(read, found, accesses, tiling, iteration) if read.node not in traversal.halos else None
        if halo and (room := room - len(halo.positions)) >= 0:
            traversal.halos[read.node] = halo
        else:
            traversal.stale.add(read.node)
    traversal.halos = {node: halo for node, halo in traversal.halos.items() if node not in traversal.stale}
    if len(looped) == 1 and not traversal.halos:
        traversal.tail = _tail(accesses, looped[0], machine)
    return traversal


def _clashes(read: Read, accesses: Accesses, written: list[Footprint]) -> bool:
    """Whether the box may write words that it reads at another point."""
    if read.location is None:
        return False
    words = accesses.footprint(read.location, read.sweep)
    own = {
        shift + each.where.start - words.where.start
        for each in written
        if (each.buffer, each.offset, each.where.strides, each.is_exact)
        == (words.buffer, words.offset, words.where.strides, True)
        for shift in each.shifts
    }
    others = tuple(shift for shift in words.shifts if shift not in own)
    return bool(others) and any(may_meet(words._replace(shifts=others), each) for each in written)


def _iterations(tiling: Tiling, shape: tuple[int, ...]) -> NDArray[np.int32]:
    """For each point, the number of its tile."""
    numbers = np.zeros(shape, np.int32)
    for axis in tiling.looped(shape):
        own = np.arange(shape[axis], dtype=np.int32) // tiling.extents[axis]
        numbers = numbers * (own[-1] + 1) + own.reshape(-1, *[1] * (len(shape) - 1 - axis))
    return numbers


def _halo(
    read: Read, lags: list[NDArray[np.int32]], accesses: Accesses, tiling: Tiling, iteration: NDArray[np.int32]
) -> Sweep | None:
    shape, (positions, strides) = accesses.box.shape, read.sweep
    axis, *inner = tiling.looped(shape)
    assert read.location is not None
    moves_alike = all(own.strides == strides for write, own in accesses.writes if write.buffer == read.location.buffer)
    if inner or not moves_alike or shape[axis] < 2 * tiling.extents[axis] or max(each.max() for each in lags) > 1:
        return None
    second, advance = iteration == 1, strides[axis] * tiling.extents[axis]
    late = [shift + np.argwhere(second & (lag == 1)) @ strides for shift, lag in zip(positions, lags, strict=True)]
    return Sweep(np.unique(np.concatenate(late)) - advance, (advance,))


def _tail(accesses: Accesses, axis: int, machine: Machine) -> int:
    """If only the last few results overwrite a table, straight code does those, and gathers before it stores."""
    box, first = accesses.box, accesses.box.shape[axis]
    for write, sweep in accesses.writes:
        span, stride = accesses.footprint(write, sweep).span, sweep.strides[axis]
        for table in accesses.tables:
            if overlaps(span, table.span):
                reached = box.shape[axis] - 1 - (span[1] - table.span[0]) // stride if stride > 0 else 0
                first = min(first, max(reached, 0))
    tail = box.shape[axis] - first
    return tail if tail * box.points // box.shape[axis] * box.width <= _TAIL_ROOM * machine.scratch else 0
