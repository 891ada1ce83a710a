"""Element-wise operations: NumPy 2's promotion and broadcasting, and what a constant means beside each type."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tickpack.vliw.ir.facts import MASK, SIGN
from tickpack.vliw.ir.graph import BINARY
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.constants import Constant, require_float
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.layout import common_shape
from tickpack.vliw.lang.legalise import operations
from tickpack.vliw.lang.legalise.numbers import (
    BOOL,
    FLOAT64,
    INT64,
    UINT32,
    UINT64,
    DType,
    Numbers,
    Strength,
    holds,
    limits,
    truth,
)
from tickpack.vliw.lang.values import Operand, Value, as_value, lifted

Item = Value | Constant

_COMPARISONS = ("<", "<=", "==")
_SIZE_MATTERS = {*_COMPARISONS, "//", "%", "<<", ">>", "min", "max"}
_ON_ANY_WORDS = {"+", "-", "*", "&", "|", "^", "<<", ">>"}
_LOGICAL = {*_COMPARISONS, "&", "|", "^", "*", "min", "max"}


def are_bare(items: Sequence[Item]) -> bool:
    """Whether these are all words of a kernel that names no types, among which nothing widens."""
    for item in items:
        if not (item.dtype in (UINT32, BOOL) if isinstance(item, Value) else item.can_be_words):
            return False
    return not current().has_typed_buffers


def common_type(items: Sequence[Item]) -> tuple[DType, Strength]:
    is_weak = all(item.strength is Strength.WEAK for item in items)
    if all(item.dtype == BOOL for item in items):
        return BOOL, Strength.FIRM
    if are_bare(items):
        return UINT32, Strength.WEAK if is_weak else Strength.FIRM
    if is_weak:
        dtypes = [item.dtype for item in items]
        return next(dtype for dtype in (FLOAT64, UINT64, INT64, UINT32) if dtype in dtypes), Strength.WEAK
    kinds = [(0.0 if item.dtype.kind == "f" else 0) if item.strength is Strength.WEAK else item.dtype for item in items]
    dtype = np.result_type(*kinds)
    is_asked_for = dtype != INT64 or any(item.dtype == INT64 and item.strength is Strength.FIRM for item in items)
    return require_float(dtype) if dtype.kind == "f" else dtype, Strength.FIRM if is_asked_for else Strength.IMPLIED


def fitted(operand: Operand | Constant, dtype: DType) -> Value:
    """The operand in this type. A Python integer must fit, as in NumPy, but wraps where words always did."""
    item = lifted(operand)
    if isinstance(item, Constant) and item.is_python and dtype.kind in "iu" and not holds(dtype, *item.span):
        (low, high), most = item.span, limits(dtype)[1]
        is_mask = dtype.kind == "u" and dtype.itemsize >= 4 and ~most <= low and high <= most
        if not is_mask and (dtype != UINT32 or current().has_typed_buffers):
            raise _does_not_fit(item, dtype)
    return as_value(item, dtype)


def promoted(*operands: Operand) -> list[Value]:
    """The operands in the type that NumPy would give their sum."""
    items = [lifted(operand) for operand in operands]
    dtype, strength = common_type(items)
    if strength is Strength.WEAK:
        strength = Strength.IMPLIED if dtype == INT64 else Strength.FIRM
    return [fitted(item, dtype).converted(dtype, strength) for item in items]


def ordered(*operands: Operand) -> list[Value]:
    """As `promoted`, where a constant must keep its size and its sign."""
    values = promoted(*operands)
    for item in map(lifted, operands):
        if isinstance(item, Constant) and values[0].dtype.kind in "iu" and not holds(values[0].dtype, *item.span):
            raise _does_not_fit(item, values[0].dtype)
    return values


def _does_not_fit(constant: Constant, dtype: DType) -> KernelError:
    low, high = constant.span
    return KernelError(f"{low if low < limits(dtype)[0] else high} does not fit in {dtype}: convert with .astype first")


def elementwise(
    operation: Callable[..., Numbers], values: Sequence[Value], strength: Strength = Strength.FIRM
) -> Value:
    shape = common_shape(*[value.shape for value in values])
    result = operation(*[value.numbers(shape) for value in values])
    if result.strength is not strength:
        result = result._replace(strength=Strength.FIRM if result.dtype == BOOL else strength)
    return Value.holding(result, shape)


def binary(op: str, a: Operand, b: Operand) -> Value:
    """One of `+ - * / // % & | ^ << >> < <= == min max`."""
    if op in _ON_ANY_WORDS and type(a) is Value and a.dtype is UINT32 and not current().has_typed_buffers:
        # Most operations are these, and in a long loop eager mode's time is all in getting to them.
        if type(b) is Value and b.dtype is UINT32 and (a.shape == b.shape or not b.shape) and a.size:
            strength = a.strength if b.strength is Strength.WEAK else Strength.FIRM
            return Value.of(current().binary(op, a.words(), b.words()), a.shape, strength)
        if type(b) is int and 0 <= b <= MASK and a.size:
            word = current().constant(b)
            return Value.of(current().binary(op, a.words(), word), a.shape, a.strength)
    items = [lifted(a), lifted(b)]
    dtype, strength = common_type(items)
    are_integers = items[0].dtype.kind != "f" and items[1].dtype.kind != "f"
    if op == "/":
        dtype = FLOAT64 if are_integers else dtype
    elif dtype == BOOL and op not in _LOGICAL:  # a comparison counts as 0 or 1, and takes the type of what it meets
        dtype, strength = INT64 if current().has_typed_buffers else UINT32, Strength.WEAK
    elif are_integers and op in _SIZE_MATTERS and (settled := _with_outsize_constant(op, items, dtype)) is not None:
        return settled
    if op in BINARY and are_bare(items):
        return elementwise(partial(_on_words, op, dtype), [_as_words(item) for item in items], strength)
    if are_integers and op in _COMPARISONS:  # these are exact, whatever the types
        values = [as_value(item, dtype if isinstance(item, Constant) and dtype != FLOAT64 else None) for item in items]
    elif are_integers and dtype == FLOAT64 and op != "/":
        raise KernelError(f"no integer type holds both {items[0].dtype} and {items[1].dtype}: convert one with .astype")
    else:
        values = [fitted(_checked_if_weak(item, dtype, op), dtype) for item in items]
    return elementwise(partial(operations.binary, op), values, strength)


def _as_words(item: Item) -> Value:
    return item if isinstance(item, Value) else as_value(item, UINT32)


def _on_words(op: str, dtype: DType, a: Numbers, b: Numbers) -> Numbers:
    word = a.lower.apply(op, b.lower)
    return truth(word) if op in _COMPARISONS or dtype == BOOL else Numbers(UINT32, (word,), 0, MASK)


def _checked_if_weak(item: Item, dtype: DType, op: str) -> Item:
    """A loop's counter is a Python integer, which NumPy refuses beside a type that cannot hold it."""
    is_at_risk = dtype.kind in "iu" and (dtype.itemsize < 4 or op in _SIZE_MATTERS)
    if isinstance(item, Value) and item.strength is Strength.WEAK and item.dtype != dtype and is_at_risk:
        assume(item.converted(dtype) == item, f"a counter does not fit in {dtype}: convert it with .astype")
    return item


