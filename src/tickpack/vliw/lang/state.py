"""What a loop carries: the user's values and buffers, flattened to a back end's words, and rebuilt from them.

A loop sees only `State.parts`, and may put other words of the same lengths in their place. Two states with equal
`forms` have parts of equal lengths, and mean the same by them.
"""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tickpack.vliw.ir import graph
from tickpack.vliw.lang import arithmetic
from tickpack.vliw.lang.backend import State, current
from tickpack.vliw.lang.buffers import BY_ROLE, Buffer, Memory
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.layout import Shape
from tickpack.vliw.lang.legalise import bits, integers
from tickpack.vliw.lang.legalise.numbers import BOOL, FLOAT64, INT64, UINT32, DType, Limb, Numbers, Strength, limits
from tickpack.vliw.lang.updates import Update
from tickpack.vliw.lang.values import Value, as_value


@dataclass(slots=True)
class ValueForm:
    """Each limb is a part with a word for each element."""

    shape: Shape
    dtype: DType
    strength: Strength
    update: Update = field(compare=False)
    number: float | None = None
    """A Python float that starts the state stays one, since Python works on it with more bits than the machine."""

    def rebuild(self, parts: Iterator[Any]) -> Any:
        if self.dtype is UINT32:
            value = Value.of(next(parts), self.shape)
        else:
            limbs = [Limb(next(parts), math.prod(self.shape)) for _ in range(bits.limb_count(self.dtype))]
            if self.number is not None:
                return self.number
            numbers = Numbers(self.dtype, tuple(limbs), *limits(self.dtype), self.dtype == FLOAT64, self.strength)
            value = Value.holding(numbers, self.shape)
        value.update = self.update
        return value


class BufferForm(NamedTuple):
    """A buffer that can be written is carried as itself, in no words, so that writes to it reach memory."""

    memory: Memory
    shape: Shape

    def rebuild(self, parts: Iterator[Any]) -> Value:
        return BY_ROLE[self.memory.buffer.role](self.memory, self.shape)


def counter(words: Any, most: int = (1 << 32) - 1) -> Value:
    """An iteration's number. Like a Python integer, it takes the type of what it meets."""
    dtype = INT64 if current().has_typed_buffers else UINT32
    return Value.holding(Numbers(dtype, (Limb(words, 1),), 0, most, strength=Strength.WEAK), ())


def flatten(items: Sequence[Any], *, is_first: bool = False) -> State[Any]:
    parts: list[Any] = []
    forms: list[ValueForm | BufferForm] = []
    for item in items:
        if isinstance(item, Buffer) and item.role is not graph.Role.IN:
            forms.append(BufferForm(item.memory, item.shape))
            continue
        value = as_value(item)
        if not value.size:
            raise KernelError("a loop's state cannot hold an empty value")
        numbers, update = _carried(value)
        if value.dtype is UINT32:
            parts.append(numbers.lower.words)
            forms.append(ValueForm(value.shape, UINT32, Strength.FIRM, update))
            continue
        numbers = numbers if numbers.is_float else integers.exact(numbers)
        parts += [each.words for each in (bits.to_bits(numbers) if numbers.bits == 64 else numbers.limbs)]
        number = item if is_first and type(item) is float and item == item else None
        forms.append(ValueForm(value.shape, value.dtype, value.strength, update, number))
    return State(tuple(parts), tuple(forms))


def _carried(value: Value) -> tuple[Numbers, Update]:
    """To carry a value is not to read it: a change to it in the loop is lost if nothing else does."""
    update = value.update
    if update and update.is_carried:
        was_unread, numbers = update.is_unread, value.numbers()
        if was_unread:
            update.changed(update.line)
        return numbers, update
    numbers = value.numbers()
    value.successor = Update(current().unread_updates, value.is_slice, is_carried=True)
    return numbers, value.successor


def rebuild(state: State[Any]) -> list[Value]:
    parts = iter(state.parts)
    return [form.rebuild(parts) for form in state.forms]


def check_types(before: State[Any], after: State[Any]) -> None:
    """Only a type that nobody chose may change: that of a Python number or a comparison, or to NumPy's own int64."""
    for old, new in zip(before.forms, after.forms, strict=True):
        if not (isinstance(old, ValueForm) and isinstance(new, ValueForm)) or old.dtype is new.dtype:
            continue
        is_incidental = BOOL in (old.dtype, new.dtype) or (new.strength is Strength.IMPLIED and old.dtype.itemsize >= 4)
        if old.dtype != new.dtype and old.strength is Strength.FIRM and not is_incidental:
            raise KernelError(
                f"the loop's state starts an iteration as {old.dtype} and ends it as {new.dtype}: "
                f"start it as {new.dtype}, or convert it back with .astype"
            )


def fitted(items: Sequence[Any], forms: Sequence[Any]) -> State[Any]:
    """The items in exactly these forms, for a loop that cannot set its first iterations apart."""
    values = []
    for item, form in zip(items, forms, strict=True):
        if isinstance(form, ValueForm):
            item = arithmetic.fitted(item, form.dtype).converted(form.dtype, form.strength).broadcast_to(form.shape)
        values.append(item)
    return flatten(values)


def adapted(state: State[Any], following: Sequence[Any], written: Container[graph.Buffer]) -> State[Any]:
    """The same state, nearer to the forms that an iteration gives it, where the iteration cannot tell.

    A buffer that only starts off a value, and is not among those `written`, becomes a snapshot.
    """
    items = rebuild(state)
    kept = {form.memory for form in following if isinstance(form, BufferForm)}
    for position, form in enumerate(state.forms):
        if isinstance(form, BufferForm) and form.memory.buffer not in written and form.memory not in kept:
            items[position] = as_value(items[position])
    return flatten(items, is_first=True)
