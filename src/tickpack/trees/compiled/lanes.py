"""Eight float64 lanes as a Numba value, on generic LLVM vectors that compile for any processor.

`+ - * /` work lane by lane, and repeat a scalar operand. A comparison gives an integer with one bit a lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
WORD = 64  # bits
Lanes = Any

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_MASK = ir.VectorType(ir.IntType(1), LANES)
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_BITS_OF_ONE = 0x3FF << 52


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="lanes")


LANES_TYPE = _LanesType()
register_model(_LanesType)(lambda manager, type_: models.PrimitiveModel(manager, type_, _VECTOR))


class Emitter:
    """The arguments of one call, as LLVM values."""

    def __init__(self, context: Any, builder: Any, types: Any, values: Any) -> None:
        self.context, self.builder, self.types, self.values = context, builder, types, values

    def vector(self, index: int) -> Any:
        if self.types[index] == LANES_TYPE:
            return self.values[index]
        return self.repeat(self.context.cast(self.builder, self.values[index], self.types[index], types.float64))

    def integer(self, index: int) -> Any:
        return self.context.cast(self.builder, self.values[index], self.types[index], types.int64)

    def mask(self, bits: Any) -> Any:
        return self.builder.bitcast(self.builder.trunc(bits, ir.IntType(LANES)), _MASK)

    def repeat(self, scalar: Any, count: int = LANES) -> Any:
        first = self.builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, _I32(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_I32, count)(None))

    def data(self, index: int = 0) -> Any:
        """The address of an argument that is an array."""
        return self.context.make_array(self.types[index])(self.context, self.builder, self.values[index]).data

    def row(self) -> Any:
        """The address of `arguments[0][arguments[1]]`, in a C-ordered matrix."""
        matrix = self.context.make_array(self.types[0])(self.context, self.builder, self.values[0])
        width = self.builder.extract_value(matrix.shape, 1)
        return self.builder.gep(matrix.data, [self.builder.mul(self.integer(1), width)])

    def slot(self) -> Any:
        """Like `row`, for a matrix that is known to be eight wide."""
        return self.builder.gep(self.builder.bitcast(self.data(), _VECTOR.as_pointer()), [self.integer(1)])

    def extreme(self, symbol: str, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(symbol, a, b), a, b)

    def widen(self, vector: Any) -> Any:
        return vector if vector.type == _VECTOR else self.builder.fpext(vector, _VECTOR)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)


def instruction(result: Any) -> Callable[[Callable[[Emitter], Any]], Any]:
    """Make an emitter of LLVM code callable from compiled functions. Its docstring gives the arguments."""

    def define(emit: Callable[[Emitter], Any]) -> Any:
        def generate(context: Any, builder: Any, typed: Any, packed: Any) -> Any:
            return emit(Emitter(context, builder, typed.args[0], cgutils.unpack_tuple(builder, packed[0])))

        return intrinsic(
            lambda context, *arguments: (signature(result, types.StarArgTuple.from_types(arguments)), generate)
        )

    return define


def _define_operator(function: Any, result: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    def generate(context: Any, builder: Any, typed: Any, arguments: Any) -> Any:
        call = Emitter(context, builder, typed.args, arguments)
        return emit(builder, call.vector(0), call.vector(1))

    type_callable(function)(lambda context: lambda left, right: result if LANES_TYPE in (left, right) else None)
    for operands in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        lower_builtin(function, *operands)(generate)


def _comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(symbol, left, right), ir.IntType(LANES)), _I64)

    return emit


_define_operator(operator.add, LANES_TYPE, ir.IRBuilder.fadd)
_define_operator(operator.sub, LANES_TYPE, ir.IRBuilder.fsub)
_define_operator(operator.mul, LANES_TYPE, ir.IRBuilder.fmul)
_define_operator(operator.truediv, LANES_TYPE, ir.IRBuilder.fdiv)
_define_operator(operator.lt, types.int64, _comparison("<"))
_define_operator(operator.le, types.int64, _comparison("<="))
_define_operator(operator.gt, types.int64, _comparison(">"))
_define_operator(operator.ge, types.int64, _comparison(">="))


@instruction(LANES_TYPE)
def repeat(call: Emitter) -> Any:
    """(scalar): that value in every lane."""
    return call.vector(0)


@instruction(LANES_TYPE)
def lane_numbers(call: Emitter) -> Any:
    """(): 0 to 7."""
    return _VECTOR([float(lane) for lane in range(LANES)])


@instruction(LANES_TYPE)
def where(call: Emitter) -> Any:
    """(bits, a, b): `a` in the lanes whose bit is set, and `b` in the others."""
    return call.builder.select(call.mask(call.integer(0)), call.vector(1), call.vector(2))


@instruction(LANES_TYPE)
def lower(call: Emitter) -> Any:
    """(a, b): the minimum, or `b` where `a` is NaN."""
    return call.extreme("<", call.vector(0), call.vector(1))


@instruction(LANES_TYPE)
def higher(call: Emitter) -> Any:
    """(a, b): the maximum, or `b` where `a` is NaN."""
    return call.extreme(">", call.vector(0), call.vector(1))


@instruction(types.float64)
def lane_of(call: Emitter) -> Any:
    """(lanes, index): one lane's value."""
    return call.builder.extract_element(call.vector(0), call.integer(1))


