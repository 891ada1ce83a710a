"""Which values are worth parking. A loop recomputes all else from memory, tile by tile."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from tickpack.vliw.ir.graph import ELEMENTWISE, Node, Repeat, Scatter, Strided, flatten, operands, reachable
from tickpack.vliw.ir.structure import Structure, crowds
from tickpack.vliw.ir.timeline import overlaps, reach
from tickpack.vliw.opt.accesses import SHORT_READ, read, span, stores, written
from tickpack.vliw.opt.parking.reads import long_reads
from tickpack.vliw.opt.parking.sharing import is_long, shared_by_loops
from tickpack.vliw.opt.uses import find_users

_SHORTEST_TABLE = 32  # words; fewer can be selected
_WORTH_A_LOAD = 3  # operations
_ONE_FOR_A_ROW = (1, 0)  # strides
_WIDEST_HALO = 48  # words that neighbouring tiles may both compute
_FAN_IN, _WORK_OF_A_FAN = 8, 16  # a tile of a tree's root would hold all its leaves
_OWN_WORK = {"anchor": _WORK_OF_A_FAN, "totals": _WORK_OF_A_FAN, "gather": _WORTH_A_LOAD}


class _Recipe(NamedTuple):
    """What it takes to make a value from memory."""

    work: int = 0  # operations for each word; those that are shared count again
    halo: int = 0
    longest: int = 0  # of the values on the way
    has_seams: bool = False


def worth_parking(structure: Structure, scratch: int, settled: Container[Node], *, in_place: bool) -> Iterator[Node]:
    """Inputs first. Each is judged as if those before it were parked. `in_place` leaves more to the loops."""
    users = find_users(structure.graph, structure.ready)
    shared, trampled = shared_by_loops(structure, scratch), _trampled(structure, scratch)
    doomed = set() if in_place else _overtaken(structure, scratch) | _outlived(structure, scratch)
    recipes: dict[Node, _Recipe] = {}
    for node in structure.rank:
        recipe = _recipe(node, [recipes[arg] for arg in set(structure.inputs(node))])
        views = [user.data for user in users[node] if user and user.op == "view" and user.length > SHORT_READ]
        used = sum(view.length for view in views) + node.length * (len(views) < len(users[node]))
        if views and used > node.length * 1.2 and recipe.work:
            recipe = recipe._replace(halo=recipe.halo + max(_overhang(view, node) for view in views))

        is_stuck = recipe.halo > _WIDEST_HALO or (recipe.has_seams and any(view.strides != (1,) for view in views))
        is_fan = recipe.longest >= _FAN_IN * node.length > scratch and recipe.work >= _WORK_OF_A_FAN
        is_fan = is_fan and any(view.strides != _ONE_FOR_A_ROW for view in views)
        is_worth = (views and is_stuck) or (node in shared and recipe.work >= _WORTH_A_LOAD) or node in trampled
        is_table = node.length >= _SHORTEST_TABLE and _is_busy_table(node, users[node], structure)
        is_wanted = is_table or is_fan or node in doomed or (is_worth and is_long(node, scratch))
        if is_wanted and node not in settled and node.op != "anchor":
            recipe = _Recipe()
            yield node
        recipes[node] = recipe


def _recipe(node: Node, inputs: list[_Recipe]) -> _Recipe:
    if node.length == 1 or not inputs:
        return _Recipe()
    own = _OWN_WORK.get(node.op, int(node.op in ELEMENTWISE))
    work, halos, lengths, seams = zip(*inputs, strict=True)
    longest = max(*lengths, node.length * bool(own), *(arg.length for arg in node.args if node.op == "totals"))
    return _Recipe(min(own + sum(work), _WORK_OF_A_FAN), max(halos), longest, node.op == "concat" or any(seams))


def _overhang(view: Strided, source: Node) -> int:
    """How far from its own position an element of the view may lie. A row's one word is never far from the row."""
    if view.strides == _ONE_FOR_A_ROW:
        return 0
    return source.length - view.length * view.strides[0] if len(view.shape) == 1 else source.length


def _is_busy_table(node: Node, users: list[Node | None], structure: Structure) -> bool:
    """Whether it is gathered from so often that it needs addresses, and has none."""
    gathers = [user for user in users if user and user.op == "gather" and user.args[0] is node]
    if node.op == "memory":
        return any(map(structure.timeline.is_overwritten_when_ready, gathers))
    is_addressable = node.op in ("literal", "arange") or (node.op == "view" and read(node) and not node.data.shape[1:])
    return bool(gathers) and not is_addressable


def _trampled(structure: Structure, scratch: int) -> set[Node]:
    """The values whose write would overwrite words that a later tile still has to read."""
    return {
        value
        for write in structure.timeline.writes
        for value in operands(write)
        if value.length > scratch
        for node, is_far in long_reads(structure, value, written(write), ()).items()
        if (is_far or isinstance(write, Scatter)) and (found := read(node)) and overlaps(reach(write), span(*found))
    }


def _overtaken(structure: Structure, scratch: int) -> set[Node]:
    """The values whose sources an earlier write overwrites. They are safe only in the same loop."""
    timeline = structure.timeline
    return {
        write.value
        for number, write in enumerate(timeline.writes)
        if write.value.length > scratch // 2
        for memory, where in filter(None, map(read, long_reads(structure, write.value, written(write), ())))
        for other in timeline.writes_between(span(memory, where), structure.ready[memory], timeline.time[write.point])
        if other in timeline.writes[:number]
    }


def _outlived(structure: Structure, scratch: int) -> set[Node]:
    """The long snapshots that a `repeat` overwrites, and that are still wanted in it or after it."""
    time, found = structure.timeline.time, set()
    statements = list(flatten(structure.graph.statements))
    for repeat in structure.timeline.repeats.values():
        buffers = {store.buffer for store in stores(repeat.body)}
        later = [node for each in statements if time[each.point] > time[repeat.entry] for node in operands(each)]
        snapshots = (node for node in reachable(later) if node.op == "memory" and node.length > scratch // 4)
        found |= {node for node in snapshots if node.data[0] in buffers and structure.ready[node] < time[repeat.entry]}
    return found


def crowding_states(structure: Structure, scratch: int, begun: Container[int]) -> Iterator[tuple[Repeat, int]]:
    """The parts, longest first, of each state that scratch cannot hold, and whose loop cannot go tile by tile.

    Once parking has `begun` at a loop's entry all long ones go, since no tile loop can walk through the rest.
    """
    for entry, repeat in structure.timeline.repeats.items():
        if entry not in structure.lanewise and (crowds(repeat, scratch) or entry in begun):
            shortest = 2 if crowds(repeat, scratch) else scratch // 8
            parts = sorted(enumerate(repeat.initial), key=lambda part: -part[1].length)
            yield from ((repeat, number) for number, part in parts if part.length >= shortest)
