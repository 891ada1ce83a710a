"""Write one LLVM function as text."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tickpack.vliw.ir.graph import Line

_MOST_STORES = 128  # in a block, which LLVM schedules in quadratic time


class Vector(NamedTuple):
    """An LLVM value: its name, or a constant spelt out. One of a single lane is a scalar."""

    text: str
    lanes: int = 1
    element: str = "i32"

    @property
    def type(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    @property
    def is_constant(self) -> bool:
        return not self.text.startswith("%")

    def of(self, element: str) -> "Vector":
        """A stand-in for the type that has as many lanes of these."""
        return Vector("poison", self.lanes, element)

    def filled(self, number: int | str) -> "Vector":
        """A constant of the same type."""
        return constant([number] * self.lanes, self.element)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


class Fault(NamedTuple):
    """A way in which a run can stop."""

    complaint: str
    line: Line


def constant(numbers: Iterable[int | str], element: str = "i32") -> Vector:
    texts = list(map(str, numbers))
    if len(set(texts)) > 1:
        return Vector(f"<{', '.join(f'{element} {text}' for text in texts)}>", len(texts), element)
    return Vector(f"splat ({element} {texts[0]})" if texts[1:] else texts[0], len(texts), element)


class Writer:
    def __init__(self) -> None:
        self.block = "start"
        self.line = Line()
        """Of the kernel, for the checks that are written next."""
        self.faults: dict[Fault, int] = {}
        """The status that each returns, from 1."""
        self._blocks: dict[str, list[str]] = {self.block: []}
        self._labels, self._stores = 0, Counter[str]()

    def label(self) -> str:
        self._labels += 1
        return f"v{self._labels}"

    def fresh(self, like: Vector) -> Vector:
        return Vector(f"%{self.label()}", like.lanes, like.element)

    def do(self, instruction: str) -> None:
        self._blocks[self.block].append(instruction)

    def store(self, value: Vector, pointer: Vector) -> None:
        self.do(f"store {value}, {pointer}, align 1")
        self._stores[self.block] += 1
        if self._stores[self.block] == _MOST_STORES:
            label = self.label()  # LLVM would merge blocks that a plain branch joins
            self.do(f'callbr void asm "", ""() nounwind memory(none) to label %{label} []')
            self.start(label)

    def value(self, instruction: str, like: Vector) -> Vector:
        """The result of an instruction, which has the type of `like`."""
        result = self.fresh(like)
        self.do(f"{result.text} = {instruction}")
        return result

    def binary(self, instruction: str, a: Vector, b: Vector | int) -> Vector:
        b = b if isinstance(b, Vector) else a.filled(b)
        return self.value(f"{instruction} {a}, {b.text}", a.of("i1") if instruction[1:4] == "cmp" else a)

    def select(self, condition: Vector, a: Vector, b: Vector) -> Vector:
        return self.value(f"select {condition}, {a}, {b}", a)

    def cast(self, how: str, x: Vector, element: str) -> Vector:
        return x if x.element == element else self.value(f"{how} {x} to {x.of(element).type}", x.of(element))

    def call(self, intrinsic: str, like: Vector, *operands: object) -> Vector:
        return self.value(f"call {like.type} @llvm.{intrinsic}({', '.join(map(str, operands))})", like)

    def stack_slot(self, like: Vector) -> Vector:
        pointer = self.fresh(Vector("", element="ptr"))
        self._blocks["start"].insert(0, f"{pointer.text} = alloca {like.type}")
        return pointer

    def start(self, label: str) -> None:
        self.block, self._blocks[label] = label, []

    def phi(self, block: str, result: Vector, sources: Mapping[str, Vector]) -> None:
        """At the start of a block, the value that comes from each block before it."""
        choices = ", ".join(f"[{value.text}, %{label}]" for label, value in sources.items())
        self._blocks[block].insert(0, f"{result.text} = phi {result.type} {choices}")

    def stop_if(self, condition: Vector, complaint: str) -> None:
        """Leave the kernel if the condition holds in any lane."""
        if condition.lanes > 1:
            condition = self.call("vector.reduce.or", constant([0], "i1"), condition)
        status, passed = self.faults.setdefault(Fault(complaint, self.line), len(self.faults) + 1), self.label()
        self.do(f"br {condition}, label %fault{status}, label %{passed}, !prof !0")
        self.start(passed)

    def text(self) -> str:
        blocks = ["\n  ".join([f"{label}:", *lines]) for label, lines in self._blocks.items()]
        exits = [f"fault{status}:\n  ret i32 {status}" for status in self.faults.values()]
        return "\n".join([*blocks, "  ret i32 0", *exits])
