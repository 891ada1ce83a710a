"""Cutting steps of one length into tiles, and checking that doing them tile by tile changes nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tickpack.vliw.backend.errors import NotRollableError
from tickpack.vliw.backend.lower.demand import Request, demand
from tickpack.vliw.backend.lower.steps import Portion, Step, hull
from tickpack.vliw.backend.lower.tile_sizes import row_length, upstream
from tickpack.vliw.ir.graph import GATHERS, Node, Role, Scatter, Write
from tickpack.vliw.ir.structure import Structure
from tickpack.vliw.ir.timeline import overlaps, reach
from tickpack.vliw.machine import Machine

_HALO, _LARGEST_HALO = 0.25, 0.8  # of scratch
_LONG_FOR_STRAIGHT = 8  # times the scratch


@dataclass
class Tiling:
    body: list[Portion]
    rest: list[Portion]
    halo: list[Request] = field(default_factory=list)
    """Words that one iteration overwrites and the next still reads. They are carried in scratch."""

    @property
    def iterations(self) -> int:
        return self.body[0].iterations

    def last_halo(self) -> list[Request]:
        """The words that the halo holds once the loop has ended."""
        return [
            Request(node, 0, [position + advance * self.iterations for position in positions])
            for node, advance, positions in self.halo
        ]


def tile(steps: Sequence[Step], structure: Structure, size: int, machine: Machine) -> Tiling:
    """Ascending if that is safe, else descending, else with most of scratch for the halo."""
    try:
        return _tile(steps, structure, size, int(machine.scratch * _HALO), ascending=True)
    except NotRollableError:
        if any(isinstance(step.action, Scatter) for step in steps):
            raise
    try:
        return _tile(steps, structure, size, 0, ascending=False)
    except NotRollableError:
        if steps[0].length < _LONG_FOR_STRAIGHT * machine.scratch:
            raise
    # A tile no longer than its halo is done with each word that it loads as soon as it has used it.
    longest, row = int(machine.scratch * _LARGEST_HALO), row_length(steps, upstream(steps, structure))
    return _tile(steps, structure, max(longest // row, 1) * row, longest, ascending=True)


def _tile(steps: Sequence[Step], structure: Structure, size: int, longest_halo: int, *, ascending: bool) -> Tiling:
    length = steps[0].length
    iterations, left = divmod(length, size)
    nodes = upstream(steps, structure)
    looping = structure.gathers_in_loops(nodes)
    has_state = any(node.op == "anchor" for node in nodes)
    if 0 < left < size // 2 and iterations > 2 and not has_state:  # a short rest would leave the machine idle
        iterations, left = iterations - 1, left + size
    gathers = [*looping, *(node for node in nodes if node.op in GATHERS)]
    tables = {reach(node) for node in gathers if node.args[0].data[0].role is Role.TABLE}
    while tables and ascending and iterations > 2 and _overwrites(steps, size, iterations, tables):
        iterations, left = iterations - 1, left + size
    first = range(size) if ascending else range(length - size, length)
    rest = range(length - left, length) if ascending else range(left)
    tiling = Tiling(
        [Portion(step, first, size if ascending else -size, iterations) for step in steps],
        [Portion(step, rest) for step in steps],
    )

    def own(request: Request) -> Sequence[int]:
        node = request.node
        if node.op == "reduce" and structure.ready[node] >= steps[0].time:
            raise NotRollableError("it needs a reduction of the same loop")
        is_state = node.op == "carried" or (node.op == "result" and node.data[0] not in structure.lanewise)
        if request.advance and (is_state or node.op == "literal"):
            raise NotRollableError("it walks through a value that is not in memory")
        return () if node.op == "reduce" else request.positions

    needs = demand([r for portion in tiling.body for r in portion.requests()], structure, iterations, own)
    reads = [need for need in needs if need.node.op in ("memory", *GATHERS)]
    reads += [Request(node, size, first) for node in looping]
    writes = [portion for portion in tiling.body if not isinstance(portion.step.action, Node)]
    for index, write in enumerate(writes):
        for need in reads:
            _check_read(need, write, structure, tiling)
        for later in writes[index + 1 :]:
            _check_writes(write, later)
    if sum(len(request.positions) for request in tiling.halo) > longest_halo:
        raise NotRollableError("it overwrites words long before it reads them")
    return tiling


def _overwrites(steps: Sequence[Step], size: int, iterations: int, tables: set[tuple[int, int]]) -> bool:
    """Whether the loop would reach results that hold a table. Those must be left to the rest."""
    spans = (Portion(step, range(size), size, iterations).written() for step in steps)
    return any(overlaps(span, table) for span in spans if span for table in tables)


def _check_read(need: Request, write: Portion, structure: Structure, tiling: Tiling) -> None:
    """Raise unless each tile would read what the whole statement does. Words that that takes join the halo."""
    node, action = need.node, write.step.action
    assert not isinstance(action, Node)
    if node.op in GATHERS:
        memory, span = node.args[0], reach(node)
    else:
        ends = need.positions[0], need.positions[-1]
        memory, span = node, hull(node.data[0].address, need.advance, ends, write.iterations)
    is_before_loop = structure.ready[node] < tiling.body[0].step.time
    wants_old_words = structure.ready[memory] < write.step.time
    is_read_once = is_before_loop and not need.advance
    is_spared = wants_old_words and not overlaps(span, write.written() or span)  # only the rest overwrites it
    is_ahead = wants_old_words and node.op == "memory" and _runs_ahead(need, write)
    if not overlaps(span, reach(action)) or is_read_once or is_spared or is_ahead:
        return
    if node.op in GATHERS or isinstance(action, Scatter) or need.advance != write.targets()[0]:
        raise NotRollableError(f"it overwrites {action.buffer.name} while it still needs to read it")
    lags = _lags(write, (node.data[0].address + position for position in need.positions))
    if not wants_old_words:
        if lags and len(action.where.shape) > 1:
            raise NotRollableError("whole rows would have to wait in scratch")
        if min(lags.values(), default=0) < 0:
            raise NotRollableError(f"it reads words of {action.buffer.name} that a later tile writes")
    elif max(lags.values(), default=0) > int(is_before_loop):
        raise NotRollableError(f"it overwrites {action.buffer.name} before it has read it")
    elif halo := [address - node.data[0].address for address, lag in lags.items() if lag == 1]:
        tiling.halo.append(Request(node, need.advance, halo))


def _runs_ahead(need: Request, write: Portion) -> bool:
    """Whether a read goes faster than the write, and is clear of it from the second iteration on."""
    if not isinstance(write.step.action, Write):
        return False
    advance, positions = write.targets()
    return 0 < advance < need.advance and max(positions) + advance < need.positions[0] + need.advance


def _check_writes(earlier: Portion, later: Portion) -> None:
    first, second = earlier.step.action, later.step.action
    assert not isinstance(first, Node) and not isinstance(second, Node)
    if not overlaps(reach(first), reach(second)):
        return
    if isinstance(first, Write) and isinstance(second, Write):
        advance, positions = later.targets()
        addresses = (second.buffer.address + position for position in positions)
        if advance == earlier.targets()[0] and min(_lags(earlier, addresses).values(), default=0) >= 0:
            return
    raise NotRollableError(f"two of its writes to {first.buffer.name} would change places")


def _lags(write: Portion, addresses: Iterable[int]) -> dict[int, int]:
    """For each address that moves with the write and meets it: by how many iterations the write gets there first."""
    assert isinstance(write.step.action, Write)
    advance, positions = write.targets()
    written: dict[int, list[tuple[int, int]]] = {}
    for element, position in zip(write.elements, positions, strict=True):
        address = write.step.action.buffer.address + position
        written.setdefault(address % advance, []).append((address, element))
    lags = {}
    for address in addresses:
        for other, element in written.get(address % advance, ()):
            lag = (other - address) // advance
            # A write that gets there later may be in the rest, after the last iteration.
            if lag < write.iterations if lag >= 0 else 0 <= element - lag * write.advance < write.step.length:
                if address in lags:
                    raise NotRollableError("its tiles interleave")
                lags[address] = lag
    return lags