@instruction(types.float64)
def largest(call: Emitter) -> Any:
    """(lanes): the largest lane. None may be NaN."""
    vector = call.vector(0)
    for distance in 4, 2, 1:
        other = call.builder.shuffle_vector(
            vector, vector, ir.VectorType(_I32, LANES)([i ^ distance for i in range(LANES)])
        )
        vector = call.extreme(">", other, vector)
    return call.builder.extract_element(vector, _I32(0))


@instruction(types.int64)
def count_bits(call: Emitter) -> Any:
    """(bits): how many are set."""
    return call.builder.ctpop(call.integer(0))


@instruction(types.int64)
def first_bit(call: Emitter) -> Any:
    """(bits): the index of the lowest that is set."""
    return call.builder.cttz(call.integer(0), cgutils.false_bit)


@instruction(LANES_TYPE)
def load(call: Emitter) -> Any:
    """(block, i): `block[i]`, of a float64 matrix eight wide."""
    return call.builder.load(call.slot(), align=8)


@instruction(types.none)
def store(call: Emitter) -> Any:
    """(block, i, lanes): `block[i] = lanes`."""
    call.builder.store(call.vector(2), call.slot(), align=8)
    return call.context.get_dummy_value()


@instruction(LANES_TYPE)
def load_run(call: Emitter) -> Any:
    """(matrix, row, first, bits): `matrix[row, first : first + 8]`, with 0 and no access where a bit is clear."""
    element = call.context.get_value_type(call.types[0].dtype)
    vector = ir.VectorType(element, LANES)
    address = call.builder.bitcast(call.builder.gep(call.row(), [call.integer(2)]), vector.as_pointer())
    name = f"llvm.masked.load.v{LANES}f{call.types[0].dtype.bitwidth}.p0"
    return call.widen(call.call(name, vector, address, _I32(1), call.mask(call.integer(3)), vector(None)))


@instruction(LANES_TYPE)
def gather(call: Emitter) -> Any:
    """(matrix, row, columns): `matrix[row, columns]` for a tuple of uint32 columns, padded with 0."""
    row = call.row()
    vector = ir.VectorType(call.context.get_value_type(call.types[0].dtype), LANES)(None)
    for lane, column in enumerate(cgutils.unpack_tuple(call.builder, call.values[2])):
        vector = call.builder.insert_element(
            vector, call.builder.load(call.builder.gep(row, [call.builder.zext(column, _I64)])), _I32(lane)
        )
    return call.widen(vector)


