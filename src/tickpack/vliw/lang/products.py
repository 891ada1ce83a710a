"""Matrix products."""

import functools
import operator

from tickpack.vliw.lang.arithmetic import binary, common_type, promoted
from tickpack.vliw.lang.buffers import Buffer
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.layout import describe
from tickpack.vliw.lang.loops import repeat
from tickpack.vliw.lang.making import zeros
from tickpack.vliw.lang.reductions import as_count, reduce
from tickpack.vliw.lang.values import Operand, Value

_MOST_TERMS = 256
_NARROW_ROW = 8
_MOST_SUMS = 512


def matmul(a: Operand, b: Operand) -> Value:
    """A small product of long rows is a loop, which keeps its sums in scratch and indexes the buffers."""
    if isinstance(a, Buffer) and isinstance(b, Buffer) and a.ndim == b.ndim == 2 and a.shape[1] == len(b) > _MOST_TERMS:
        shape = (len(a), b.shape[1])
        if shape[1] >= _NARROW_ROW and shape[0] * shape[1] <= _MOST_SUMS:
            start = zeros(shape).converted(*common_type([a, b]))
            sums: Value = repeat(len(b), lambda k, total: total + a[:, k, None] * b[k], start)
            return sums
    right, left = (as_count(each) if each.dtype == bool else each for each in promoted(b, a))
    return _multiply(left, right).converted(left.dtype, left.strength)


def dot(a: Operand, b: Operand) -> Value:
    left, right = promoted(a, b)
    if right.ndim > 2:
        raise KernelError("np.dot takes at most two dimensions on its right: use @")
    return matmul(left, right) if left.ndim and right.ndim else binary("*", left, right)


def _multiply(a: Value, b: Value) -> Value:
    """Axes before the last two count matrices, as in NumPy."""
    if not (a.ndim and b.ndim and a.shape[-1] == b.shape[-min(b.ndim, 2)]):
        raise KernelError(f"@ cannot multiply {describe(a.shape)} by {describe(b.shape)}")
    if b.ndim == 1:
        return _total(a * b, -1)
    if a.ndim == 1:
        return _multiply(a[None], b)[..., 0, :].copy()
    if not 0 < a.shape[-1] <= _MOST_TERMS:
        return _total(a[..., None] * b[..., None, :, :], -2)
    return functools.reduce(operator.add, (a[..., k, None] * b[..., None, k, :] for k in range(a.shape[-1])))


def _total(products: Value, axis: int) -> Value:
    return reduce("+", products, axis, products.dtype if products.itemsize < 4 else None)
