"""The one SIMD routine under every matrix product and attention: a small tile of sums held in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from tickpack.llm.engine.model.cpu.scalars import intrinsic

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
HAS_PAIRED_BFLOAT16 = "+avx512bf16" in _FEATURES

# ROWS x VECTORS sums, one row of the right operand and one broadcast fill the register file.
LANES, VECTORS = (16, 4) if "+avx512f" in _FEATURES else (8, 2)
ROWS = 6
PANEL = LANES * VECTORS
CACHE_LINE = 64

_INT32, _INT64, _POINTER = ir.IntType(32), ir.IntType(64), ir.PointerType()
_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT32, LANES)


@intrinsic
def multiply_add(typing: Any, out: Any, left: Any, right: Any, vectors: Any, keep: Any, upcoming: Any) -> Any:
    """Set `out` to `left @ right`, plus its old value if `keep`, while prefetching from the address `upcoming`.

    `out` is float32, with at most ROWS rows and `vectors * LANES` columns; `vectors` is a constant. Rows of `right`
    are read at that full width, so the memory must exist. Every operand's rows are contiguous. `right` is float32,
    or bfloat16 held in uint16, beside a float32 `left`; or both hold pairs of bfloat16 in uint32.
    """
    if not isinstance(vectors, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        matrices = [
            _Matrix(context, builder, kind, value)
            for kind, value in zip(signature.args[:3], arguments[:3], strict=True)
        ]
        done = builder.append_basic_block()
        by_height = builder.switch(matrices[0].rows, done)
        for height in range(1, ROWS + 1):
            builder.position_at_end(builder.append_basic_block())
            by_height.add_case(_INT64(height), builder.block)
            _emit_tile(builder, matrices, height, vectors.literal_value, *arguments[4:])
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(out, left, right, vectors, types.boolean, types.uintp), emit


class _Matrix:
    """A two-dimensional Numba array, as the emitted code sees it."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder = builder
        self.dtype = kind.dtype
        self.element = context.get_data_type(kind.dtype)
        self.start = builder.bitcast(array.data, _POINTER)
        self.rows, self.columns = cgutils.unpack_tuple(builder, array.shape)
        self.row_bytes = builder.extract_value(array.strides, 0)

    def address(self, row: Any, column: Any) -> Any:
        start = self.builder.gep(self.start, [self.builder.mul(row, self.row_bytes)], source_etype=ir.IntType(8))
        return self.builder.gep(start, [column], source_etype=self.element)

    def scalar(self, row: Any, column: Any) -> Any:
        return self.builder.load(self.address(row, column), typ=self.element)

    def vector(self, row: Any, column: Any) -> Any:
        loaded = self.builder.load(self.address(row, column), typ=ir.VectorType(self.element, LANES), align=1)
        if self.dtype != types.uint16:
            return loaded
        return self.builder.bitcast(self.builder.shl(self.builder.zext(loaded, _WORDS), _WORDS([16] * LANES)), _FLOATS)


def _emit_tile(builder: Any, matrices: list[_Matrix], height: int, vectors: int, keep: Any, upcoming: Any) -> None:
    out, left, right = matrices
    width = _broadcast(builder, builder.trunc(out.columns, _INT32))
    inside = [builder.icmp_signed("<", _WORDS(list(range(v * LANES, (v + 1) * LANES))), width) for v in range(vectors)]
    places = {(r, v): out.address(_INT64(r), _INT64(v * LANES)) for r in range(height) for v in range(vectors)}
    sums = {cell: cgutils.alloca_once_value(builder, _FLOATS(None)) for cell in places}
    with builder.if_then(keep):
        for (r, v), place in places.items():
            old = _call(builder, f"masked.load.v{LANES}f32.p0", _FLOATS, place, _INT32(4), inside[v], _FLOATS(None))
            builder.store(old, sums[r, v])

    with cgutils.for_range(builder, left.columns) as loop:
        line = builder.inttoptr(builder.add(upcoming, builder.mul(loop.index, _INT64(CACHE_LINE))), _POINTER)
        _call(builder, "prefetch.p0", ir.VoidType(), line, _INT32(0), _INT32(2), _INT32(1))  # to read, into L2, data
        weights = [right.vector(loop.index, _INT64(v * LANES)) for v in range(vectors)]
        for r in range(height):
            factor = _broadcast(builder, left.scalar(_INT64(r), loop.index))
            for v in range(vectors):
                builder.store(_add_product(builder, builder.load(sums[r, v]), factor, weights[v]), sums[r, v])

    for (r, v), place in places.items():
        total = builder.load(sums[r, v])
        _call(builder, f"masked.store.v{LANES}f32.p0", ir.VoidType(), total, place, _INT32(4), inside[v])


def _add_product(builder: Any, total: Any, left: Any, right: Any) -> Any:
    if left.type == _FLOATS:
        return _call(builder, f"fmuladd.v{LANES}f32", _FLOATS, left, right, total)
    pairs = [builder.bitcast(words, ir.VectorType(_BFloat(), 2 * LANES)) for words in (left, right)]
    return _call(builder, "x86.avx512bf16.dpbf16ps.512", _FLOATS, total, *pairs)


class _BFloat(ir.Type):  # type: ignore[misc]
    """LLVM's type, which llvmlite does not name."""

    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)


def _broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, _WORDS(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), arguments)
