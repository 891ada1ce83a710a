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
from tickpack.vliw.lang.legalise.numbers import BOOL, FLOAT64, INT64, UINT32, DType, Limb, Numbers, Strength, anything
from tickpack.vliw.lang.updates import Update
from tickpack.vliw.lang.values import Value, as_value


@dataclass(frozen=True)
class ValueForm:
    """Each limb is a part with a word for each element."""

    shape: Shape
    dtype: DType
    strength: Strength
    update: Update = field(compare=False)
    number: float | None = None
    """A Python float that starts the state stays one, since Python works on it with more bits than the machine."""

    def rebuild(self, parts: Iterator[Any]) -> Any:
        limbs = [Limb(next(parts), math.prod(self.shape)) for _ in range(bits.limb_count(self.dtype))]
        if self.number is not None:
            return self.number
        numbers = anything(self.dtype, *limbs)._replace(strength=self.strength, is_rounded=self.dtype == FLOAT64)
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
        if not numbers.is_float:
            numbers = integers.exact(numbers)
        parts += [each.words for each in (bits.to_bits(numbers) if numbers.bits == 64 else numbers.limbs)]
        strength = value.strength if value.dtype != UINT32 else Strength.FIRM
        number = item if is_first and type(item) is float and item == item else None
        forms.append(ValueForm(value.shape, value.dtype, strength, update, number))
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
        old_type, new_type = (form.dtype if isinstance(form, ValueForm) else form.memory.dtype for form in (old, new))
        if (
            old_type == new_type
            or BOOL in (old_type, new_type)
            or isinstance(old, BufferForm)
            or isinstance(new, BufferForm)
        ):
            continue
        if old.strength is Strength.FIRM and not (new.strength is Strength.IMPLIED and old_type.itemsize >= 4):
            raise KernelError(
                f"the loop's state starts an iteration as {old_type} and ends it as {new_type}: "
                f"start it as {new_type}, or convert it back with .astype"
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
