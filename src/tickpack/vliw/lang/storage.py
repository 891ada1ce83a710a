"""Where a buffer's elements lie: packed in the machine's memory, and one to a word while the kernel's source runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.ir.graph import Buffer
from tickpack.vliw.lang.legalise.numbers import UINT32, DType, holds


class Storage(NamedTuple):
    packed: Buffer
    unpacked: Buffer
    length: int
    """In elements."""
    declared: DType | None
    """The type in the annotation. A buffer without one holds bare words."""

    @property
    def name(self) -> str:
        return self.packed.name

    @property
    def dtype(self) -> DType:
        return UINT32 if self.declared is None else self.declared

    @property
    def is_narrow(self) -> bool:
        return self.dtype.itemsize < 4

    def elements(self, memories: Rows) -> NDArray[Any]:
        """The buffer within one packed image, or within each row. Writing it writes the image."""
        return _words_of(self.packed, memories).view(self.dtype)[..., : self.length]


def _words_of(buffer: Buffer, memories: Rows) -> Rows:
    return memories[..., buffer.address : buffer.address + buffer.length]


def unpack(storages: Sequence[Storage], memories: Rows) -> Rows:
    if not any(each.is_narrow for each in storages):
        return memories
    memories = np.ascontiguousarray(memories)
    parts = [
        each.elements(memories).view(f"u{each.dtype.itemsize}") if each.is_narrow else _words_of(each.packed, memories)
        for each in storages
    ]
    return np.concatenate(parts, axis=-1, dtype=np.uint32)


def pack(storages: Sequence[Storage], unpacked: Rows, padding: Rows) -> Rows:
    """The bytes that follow a narrow buffer's last element come from the packed images `padding`."""
    if not any(each.is_narrow for each in storages):
        return unpacked
    memories = padding.copy()
    for each in storages:
        target = each.elements(memories) if each.is_narrow else _words_of(each.packed, memories)
        target[...] = _words_of(each.unpacked, unpacked)
    return memories


def as_elements(name: str, values: Any, declared: DType | None) -> NDArray[Any]:
    """A user's numbers as a flat array of a buffer's type. Negative ones become two's complement in bare words."""
    array = np.frombuffer(values, np.uint8) if isinstance(values, bytes | bytearray) else np.asarray(values)
    if declared is not None and declared.kind == "u" and isinstance(values, list) and array.dtype.kind == "f":
        array = _wide_list(values, array)
    dtype, wanted = (UINT32, "32-bit integers") if declared is None else (declared, str(declared))
    if array.size and array.dtype.kind not in ("iubf" if dtype.kind == "f" else "iub"):
        raise TickpackError(f"{name} must hold {wanted}, not {array.dtype}")
    if array.size and dtype.kind != "f" and array.dtype != dtype:
        low, high = int(array.min()), int(array.max())
        if not (holds(dtype, low, high) or (declared is None and low >= -(2**31) and high < 2**32)):
            fit = "32 bits" if declared is None else dtype
            raise TickpackError(f"{name} holds numbers from {low} to {high}, which do not fit in {fit}")
    return array.astype(dtype).ravel()


def _wide_list(values: list[Any], as_floats: NDArray[Any]) -> NDArray[Any]:
    """NumPy makes floats of a list with integers on both sides of 2^63."""
    are_unsigned = all(isinstance(item, int) and item >= 0 for item in np.array(values, object).flat)
    return np.array(values, np.uint64) if are_unsigned else as_floats
