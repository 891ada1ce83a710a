"""Numbers as the bytes that memory holds: little-endian, with no gaps."""

import numpy as np

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import Strided, run
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.legalise import floats, integers
from tickpack.vliw.lang.legalise.numbers import BOOL, FLOAT32, FLOAT64, DType, Limb, Numbers, limits


def limb_count(dtype: DType) -> int:
    return 2 if dtype.itemsize == 8 and dtype != FLOAT64 else 1


def to_bits(x: Numbers) -> tuple[Limb, ...]:
    """A word for each element, with zeros above a narrow one; or two, for 64 bits."""
    if x.is_float:
        return x.limbs
    return (x.lower, x.upper.stretched(x.lower.length)) if x.bits == 64 else (integers.unsigned_bits(x),)


def from_bits(dtype: DType, *limbs: Limb) -> Numbers:
    is_narrow = dtype.itemsize < 4 and dtype != BOOL
    return Numbers(dtype, limbs, *((0, MASK >> 32 - 8 * dtype.itemsize) if is_narrow else limits(dtype)))


def unknown(dtype: DType) -> Numbers:
    """For an empty array, which has a type but no words."""
    return from_bits(dtype, *[Limb(None, 0)] * limb_count(dtype))


def interleaved(lower: Limb, upper: Limb) -> Limb:
    both = current().concatenate([lower.words, upper.words])
    pairs = Strided(0, (lower.length, 2), (1, lower.length))
    return Limb(current().view(both, pairs) if lower.length > 1 else both, 2 * lower.length)


def reinterpret(x: Numbers, dtype: DType) -> Numbers:
    if x.dtype == FLOAT64:
        raise KernelError(floats.NO_FLOAT64)
    if dtype.itemsize == x.dtype.itemsize:
        return from_bits(dtype, *to_bits(x)) if FLOAT32 in (dtype, x.dtype) else integers.cast(x, dtype)
    backend, bits = current(), 8 * dtype.itemsize
    flat = interleaved(*to_bits(x)) if x.bits == 64 else to_bits(x)[0]
    have, want = min(x.bits, 32), min(bits, 32)
    length = flat.length * have // want
    words = flat.words if have == want else backend.regroup(flat.words, have, want)
    if bits < 64:
        return from_bits(dtype, Limb(words, length))
    return from_bits(dtype, *(Limb(backend.view(words, run(half, length // 2, 2)), length // 2) for half in (0, 1)))


def describe(x: Numbers) -> str:
    """The numbers, if the back end knows them."""
    rows = [row for each in to_bits(x) if (row := current().peek(each.words)) is not None]
    if not rows:
        return "known only when the program runs"
    if x.is_float:
        return str(rows[0].view(np.float32))
    return str(np.stack(rows, axis=1).view(x.dtype).ravel() if x.bits >= 32 else rows[0].astype(x.dtype))
