"""Optimisation remarks, as in LLVM: what the compiler did to a line of the kernel, where that costs cycles.

A pass calls `remark`, and the build keeps what it said. A pass that tries several things runs each try inside
`collecting()`, and hands the remarks of the one that it keeps to `keep`.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from tickpack.vliw.ir.graph import Line


class Remark(NamedTuple):
    file: str
    line: int
    kind: str
    """One word, such as `selects`, `spill` or `serial`."""
    text: str
    """What happened, as a sentence in the author's terms."""
    advice: str = ""
    """What the author can change in the kernel, if anything."""


_collected: ContextVar[list[Remark]] = ContextVar("remarks")


def remark(line: Line, kind: str, text: str, advice: str = "") -> None:
    keep([Remark(line.file, line.number, kind, text, advice)])


def keep(remarks: Iterable[Remark]) -> None:
    _collected.get([]).extend(remarks)


@contextmanager
def collecting() -> Iterator[list[Remark]]:
    """The remarks made inside go to this list, and no further."""
    remarks: list[Remark] = []
    token = _collected.set(remarks)
    try:
        yield remarks
    finally:
        _collected.reset(token)
