"""Write one LLVM function as text, a block at a time."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tickpack.vliw.ir.graph import Line


class Vector(NamedTuple):
    """An LLVM value of up to one register of words: its name, or a constant spelt out. One lane is a scalar."""

    text: str
    lanes: int

    def type(self, element: str = "i32") -> str:
        return type_of(self.lanes, element)

    def __str__(self) -> str:
        return f"{self.type()} {self.text}"


class Fault(NamedTuple):
    """A way in which a run can stop."""

    complaint: str
    line: Line


def type_of(lanes: int, element: str = "i32") -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def constant(words: Iterable[int | str], element: str = "i32") -> Vector:
    texts = list(map(str, words))
    if len(set(texts)) == 1:
        return splat(texts[0], len(texts), element)
    return Vector(f"<{', '.join(f'{element} {text}' for text in texts)}>", len(texts))


def splat(word: int | str, lanes: int, element: str = "i32") -> Vector:
    return Vector(str(word) if lanes == 1 else f"splat ({element} {word})", lanes)


class Writer:
    def __init__(self) -> None:
        self.block = "start"
        self._blocks: dict[str, list[str]] = {self.block: []}
        self.line = Line()
        """Of the kernel, for the checks that are written next."""
        self.faults: dict[Fault, int] = {}
        """The status that each returns, from 1."""
        self._names = 0

    def name(self) -> str:
        self._names += 1
        return f"%v{self._names}"

    def do(self, instruction: str) -> None:
        self._blocks[self.block].append(instruction)

    def value(self, instruction: str) -> str:
        name = self.name()
        self.do(f"{name} = {instruction}")
        return name

    def vector(self, instruction: str, lanes: int) -> Vector:
        return Vector(self.value(instruction), lanes)

    def label(self) -> str:
        return self.name()[1:]

    def start(self, label: str) -> None:
        self.block, self._blocks[label] = label, []

    def phi(self, block: str, result: Vector, sources: Mapping[str, Vector]) -> None:
        """At the start of a block, the value that comes from each block before it."""
        choices = ", ".join(f"[{value.text}, %{label}]" for label, value in sources.items())
        self._blocks[block].insert(0, f"{result.text} = phi {result.type()} {choices}")

    def stop_if(self, condition: str, lanes: int, complaint: str) -> None:
        """Leave the kernel if the `i1` condition holds in any lane."""
        if lanes > 1:
            condition = self.value(f"call i1 @llvm.vector.reduce.or({type_of(lanes, 'i1')} {condition})")
        status = self.faults.setdefault(Fault(complaint, self.line), len(self.faults) + 1)
        passed = self.label()
        self.do(f"br i1 {condition}, label %fault{status}, label %{passed}, !prof !0")
        self.start(passed)

    def text(self) -> str:
        exits = [f"fault{status}:\n  ret i32 {status}" for status in self.faults.values()]
        return "\n".join(
            [*("\n  ".join([f"{label}:", *lines]) for label, lines in self._blocks.items()), "  ret i32 0", *exits]
        )
