"""How many elements an iteration of a tile loop takes."""

import math
from collections import Counter
from collections.abc import Sequence

from tickpack.vliw.backend.lower.steps import Step
from tickpack.vliw.ir.cost import critical_path, estimate
from tickpack.vliw.ir.graph import ELEMENTWISE, Node, Write
from tickpack.vliw.ir.structure import Structure
from tickpack.vliw.machine import Machine

_FEWEST_ITERATIONS = 4  # below this, straight code is hardly longer, and is faster
_VECTORS_IN_FLIGHT = 32  # enough to fill the machine when each is one long chain
_LONGEST_BODY = 1000  # cycles, unless the chains are so long that the machine would wait on them
_PATHS_IN_A_BODY = 2
_TILE_TO_OVERHANG = 8
_ABOUT_AS_LONG = 1.25


def tile_size(steps: Sequence[Step], structure: Structure, machine: Machine, cycles: int, *, must_roll: bool) -> int:
    """For a body of about these cycles. 0 if the steps are better left straight."""
    length, lanes, nodes = steps[0].length, machine.lanes, upstream(steps, structure)
    if arrays := _arrays_in_repeats(nodes, structure):
        vectors = max(1, min(machine.scratch // 5 // arrays, length // 2) // lanes)
    else:
        vectors = _vectors_to_fill(steps, nodes, machine, cycles)
        vectors = min(vectors, max(length // lanes // (_FEWEST_ITERATIONS + 1), 1)) if must_roll else vectors

    row = row_length(steps, nodes)
    unit = math.lcm(row, lanes) if math.lcm(row, lanes) <= 2 * vectors * lanes else row
    fewest = math.ceil(vectors * lanes / unit)
    if any(node.op == "view" and len(node.data.shape) > 1 and node.data.strides[0] == 0 for node in nodes):
        fewest = max(fewest, min(max(machine.scratch // 3 // unit, 2), 4))  # rows share words, so take a few
    if any(node.op == "view" and node.data.strides[0] == 1 < node.data.strides[-1] for node in nodes):
        fewest = max(fewest, math.ceil(lanes * row / unit))  # one load serves as many rows of a transpose
    sizes = [units * unit for units in range(fewest, fewest + (0 if arrays else fewest // 4) + 1)]
    size = min(sizes, key=lambda size: length % size > 0)
    return size if length >= size * (2 if arrays else _FEWEST_ITERATIONS) else 0


def upstream(steps: Sequence[Step], structure: Structure) -> set[Node]:
    return structure.upstream([node for step in steps for node in step.inputs])


def row_length(steps: Sequence[Step], nodes: set[Node]) -> int:
    """The fewest elements after which the views that the steps use repeat their pattern."""
    length = steps[0].length
    views = [node.data for node in nodes if node.op == "view"]
    views += [step.action.where for step in steps if isinstance(step.action, Write)]
    grids = [view for view in views if len(view.shape) > 1 and length <= view.length < length * _ABOUT_AS_LONG]
    nearest = min((grid.length for grid in grids), default=0)
    return math.lcm(*(grid.length // grid.shape[0] for grid in grids if grid.length == nearest))


def _arrays_in_repeats(nodes: set[Node], structure: Structure) -> int:
    """The most arrays that a `repeat` within the tile keeps in scratch."""
    loops = [structure.lanewise[node.data] for node in nodes if node.op == "anchor"]
    return max((sum(value.length > 1 for value in (*loop.repeat.initial, *loop.outside)) for loop in loops), default=0)


def _vectors_to_fill(steps: Sequence[Step], nodes: set[Node], machine: Machine, body_cycles: int) -> int:
    length, lanes = steps[0].length, machine.lanes
    reductions = [step.action for step in steps if isinstance(step.action, Node)]
    writes = [step.action for step in steps if not isinstance(step.action, Node)]
    cycles = max(estimate([*nodes, *reductions], writes, machine).cycles * lanes / length, 1e-3)  # for a vector
    in_flight = max(_LONGEST_BODY, _PATHS_IN_A_BODY * critical_path(nodes, machine)) / cycles
    vectors = math.ceil(max(body_cycles / cycles, min(in_flight, _VECTORS_IN_FLIGHT), min(4, 4 * body_cycles / cycles)))
    # Neighbouring tiles both compute the words by which a value is longer than the result.
    uses = Counter(arg for node in nodes for arg in node.args if arg.op in ELEMENTWISE or arg.op == "concat")
    longest = max((n.length for n in uses if uses[n] > 1 and n.length < length * _ABOUT_AS_LONG), default=0)
    return max(vectors, min(_TILE_TO_OVERHANG * (longest - length) // lanes, 4 * vectors))
