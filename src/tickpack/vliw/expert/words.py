"""Words of scratch, as the author of a hand-laid-out kernel holds them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from tickpack.vliw.ir.graph import Line
from tickpack.vliw.ir.words import Word
from tickpack.vliw.lang.errors import KernelError, user_line

if TYPE_CHECKING:
    from tickpack.vliw.expert.assembler import Assembler

_OUR_FOLDER = str(Path(__file__).parent)


def author_line() -> Line:
    return user_line(_OUR_FOLDER)


def refuse(message: str) -> NoReturn:
    raise KernelError(message, author_line())


_Operator = Callable[["Words", "Words | int"], "Words"]


def _operators(op: str) -> tuple[_Operator, _Operator]:
    return lambda a, b: a.code.apply(op, a, b), lambda a, b: a.code.apply(op, b, a)


@dataclass(frozen=True, eq=False)
class Words:
    """Places in scratch, in any order. Slicing and joining them costs nothing; operators make fresh, packed ones."""

    code: Assembler
    places: tuple[Word, ...]

    __add__, __radd__ = _operators("+")
    __sub__, __rsub__ = _operators("-")
    __mul__, __rmul__ = _operators("*")
    __floordiv__, __rfloordiv__ = _operators("//")
    __mod__, __rmod__ = _operators("%")
    __xor__, __rxor__ = _operators("^")
    __and__, __rand__ = _operators("&")
    __or__, __ror__ = _operators("|")
    __lshift__, __rlshift__ = _operators("<<")
    __rshift__, __rrshift__ = _operators(">>")
    __lt__, __gt__ = _operators("<")

    @staticmethod
    def join(parts: Iterable[Words]) -> Words:
        listed = list(parts)
        return Words(listed[0].code, tuple(place for part in listed for place in part.places))

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int | slice) -> Words:
        places = self.places[index] if isinstance(index, slice) else (self.places[index],)
        return Words(self.code, places or refuse("the slice holds no word"))

    def __iter__(self) -> Iterator[Words]:
        return (Words(self.code, (place,)) for place in self.places)

    def __bool__(self) -> NoReturn:
        refuse("words have no truth value while the program is built: use select")

    @property
    def is_packed(self) -> bool:
        """Whether they lie side by side in one block, as a vector operand must."""
        block, start = self.places[0]
        return all(place.block is block and place.offset == start + k for k, place in enumerate(self.places))
