"""Instructions on a block of uint16 codes, eight lanes wide.

A word is eight rows. A comparison of one gives an integer with a byte for each row, and in that a bit for each lane.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from tickpack.trees.compiled.lanes import LANES, LANES_TYPE, WORD, Emitter, instruction

EVERY_ROW = 0x0101010101010101  # times a row's bits, gives a word of such rows

_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_ROW, _WORD = ir.VectorType(_I16, LANES), ir.VectorType(_I16, WORD)


def _item(call: Emitter, array: int, kind: Any, index: Any) -> Any:
    return call.builder.gep(call.builder.bitcast(call.data(array), kind.as_pointer()), [index])


def _word(call: Emitter, index: Any) -> Any:
    return call.builder.load(_item(call, 0, _WORD, index), align=2)


def _in_every_row(call: Emitter, lanes: Any) -> Any:
    row = call.builder.trunc(call.builder.fptosi(lanes, ir.VectorType(_I32, LANES)), _ROW)
    return call.builder.shuffle_vector(row, row, ir.VectorType(_I32, WORD)([i % LANES for i in range(WORD)]))


@instruction(types.none)
def gather_codes(call: Emitter) -> Any:
    """(codes, first, offsets, block, i): `block[i] = codes.flat[first + offsets]` for a tuple, padded with 0."""
    builder, row = call.builder, _ROW(None)
    first = builder.gep(call.data(), [call.integer(1)])
    for lane, offset in enumerate(cgutils.unpack_tuple(builder, call.values[2])):
        row = builder.insert_element(row, builder.load(builder.gep(first, [offset])), _I32(lane))
    builder.store(row, _item(call, 3, _ROW, call.integer(4)), align=2)
    return call.context.get_dummy_value()


@instruction(types.UniTuple(LANES_TYPE, 2))
def code_range(call: Emitter) -> Any:
    """(block, start, stop): each lane's least code but 0 (or else 65534) and greatest (or else 1) of those words."""
    builder, half = call.builder, ir.VectorType(_I16, WORD // 2)
    least, most = (cgutils.alloca_once_value(builder, half([code] * half.count)) for code in (65533, 1))

    def extreme(symbol: str, a: Any, b: Any) -> Any:
        return builder.select(builder.icmp_unsigned(symbol, a, b), a, b)

    def folded(symbol: str, rows: Any) -> Any:
        while (count := rows.type.count // 2) >= LANES:
            parts = (ir.VectorType(_I32, count)(list(range(first, first + count))) for first in (0, count))
            rows = extreme(symbol, *(builder.shuffle_vector(rows, rows, part) for part in parts))
        return builder.uitofp(rows, ir.VectorType(ir.DoubleType(), LANES))

    start, stop = (builder.shl(call.integer(index), _I64(1)) for index in (1, 2))
    with cgutils.for_range(builder, stop, start) as loop:
        codes = builder.load(_item(call, 0, half, loop.index), align=2)
        builder.store(extreme("<", builder.sub(codes, half([1] * half.count)), builder.load(least)), least)  # 0 wraps
        builder.store(extreme(">", codes, builder.load(most)), most)
    low = builder.fadd(folded("<", builder.load(least)), call.repeat(ir.DoubleType()(1)))
    return cgutils.pack_array(builder, [low, folded(">", builder.load(most))])


@instruction(types.int64)
def codes_between(call: Emitter) -> Any:
    """(block, word, low, high): the codes from each lane's low to its high."""
    builder, low = call.builder, call.vector(2)
    count = builder.fadd(builder.fsub(call.vector(3), low), call.repeat(ir.DoubleType()(1)))
    count = _in_every_row(call, call.extreme(">", count, count.type(None)))
    above_low = builder.sub(_word(call, call.integer(1)), _in_every_row(call, low))
    return builder.bitcast(builder.icmp_unsigned("<", above_low, count), _I64)


@instruction(types.int64)
def codes_equal(call: Emitter) -> Any:
    """(block, word, lanes): the codes that equal their lane's."""
    is_equal = call.builder.icmp_unsigned("==", _word(call, call.integer(1)), _in_every_row(call, call.vector(2)))
    return call.builder.bitcast(is_equal, _I64)


@instruction(types.int64)
def load_word(call: Emitter) -> Any:
    """(bytes, i): `bytes[i : i + 8]`."""
    address = call.builder.gep(call.data(), [call.integer(1)])
    return call.builder.load(call.builder.bitcast(address, _I64.as_pointer()), align=1)


@instruction(types.none)
def store_word(call: Emitter) -> Any:
    """(bytes, word, bits): `bytes[8 * word : 8 * word + 8] = bits`."""
    call.builder.store(call.integer(2), _item(call, 0, _I64, call.integer(1)), align=1)
    return call.context.get_dummy_value()