@instruction(LANES_TYPE)
def count_by_lane(call: Emitter) -> Any:
    """(word): for each lane, how many of the word's eight bytes have its bit set."""
    builder, word = call.builder, call.integer(0)
    bits = builder.and_(call.repeat(word), _WORDS([0x0101010101010101 << lane for lane in range(LANES)]))
    return builder.sitofp(call.call(f"llvm.ctpop.v{LANES}i64", _WORDS, bits), _VECTOR)


def _span(context: Any, array: Any, start: Any, stop: Any) -> Any:
    """`array[start:stop]` of a contiguous vector, without the arithmetic that allows for indices out of range."""

    def generate(context: Any, builder: Any, typed: Any, arguments: Any) -> Any:
        call = Emitter(context, builder, typed.args, arguments)
        view, length = (
            context.make_array(array)(context, builder, arguments[0]),
            builder.sub(call.integer(2), call.integer(1)),
        )
        view.data = builder.gep(view.data, [call.integer(1)])
        view.nitems, view.shape = length, cgutils.pack_array(builder, [length])
        return view._getvalue()

    return array(array, start, stop), generate


span: Any = intrinsic(_span)


@instruction(types.none)
def store_shuffled(call: Emitter) -> Any:
    """(target, i, j, source, k, order): write the four uint64 from `source[k]` on at `target[i]` and `target[j]`.

    Each four bits of `order` choose one of their eight halves.
    """
    builder, halves = call.builder, ir.VectorType(_I32, LANES)

    def address(array: int, index: Any) -> Any:
        return builder.bitcast(builder.gep(call.data(array), [index]), halves.as_pointer())

    items = builder.load(address(3, call.integer(4)), align=8)
    order, shuffled = call.repeat(builder.trunc(call.integer(5), _I32)), halves(None)
    order = builder.and_(builder.lshr(order, halves(list(range(0, 32, 4)))), halves([7] * LANES))
    for half in map(_I32, range(LANES)):  # LLVM knows this for one instruction
        shuffled = builder.insert_element(
            shuffled, builder.extract_element(items, builder.extract_element(order, half)), half
        )
    for index in 1, 2:
        builder.store(shuffled, address(0, call.integer(index)), align=8)
    return call.context.get_dummy_value()


@instruction(types.none)
def prefetch(call: Emitter) -> Any:
    """(array, i): start to bring the i-th item of a C-ordered array into the cache. It need not exist."""
    address = call.builder.bitcast(call.builder.gep(call.data(), [call.integer(1)]), ir.IntType(8).as_pointer())
    call.call("llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))
    return call.context.get_dummy_value()


@instruction(LANES_TYPE)
def uniform(call: Emitter) -> Any:
    """(state): random numbers in [0, 1), from the next eight steps of SplitMix64 on `state[0]`."""
    builder, address = call.builder, call.data()
    state = builder.load(address)
    builder.store(builder.add(state, _I64(LANES * _GOLDEN_RATIO % 2**64)), address)
    words = builder.add(call.repeat(state), _WORDS([lane * _GOLDEN_RATIO % 2**64 for lane in range(LANES)]))
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        words = builder.mul(builder.xor(words, builder.lshr(words, _WORDS([shift] * LANES))), _WORDS([factor] * LANES))
    one_to_two = builder.or_(builder.lshr(words, _WORDS([12] * LANES)), _WORDS([_BITS_OF_ONE] * LANES))
    return builder.fsub(builder.bitcast(one_to_two, _VECTOR), _VECTOR([1.0] * LANES))


@instruction(types.UniTuple(LANES_TYPE, 2))
def split_exponent(call: Emitter) -> Any:
    """(lanes): (m, e) such that each positive lane is m * 2**e, with m from the root of 1/2 to the root of 2."""
    builder, words = call.builder, call.builder.bitcast(call.vector(0), _WORDS)
    exponent = builder.ashr(builder.sub(words, _WORDS([0x3FE6A09E667F3BCD] * LANES)), _WORDS([52] * LANES))
    mantissa = builder.bitcast(builder.sub(words, builder.shl(exponent, _WORDS([52] * LANES))), _VECTOR)
    return cgutils.pack_array(builder, [mantissa, builder.sitofp(exponent, _VECTOR)])