def _with_outsize_constant(op: str, items: Sequence[Item], dtype: DType) -> Value | None:
    """The true result of an operation with a constant that the type cannot hold, or an error; None without one."""
    for on_right, constant in enumerate(items):
        if not isinstance(constant, Constant) or dtype.kind not in "iu" or (op == "<<" and not on_right):
            continue
        low, high = constant.span
        if op in ("//", "%") and on_right and low == high == 0 and constant.array.size:
            raise KernelError("division by zero")
        if holds(dtype, low, high):
            continue
        if low < 0 and dtype == UINT32 and current().has_bare_buffers:
            if op == "==" and low >= -SIGN and high <= MASK:
                continue
            raise KernelError(f"words are unsigned, so {low} means nothing here: take them as .view(np.int32) first")
        other, is_above = as_value(items[1 - on_right]), low > 0
        if not constant.shape:
            if op in _COMPARISONS:
                return as_value(op != "==" and is_above == on_right).broadcast_to(other.shape).copy()
            if op == ("min" if is_above else "max") or (op == "%" and on_right and is_above and dtype.kind == "u"):
                return other.converted(dtype).copy()
            if on_right and is_above and (op in ("<<", ">>") or (op == "//" and dtype.kind == "u")):
                return binary("<<" if op == "<<" else ">>", other, 64)
        raise _does_not_fit(constant, dtype)
    return None


def where(condition: Operand, a: Operand, b: Operand) -> Value:
    """`a` where the condition is not 0, else `b`. Both are evaluated."""
    test = lifted(condition)
    test = test if isinstance(test, Value) else as_value(test.array != 0)
    chosen, other = promoted(a, b)
    return elementwise(operations.select, [test, chosen, other], chosen.strength)


def minimum(a: Operand, b: Operand) -> Value:
    return binary("min", a, b)


def maximum(a: Operand, b: Operand) -> Value:
    return binary("max", a, b)


def assume(condition: Operand, complaint: str = "the assumption does not hold") -> None:
    """Promise that no element of `condition` is 0. Eager mode checks it, and the optimiser may rely on it."""
    item = lifted(condition)
    if isinstance(item, Constant) and not item.array.all():
        raise KernelError(complaint)
    if isinstance(item, Value) and item.size:
        current().assume(operations.nonzero(item.numbers()).words, complaint)
