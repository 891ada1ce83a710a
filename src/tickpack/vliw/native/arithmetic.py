"""The graph's operations on vectors, with the machine's meaning wherever LLVM's differs or is undefined."""

from collections.abc import Sequence

from tickpack.vliw.ir.facts import SIGN, Facts
from tickpack.vliw.machine.instructions import INVALID_NAN, QUIET_BIT
from tickpack.vliw.native.shuffles import Shuffler, Words, lanes_of
from tickpack.vliw.native.writer import Vector

_INTEGER = {"+": "add", "-": "sub", "*": "mul", "^": "xor", "&": "and", "|": "or", "<<": "shl", ">>": "lshr"}
_EXTREMES = {"min": "umin", "max": "umax", "smin": "smin", "smax": "smax"}
_COMPARISONS = {"<": "icmp ult", "==": "icmp eq", "flt": "fcmp olt", "fle": "fcmp ole", "feq": "fcmp oeq"}


class Arithmetic:
    def __init__(self, shuffler: Shuffler, exact_nans: bool) -> None:
        self.shuffler, self.writer, self.exact_nans = shuffler, shuffler.writer, exact_nans

    def apply(self, op: str, operands: Sequence[Vector], last: Facts) -> Vector:
        """`last` is what is known of the last operand."""
        writer, (a, b, *c) = self.writer, operands
        match op:
            case "select":
                return writer.select(writer.binary("icmp ne", a, 0), b, *c)
            case "madd":
                return self.combine("+", self.combine("*", a, b), *c)
            case "<<" | ">>" if last.high >= 32:
                return self._shift(op, a, b, 32)
            case "//" | "%":
                return self._divide(op, a, b, last)
            case "<" | "==":
                return writer.cast("zext", writer.binary(_COMPARISONS[op], a, b), "i32")
        return self.combine(op, a, b) if op in _INTEGER else self._on_floats(op, a, b)

    def combine(self, op: str, a: Vector, b: Vector) -> Vector:
        """A single instruction, which any reduction is."""
        return self.writer.call(_EXTREMES[op], a, a, b) if op in _EXTREMES else self.writer.binary(_INTEGER[op], a, b)

    def combined(self, op: str, a: Words, b: Words) -> Words:
        vectors = self.shuffler.arrange([*self.shuffler.cut(a), *self.shuffler.cut(b)])
        return lanes_of([self.combine(op, *pair) for pair in zip(vectors, vectors[len(vectors) // 2 :], strict=False)])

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

    def wide(self, op: str, a: Sequence[Words], b: Sequence[Words]) -> Words:
        """On numbers given as their lower and upper words. The result has each one's halves side by side.

        That is how they lie in memory and in the result before, so a chain of these needs no shuffles.
        """
        writer, halves = self.writer, []
        for x, y in zip(self._numbers(*a), self._numbers(*b), strict=True):
            number = self._shift(op, x, y, 64) if op in ("<<", ">>") else self.combine(op, x, y)
            if len(a[0]) == 1:  # it stays out of the vector registers
                halves += [writer.cast("trunc", half, "i32") for half in (number, writer.binary("lshr", number, 32))]
            else:
                halves.append(self._viewed(number, 2 * number.lanes, "i32"))
        return lanes_of(halves)

    def _numbers(self, lower: Words, upper: Words) -> list[Vector]:
        if len(lower) == 1:
            low, high = (self.writer.cast("zext", half, "i64") for half in self.shuffler.arrange([lower, upper]))
            return [self.combine("|", low, self.writer.binary("shl", high, 32))]
        pairs = self.shuffler.vectors([lane for pair in zip(lower, upper, strict=True) for lane in pair])
        return [self._viewed(each, each.lanes // 2, "i64") for each in pairs]

    def _viewed(self, x: Vector, lanes: int, element: str) -> Vector:
        like = Vector("poison", lanes, element)
        return self.writer.value(f"bitcast {x} to {like.type}", like)

    def _shift(self, op: str, x: Vector, count: Vector, bits: int) -> Vector:
        return self.writer.select(self.writer.binary("icmp ult", count, bits), self.combine(op, x, count), x.filled(0))

    def _divide(self, op: str, a: Vector, b: Vector, divisor: Facts) -> Vector:
        """No CPU divides vectors of integers, but the quotient of two words as doubles rounds down to the right one."""
        writer = self.writer
        if not divisor.low:
            writer.stop_if(writer.binary("icmp eq", b, 0), "division by zero")
        if a.lanes == 1 or b.is_constant:
            return writer.binary("udiv" if op == "//" else "urem", a, b)
        ratio = writer.binary("fdiv", *(writer.cast("uitofp", each, "double") for each in (a, b)))
        quotient = writer.cast("fptoui", ratio, "i32")
        return quotient if op == "//" else self.combine("-", a, self.combine("*", quotient, b))

    def _on_floats(self, op: str, a: Vector, b: Vector) -> Vector:
        writer = self.writer
        x, y = (writer.cast("bitcast", each, "float") for each in (a, b))

        def if_nan(number: Vector, then: Vector, otherwise: Vector) -> Vector:
            return writer.select(writer.binary("fcmp uno", number, number), then, otherwise)

        match op:
            case "flt" | "fle" | "feq":
                return writer.cast("zext", writer.binary(_COMPARISONS[op], x, y), "i32")
            case "fmin" | "fmax":
                chosen = writer.select(writer.binary("fcmp olt" if op == "fmin" else "fcmp ogt", x, y), x, y)
                return writer.cast("bitcast", if_nan(x, x, chosen), "i32")
            case "itof":
                return writer.cast("bitcast", writer.cast("sitofp", a, "float"), "i32")
            case "ftoi":
                fits = writer.binary("fcmp olt", writer.call("fabs", x, x), x.filled(f"{SIGN}.0"))
                return writer.select(fits, writer.cast("fptosi", x, "i32"), a.filled(SIGN))
            case "fsqrt":
                result, b, y = writer.call("sqrt", x, x), a, x
            case _:
                result = writer.binary(op, x, y)
        word = writer.cast("bitcast", result, "i32")
        if not self.exact_nans:
            return word
        return if_nan(result, writer.binary("or", if_nan(x, a, if_nan(y, b, a.filled(INVALID_NAN))), QUIET_BIT), word)
