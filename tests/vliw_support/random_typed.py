"""Seeded random kernels with typed buffers. Their source means the same on NumPy's own arrays, for every input."""

import random

import numpy as np

from vliw_support.random_kernels import random_slice

_INTEGERS = [np.dtype(f"{sign}{size}") for size in (1, 1, 2, 4, 8) for sign in "ui"]
_FLOAT = np.dtype(np.float32)
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def random_typed_kernel(seed, largest=70, floats=False):
    """The source of a file with one kernel, `random_kernel`, whose shape has defaults."""
    return _Writer(seed, largest, [*_INTEGERS, *[_FLOAT] * 4 * floats]).source()


class _Writer:
    def __init__(self, seed, largest, dtypes):
        self.rng = rng = random.Random(seed)
        self.dtypes, self.n = dtypes, rng.choice([rng.randint(1, largest), largest // 8 * 8])
        lengths = {"a": self.n * rng.choice([1, 3]) + rng.choice([0, 3]), "b": rng.choice([5, 16, self.n])}
        lengths["state"] = self.n + rng.choice([0, 0, 5])
        self.arrays = {name: (length, rng.choice(dtypes)) for name, length in lengths.items()}

    def source(self):
        buffers = self.arrays | {"out": (self.n, self.rng.choice(self.dtypes))}
        roles = zip(buffers.items(), ("In", "In", "InOut", "Out"), strict=True)
        lines = [line for number in range(self.rng.randint(0, 3)) for line in self.statement(number)]
        lines.append(f"out[:] = {self.value(*buffers['out'], 2)}")
        header = [
            "import numpy as np",
            "from tickpack.vliw import *",
            f"@kernel(sizes=lambda: { {name: length for name, (length, _) in buffers.items()} })",
            f"def random_kernel({', '.join(f'{name}: {role}[np.{dtype}]' for (name, (_, dtype)), role in roles)}):",
        ]
        return "\n".join([*header, *("    " + line for line in lines)]) + "\n"

    def statement(self, number):
        rng, (size, dtype) = self.rng, self.arrays["state"]
        length = rng.choice([self.n, self.n, rng.randint(1, self.n)])
        match rng.choice(["let", "let", "write", "write", "scatter", "mask", "repeat"]):
            case "write":
                op = rng.choice(["=", "=", "+=", "*="])
                return [f"state[{random_slice(rng, size, length)}] {op} {self.operand(length, dtype, 2)}"]
            case "scatter":
                return [f"state[{self.index(size, length, 1)}] = {self.operand(length, dtype, 1)}"]
            case "mask":
                return [f"state[{self.condition(size, 1)}] = {self.number(dtype)}"]
            case "repeat":
                return self.repeat(f"x{number}", rng.choice([1, length]))
        dtype = rng.choice(self.dtypes)
        line = f"x{number} = {self.value(length, dtype, 2)}"
        self.arrays[f"x{number}"] = length, dtype
        return [line]

    def repeat(self, name, length):
        """Each iteration updates a row of `state`, which need not start on a word."""
        rng, (size, dtype), carried = self.rng, self.arrays["state"], self.rng.choice(self.dtypes)
        count, first = rng.randint(1, min(size, 40)), self.value(length, carried, 1)
        width = rng.choice([1, size // count])
        self.arrays[name] = length, carried
        row = f"state[i * {rng.choice([width, size // count])} + arange({width})]"
        return [
            f"def step(i, {name}):",
            f"    {row} = {row} + {self.value(width, dtype, 1)}",
            f"    return {name} + {self.value(length, carried, 1)}",
            f"{name} = repeat({count}, step, {first})",
        ]

    def number(self, dtype):
        if dtype == _FLOAT:
            return f"({self.rng.choice([0.5, 1.0, -2.0, 3.25, 0.1])})"
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        return f"({self.rng.choice([1, 2, 3, 7, 10, 64, most, most // 2 + 1, *[-1, -7, least] * (least < 0)])})"

    def operand(self, length, dtype, depth):
        choice = self.rng.random()
        if choice < 0.1 and dtype != _FLOAT:
            return f"{self.value(self.n, dtype, 0)}.{self.rng.choice(['min', 'max'])}()"
        return self.number(dtype) if choice < 0.35 else self.value(length, dtype, depth)

    def index(self, size, length, depth):
        return f"{self.value(length, self.rng.choice(_INTEGERS), depth)}.astype(np.uint32) % {size}"

    def condition(self, length, depth):
        dtype = self.rng.choice(self.dtypes)
        x, y = self.value(length, dtype, depth), self.operand(length, dtype, 0)
        return self.rng.choice(["{}", "{}", "~{}"]).format(f"({x} {self.rng.choice(_COMPARISONS)} {y})")

    def converted(self, text, old, new):
        if old == _FLOAT and new != _FLOAT:  # NumPy leaves a float that is out of range undefined
            text = f"np.where(abs({text}) < 100, abs({text}), 0)"
        return text if old == new else f"{text}.astype(np.{new})"

    def value(self, length, dtype, depth):
        """An expression of exactly this length and type."""
        rng = self.rng
        if depth <= 0:
            name = rng.choice(list(self.arrays))
            size, own = self.arrays[name]
            whole = name if size >= length else f"np.tile({name}, {-(-length // size)})"
            return self.converted(f"{whole}[{random_slice(rng, max(size, length), length)}].copy()", own, dtype)
        x, y, other = (
            self.value(length, dtype, depth - 1),
            self.operand(length, dtype, depth - 1),
            rng.choice(self.dtypes),
        )
        name = rng.choice(list(self.arrays))
        size, own = self.arrays[name]
        forms = [
            *(f"({x} {op} {y})" for op in "+-*"),
            f"np.where({self.condition(length, 0)}, {x}, {y})",
            f"abs(-{x})",
            self.converted(self.value(length, other, depth - 1), other, dtype),
            self.converted(f"{name}[{self.index(size, length, 0)}]", own, dtype),
            f"np.roll({x}, {rng.randint(1, 9)})",
        ]
        forms += [f"({x} / {y})", f"np.sqrt(abs({x}))"] if dtype == _FLOAT else self.integer_forms(length, dtype, x, y)
        return rng.choice(forms)

    def integer_forms(self, length, dtype, x, y):
        rng, other, inner = self.rng, self.rng.choice(_INTEGERS), self.rng.randint(2, 5)
        bits = rng.choice([rng.randint(0, 8 * dtype.itemsize), f"({y} & 15)"])
        divisor = self.number(dtype) if dtype.itemsize == 8 or rng.random() < 0.5 else f"({y} | 1)"
        rows = f"{self.value(length * inner, dtype, 0)}.reshape({rng.choice([f'-1, {inner})', f'{inner}, -1).T'])}"
        forms = [
            f"(~{x} {rng.choice('&|^')} {y})",
            f"({x} << {bits})",
            f"({x} >> {bits})",
            f"({x} {rng.choice(['//', '%'])} {divisor})",
            f"np.{rng.choice(['minimum', 'maximum'])}({x}, {y})",
            f"{rows}.{rng.choice(['sum', 'max'])}(axis=1).astype(np.{dtype})",
            f"np.cumsum({x}).astype(np.{dtype})",
        ]
        if np.result_type(dtype, other).kind != "f":
            forms.append(f"({x} {rng.choice('+*')} {self.value(length, other, 0)}).astype(np.{dtype})")
        if length * dtype.itemsize % other.itemsize == 0:
            forms.append(f"{self.value(length * dtype.itemsize // other.itemsize, other, 0)}.view(np.{dtype})")
        return forms
