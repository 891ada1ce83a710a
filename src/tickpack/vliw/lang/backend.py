"""What the language asks of a back end: operations on flat arrays of at least one word."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

from numpy.typing import NDArray

from tickpack.vliw.ir.graph import Buffer, Strided
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.updates import Update

Words = TypeVar("Words")
Result = TypeVar("Result")

_current: ContextVar[Backend[Any]] = ContextVar("backend")


class State(NamedTuple, Generic[Words]):
    """What a loop carries from one iteration to the next. Only `lang.state` looks inside the forms."""

    parts: tuple[Words, ...]
    forms: tuple[Any, ...]


class Scope:
    """One run of a kernel, or one iteration of a `repeat`. Its values end with it."""

    ended = False


class Backend(ABC, Generic[Words]):
    """Elementwise operands have equal lengths, or one word."""

    scope = Scope()
    stores = 0
    """How many times it has been asked to change a buffer."""
    has_typed_buffers, has_bare_buffers = False, True
    """Whether the kernel has a buffer whose annotation names a type, and one whose annotation does not."""
    elements_a_word: Mapping[Buffer, int] = MappingProxyType({})
    """Of each narrow buffer, once it is packed."""
    for_cpu = False
    """Whether to choose what suits a CPU where the result is the same: plain loops, and arithmetic on 64 bits."""

    @cached_property
    def unread_updates(self) -> dict[Update, None]:
        return {}

    def call(self, function: Callable[[], Result]) -> Result:
        """Call `function` with this as the current back end, in a new scope."""
        outer, scope = self.scope, Scope()
        self.scope, token = scope, _current.set(self)
        try:
            return function()
        finally:
            self.scope, scope.ended = outer, True
            _current.reset(token)

    @abstractmethod
    def constant(self, word: int) -> Words: ...

    @abstractmethod
    def literal(self, words: NDArray[Any]) -> Words: ...

    @abstractmethod
    def arange(self, length: int) -> Words: ...

    @abstractmethod
    def binary(self, op: str, a: Words, b: Words) -> Words: ...

    def wide(self, name: str, *words: Words) -> Words:
        """One of `ir.wide`, if `for_cpu`."""
        raise NotImplementedError

    @abstractmethod
    def select(self, condition: Words, a: Words, b: Words) -> Words: ...

    @abstractmethod
    def reduce(self, op: str, words: Words, totals: int) -> Words:
        """One total for each of so many equal rows."""

    @abstractmethod
    def view(self, words: Words, where: Strided) -> Words: ...

    @abstractmethod
    def take(self, words: Words, positions: NDArray[Any]) -> Words: ...

    @abstractmethod
    def concatenate(self, parts: Sequence[Words]) -> Words: ...

    @abstractmethod
    def regroup(self, words: Words, old_bits: int, new_bits: int) -> Words:
        """Words that each hold an element of `old_bits`, as the same bytes in elements of `new_bits`."""

    @abstractmethod
    def gather(self, table: Words, index: Words) -> Words: ...

    @abstractmethod
    def temporary(self, length: int) -> Buffer:
        """A buffer that starts as anything, and is used only in the present scope."""

    @abstractmethod
    def read(self, buffer: Buffer, layout: Strided) -> tuple[Words, Strided]:
        """A snapshot that holds these words of the buffer, and where they lie in it."""

    @abstractmethod
    def look_up(self, buffer: Buffer, index: Words | NDArray[Any], constant: bool) -> Words:
        """A gather from a buffer, at computed indices or at an array of `constant` positions."""

    @abstractmethod
    def write(self, buffer: Buffer, where: Strided, words: Words) -> None: ...

    @abstractmethod
    def scatter(self, buffer: Buffer, index: Words, words: Words) -> None: ...

    @abstractmethod
    def assume(self, condition: Words, complaint: str) -> None: ...

    @abstractmethod
    def repeat(
        self, count: int, step: Callable[[Words, State[Words]], State[Words]], state: State[Words]
    ) -> State[Words]:
        """Apply `step(iteration number, state)` `count` times."""

    @abstractmethod
    def repeat_up_to(
        self, count: Words, step: Callable[[Words, State[Words]], State[Words]], state: State[Words]
    ) -> State[Words]:
        """The same for a count that is data. Here and below, a step keeps the state's forms."""

    @abstractmethod
    def loop_while(self, step: Callable[[State[Words]], State[Words]], state: State[Words]) -> State[Words]:
        """Apply `step` while any word of the state's last part is 1."""

    @abstractmethod
    def conditional(
        self, flag: Words, function: Callable[[], State[Words]], default: State[Words] | None
    ) -> State[Words]:
        """What `function` gives if the flag is not 0. Else `default` if that has the same forms, or any words."""

    @abstractmethod
    def masked(self, masks: Mapping[int, Words], function: Callable[[], Result]) -> Result:
        """Call it so that no element faults whose word is 0 in the mask for its length."""

    @abstractmethod
    def dry_run(self, function: Callable[[], Result]) -> Result:
        """Call it for the forms of its result, with no effect and no fault."""

    def peek(self, words: Words) -> NDArray[Any] | None:
        """The words in the first case, if they are known before the program runs."""
        return None


def is_running() -> bool:
    return _current.get(None) is not None


def current() -> Backend[Any]:
    try:
        return _current.get()
    except LookupError:
        raise KernelError("kernel values exist only while a @kernel function runs") from None


def unwritten_read(buffer: Buffer) -> str:
    return f"this reads a word of {buffer.name} that has not been written, and an Out buffer starts as anything"


def unwritten_word(buffer: Buffer, position: int) -> str:
    return f"{buffer.name}[{position}] is never written: write every word of an Out buffer, or make it InOut"
