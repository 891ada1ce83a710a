"""The graph's operations on vectors, with the machine's meaning wherever LLVM's differs or is undefined."""

from collections.abc import Sequence

from tickpack.vliw.ir.facts import SIGN, Facts
from tickpack.vliw.machine.instructions import INVALID_NAN, QUIET_BIT
from tickpack.vliw.native.shuffles import Shuffler, Words, lanes_of
from tickpack.vliw.native.writer import Vector, splat

_INTEGER = {"+": "add", "-": "sub", "*": "mul", "^": "xor", "&": "and", "|": "or", "<<": "shl", ">>": "lshr"}
_COMPARISONS = {"<": "ult", "==": "eq"}
_FLOAT_COMPARISONS = {"flt": "olt", "fle": "ole", "feq": "oeq"}


class Arithmetic:
    def __init__(self, shuffler: Shuffler, exact_nans: bool) -> None:
        self.shuffler, self.writer, self.exact_nans = shuffler, shuffler.writer, exact_nans

    def apply(self, op: str, operands: Sequence[Vector], last: Facts) -> Vector:
        """`last` is what is known of the last operand."""
        a, b, *c = operands
        match op:
            case "select":
                return self.select(self.compare("ne", a, splat(0, a.lanes)), b, *c)
            case "madd":
                return self.combine("+", self.combine("*", a, b), *c)
            case "<<" | ">>" if last.high >= 32:
                is_short = self.compare("ult", b, splat(32, b.lanes))
                return self.select(is_short, self.combine(op, a, b), splat(0, a.lanes))
            case "//" | "%":
                return self._divide(op, a, b, last)
            case "<" | "==":
                return self._word_of(self.compare(_COMPARISONS[op], a, b), a.lanes)
        return self.combine(op, a, b) if op in _INTEGER else self._on_floats(op, a, b)

    def combine(self, op: str, a: Vector, b: Vector) -> Vector:
        """A single instruction, which any reduction is."""
        if op in ("min", "max"):
            return self.writer.vector(f"call {a.type()} @llvm.u{op}({a}, {b})", a.lanes)
        return self.writer.vector(f"{_INTEGER[op]} {a}, {b.text}", a.lanes)

    def compare(self, predicate: str, a: Vector, b: Vector) -> str:
        return self.writer.value(f"icmp {predicate} {a}, {b.text}")

    def totals(self, op: str, words: Words, count: int) -> Words:
        """Fold each of so many rows to one vector, and then halve all the rows together."""
        width, lanes = len(words) // count, self.shuffler.width
        rows = [words[start : start + width] for start in range(0, len(words), width)]
        while (width := len(rows[0])) > 1:
            half = width // lanes // 2 * lanes or width // 2
            low, high = ([lane for row in rows for lane in row[start : start + half]] for start in (0, half))
            folded = self.combined(op, low, high)
            rows = [folded[k * half : (k + 1) * half] + row[2 * half :] for k, row in enumerate(rows)]
        return [lane for (lane,) in rows]

    def combined(self, op: str, a: Words, b: Words) -> Words:
        vectors = self.shuffler.arrange([*self.shuffler.cut(a), *self.shuffler.cut(b)])
        pairs = zip(vectors, vectors[len(vectors) // 2 :], strict=False)
        return lanes_of([self.combine(op, *pair) for pair in pairs])

    def select(self, condition: str, a: Vector, b: Vector) -> Vector:
        return self.writer.vector(f"select {a.type('i1')} {condition}, {a}, {b}", a.lanes)

    def _word_of(self, condition: str, lanes: int) -> Vector:
        return self.cast("zext", Vector(condition, lanes), "i1", "i32")

    def cast(self, how: str, x: Vector, old: str, new: str) -> Vector:
        return self.writer.vector(f"{how} {x.type(old)} {x.text} to {x.type(new)}", x.lanes)

    def _divide(self, op: str, a: Vector, b: Vector, divisor: Facts) -> Vector:
        """No CPU divides vectors of integers, but the quotient of two words as doubles rounds down to the right one."""
        if not divisor.low:
            self.writer.stop_if(self.compare("eq", b, splat(0, b.lanes)), b.lanes, "division by zero")
        if a.lanes == 1 or not b.text.startswith("%"):
            return self.writer.vector(f"{'udiv' if op == '//' else 'urem'} {a}, {b.text}", a.lanes)
        x, y = (self.cast("uitofp", each, "i32", "double").text for each in (a, b))
        quotient = self.writer.vector(f"fdiv {a.type('double')} {x}, {y}", a.lanes)
        quotient = self.cast("fptoui", quotient, "double", "i32")
        return quotient if op == "//" else self.combine("-", a, self.combine("*", quotient, b))

    def _on_floats(self, op: str, a: Vector, b: Vector) -> Vector:
        floats, lanes, value = a.type("float"), a.lanes, self.writer.value
        x, y = (self.cast("bitcast", each, "i32", "float").text for each in (a, b))

        def test(predicate: str, left: str, right: str) -> str:
            return value(f"fcmp {predicate} {floats} {left}, {right}")

        match op:
            case "flt" | "fle" | "feq":
                return self._word_of(test(_FLOAT_COMPARISONS[op], x, y), lanes)
            case "fmin" | "fmax":
                chosen = value(
                    f"select {a.type('i1')} {test('olt' if op == 'fmin' else 'ogt', x, y)}, {floats} {x}, {floats} {y}"
                )
                return self.select(test("uno", x, x), a, self.cast("bitcast", Vector(chosen, lanes), "float", "i32"))
            case "itof":
                return self.cast("bitcast", self.cast("sitofp", a, "i32", "float"), "float", "i32")
            case "ftoi":
                size = value(f"call {floats} @llvm.fabs({floats} {x})")
                fits = test("olt", size, splat(f"{SIGN}.0", lanes, "float").text)
                return self.select(fits, self.cast("fptosi", Vector(x, lanes), "float", "i32"), splat(SIGN, lanes))
            case "fsqrt":
                result, b, y = value(f"call {floats} @llvm.sqrt({floats} {x})"), a, x
            case _:
                result = value(f"{op} {floats} {x}, {y}")
        word = self.cast("bitcast", Vector(result, lanes), "float", "i32")
        if not self.exact_nans:
            return word
        nan = self.select(test("uno", x, x), a, self.select(test("uno", y, y), b, splat(INVALID_NAN, lanes)))
        return self.select(test("uno", result, result), self.combine("|", nan, splat(QUIET_BIT, lanes)), word)
