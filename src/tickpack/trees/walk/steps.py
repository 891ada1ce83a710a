"""A step of four (row, tree) pairs, with one vector comparison. The loads stay scalar, as gathers are slower."""

from typing import Any

from llvmlite import ir
from numba.core import types

from tickpack.trees.compiled.lanes import Emitter, instruction

PAIRS_PER_STEP = 4

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_WORDS, _NODE = ir.VectorType(_I64, PAIRS_PER_STEP), ir.VectorType(_I64, 2)
_FLOATS = ir.VectorType(ir.DoubleType(), PAIRS_PER_STEP)


@instruction(types.none)
def step_four(call: Emitter) -> Any:
    """(nodes, cells, states, i): move `states[i : i + 4]` one node down. No cell may be missing."""
    builder = call.builder

    def item(array: int, kind: Any, index: Any) -> Any:
        return builder.gep(builder.bitcast(call.data(array), kind.as_pointer()), [index])

    def shuffle(a: Any, b: Any, *lanes: int) -> Any:
        return builder.shuffle_vector(a, b, ir.VectorType(_I32, len(lanes))(list(lanes)))

    nodes, values = [], ir.VectorType(call.data(1).type.pointee, PAIRS_PER_STEP)(None)
    for lane in range(PAIRS_PER_STEP):
        state = builder.load(item(2, _I64, builder.add(call.integer(3), _I64(lane))))
        node = item(0, _NODE, builder.and_(state, _I64(0xFFFFFFFF)))
        feature = builder.load(builder.gep(builder.bitcast(node, _I32.as_pointer()), [_I64(2)]))
        cell = builder.add(builder.lshr(state, _I64(32)), builder.zext(feature, _I64))
        values = builder.insert_element(values, builder.load(builder.gep(call.data(1), [cell])), _I32(lane))
        nodes.append(builder.load(node, align=8))
    even, odd = (shuffle(nodes[lane], nodes[lane + 2], 0, 1, 2, 3) for lane in (0, 1))
    thresholds = builder.bitcast(shuffle(even, odd, 0, 4, 2, 6), _FLOATS)
    jumps = builder.lshr(shuffle(even, odd, 1, 5, 3, 7), _WORDS([32] * PAIRS_PER_STEP))
    goes_right = builder.fcmp_ordered(
        ">", values if values.type == _FLOATS else builder.fpext(values, _FLOATS), thresholds
    )
    states = builder.bitcast(item(2, _I64, call.integer(3)), _WORDS.as_pointer())
    moved = builder.add(builder.load(states, align=8), builder.add(jumps, builder.zext(goes_right, _WORDS)))
    builder.store(moved, states, align=8)
    return call.context.get_dummy_value()
