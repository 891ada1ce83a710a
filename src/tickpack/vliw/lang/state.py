"""What a loop carries: the user's values and buffers, flattened to a back end's words, and rebuilt from them.

A loop sees only `State.parts`, and may put other words of the same lengths in their place. Two states with equal
`forms` have parts of equal lengths, and mean the same by them.
"""

from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from tickpack.vliw.ir import graph
from tickpack.vliw.lang.backend import State
from tickpack.vliw.lang.buffers import BY_ROLE, Buffer
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.layout import Shape
from tickpack.vliw.lang.values import Value, as_value


class ValueForm(NamedTuple):
    shape: Shape
    is_truth: bool

    def rebuild(self, parts: Iterator[Any]) -> Value:
        return Value.of(next(parts), self.shape, self.is_truth)


class BufferForm(NamedTuple):
    """A buffer that can be written is carried as itself, in no words, so that writes to it reach memory."""

    buffer: graph.Buffer
    shape: Shape

    def rebuild(self, parts: Iterator[Any]) -> Value:
        return BY_ROLE[self.buffer.role](self.buffer, self.shape)


def flatten(items: Sequence[Any]) -> State[Any]:
    parts: list[Any] = []
    forms: list[ValueForm | BufferForm] = []
    for item in items:
        if isinstance(item, Buffer) and item.role is not graph.Role.IN:
            forms.append(BufferForm(item.memory, item.shape))
            continue
        value = as_value(item)
        if not value.size:
            raise KernelError("a loop's state cannot hold an empty value")
        parts.append(value.words())
        forms.append(ValueForm(value.shape, value.is_truth))
    return State(tuple(parts), tuple(forms))


def rebuild(state: State[Any]) -> list[Value]:
    parts = iter(state.parts)
    return [form.rebuild(parts) for form in state.forms]


def adapted(state: State[Any], following: Sequence[Any], written: Container[graph.Buffer]) -> State[Any]:
    """The same state, nearer to the forms that an iteration gives it, where the iteration cannot tell.

    A buffer that only starts off a value, and is not among those `written`, becomes a snapshot.
    """
    items = rebuild(state)
    kept = {form.buffer for form in following if isinstance(form, BufferForm)}
    for position, form in enumerate(state.forms):
        if isinstance(form, BufferForm) and form.buffer not in written and form.buffer not in kept:
            items[position] = as_value(items[position])
    return flatten(items)
