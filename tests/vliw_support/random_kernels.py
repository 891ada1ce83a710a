"""Seeded random kernels, as source text. Every kernel is valid on every input."""

import random

_CONSTANTS = (0, 1, 2, 3, 5, 7, 8, 16, 31, 32, 33, 255, 256, 1000, 2**32 - 1, 2**32 - 2, 2**31, 0x9E3779B9, 0x7FFFFFFF)
_MIXING = ("+", "-", "^", "+", "^", "*")
_LOSSY = ("&", "|", "<", "<=", ">", ">=", "==", "!=")
_HELPERS = ("minimum", "maximum", "signed_less", "signed_minimum", "signed_maximum")
_SHIFTS = ("rotate_left", "rotate_right", "signed_shift_right")
_REDUCTIONS = ("+", "+", "^", "&", "|", "min", "max")


def random_kernel(seed, largest=70, branches=False):
    """The source of a file with one kernel, `random_kernel`, whose shape has defaults.

    With `branches`, the data steer some of its loops and conditionals.
    """
    return _Writer(seed, largest, branches).source()


def random_slice(rng, size, length):
    """A slice that picks `length` of `size` elements."""
    step = rng.choice([s for s in (1, 1, 1, 1, 1, 2, 3, -1, -2) if (length - 1) * abs(s) < size])
    reach = (length - 1) * abs(step)
    low = rng.choice([0, rng.randrange(size - reach)])
    return f"{low}:{low + reach + 1}:{step}" if step > 0 else f"{low + reach}:{low - 1 if low else ''}:{step}"


class _Writer:
    def __init__(self, seed, largest, branches):
        self.rng = rng = random.Random(seed)
        self.branches = branches
        self.n = n = rng.choice([rng.randint(1, largest), rng.randint(largest // 2, largest), largest // 8 * 8])
        self.buffers = {
            "a": n * rng.choice([1, 1, 2, 3]) + rng.choice([0, 0, 3, 9]),
            "table": rng.choice([1, 2, 4, 7, 16, 31, 64, 100]),
            "state": n + rng.choice([0, 0, 5]),
            "spent": rng.choice([1, 8, n, 2 * n + 3]),
        }
        self.arrays = dict(self.buffers)
        self.counters = []
        self.lines = []
        self.names = 0

    def source(self):
        for _ in range(self.rng.randint(1, 6)):
            self.statement(1)
        latest = [name for name in self.arrays if name not in self.buffers][-3:]
        self.emit(1, f"out[:] = {' ^ '.join([*(self.piece(name, self.n) for name in latest), self.value(self.n, 1)])}")
        header = [
            "from tickpack.vliw import *",
            f"@kernel(sizes=lambda: {self.buffers | {'out': self.n}})",
            "def random_kernel(a: In, table: In, state: InOut, spent: Consumed, out: Out):",
        ]
        return "\n".join(header + self.lines) + "\n"

    def emit(self, depth, line):
        self.lines.append("    " * depth + line)

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def length(self):
        return self.rng.choice([self.n, self.n, self.n, 1, self.rng.randint(1, self.n)])

    def statement(self, depth):
        rng = self.rng
        target = rng.choice(["state", "state", "spent"])
        size, length = self.buffers[target], self.length()
        kinds = {"let": 6, "write": 3, "scatter": 1, "chase": 1, "scalars": 1, "stages": 1}
        kinds |= {"repeat": 1.5 * (depth < 3), "lanes": 1.5 * (depth < 2)}
        kinds |= dict.fromkeys(["counted", "while", "cond"], 3 * (self.branches and depth < 3))
        match rng.choices(list(kinds), list(kinds.values()))[0]:
            case "let":
                name = self.name("x")
                self.emit(depth, f"{name} = {self.value(length, 3)}")
                self.arrays[name] = length
            case "write":
                length = min(length, size)
                op = rng.choice(["=", "=", "+=", "^="])
                self.emit(depth, f"{target}[{random_slice(self.rng, size, length)}] {op} {self.operand(length, 2)}")
            case "scatter":
                self.emit(depth, f"{target}[{self.index(size, length, 1)}] = {self.operand(length, 2)}")
            case "chase":
                self.chase(depth, length)
            case "repeat":
                self.repeat(depth)
            case "scalars":
                self.scalars(depth, target)
            case "stages":
                self.stages(depth, length)
            case "lanes":
                self.lanes(depth, target, length)
            case "counted":
                self.repeat(depth, is_computed=True)
            case "while":
                self.while_loop(depth, length)
            case "cond":
                self.cond(depth, length)

    def function(self, depth, name, state, statements, returned):
        """A function of the tuple `state`, whose own values end with it. `returned` makes its result."""
        outside, self.arrays = self.arrays, self.arrays | state
        self.emit(depth, f"def {name}(carried):")
        self.emit(depth + 1, f"{', '.join(state)}, = carried")
        for _ in range(statements):
            self.statement(depth + 1)
        self.emit(depth + 1, f"return {returned()}")
        self.arrays = outside

    def while_loop(self, depth, length):
        """Its fuel runs out for all elements together, or for each alone. One that went on would divide by 0."""
        rng, body, fuel, x = self.rng, self.name("body"), self.name("fuel"), self.name("x")
        state = {fuel: rng.choice([1, length]), x: length}
        first = f"{self.value(state[fuel], 1)} % {rng.choice([2, 5, 12])}, {self.value(length, 1)}"

        def following():
            mixed = f"{x} {rng.choice(_MIXING)} {self.value(length, rng.randint(0, 2))}"
            return f"{fuel} {rng.choice(['- 1', '>> 1'])}, ({mixed}){rng.choice(['', f' // {fuel}'])}"

        self.function(depth, body, state, rng.randint(0, 2) * (state[fuel] == 1), following)
        self.emit(depth, f"_, {x} = while_loop(lambda state: state[0] != 0, {body}, ({first}))")
        self.arrays[x] = length

    def cond(self, depth, length):
        rng, x, arms = self.rng, self.name("x"), [self.name("arm"), self.name("arm")]
        for arm in arms:
            self.function(depth, arm, {x: length}, rng.randint(0, 2), lambda: rng.choice([x, self.value(length, 2)]))
        flag = f"{self.word(1)} & {rng.choice([1, 6])}"
        self.emit(depth, f"{x} = cond({flag}, {', '.join(arms)}, ({self.value(length, 1)},))")
        self.arrays[x] = length

    def lanes(self, depth, target, length):
        """A repeat whose elements never meet, unless the rows that it reads and writes overlap."""
        rng, x, body = self.rng, self.name("x"), self.name("body")
        count, size = rng.choice([4, 24, 90]), self.buffers[target]
        length = rng.choice([length, max(size // count, 1)])
        source = rng.choice(["table", "a", "state", "spent", *self.arrays])
        reach, old = (self.buffers | self.arrays)[source], self.name("old")
        pace = rng.choice([0, 1, (size - length) // (count - 1), length])
        fits = pace >= 0 and pace * (count - 1) + length <= size
        row = f"[i * {pace} + arange({length})]"
        reads = [f"{source}[{x} % {reach}]", "i", f"{source}[i % {reach}]", *[target + row, old + row] * fits]
        self.emit(depth, f"{old} = {target}[:]")
        self.emit(depth, f"def {body}(i, {x}):")
        self.emit(depth + 1, f"{x} = ({x} ^ {x} >> 5) * 3 + {rng.choice(reads)} ^ {rng.choice(reads)}")
        if fits and rng.random() < 0.5:
            self.emit(depth + 1, f"{target}{row} = {x}")
        self.emit(depth + 1, f"return {x}")
        self.emit(depth, f"{x} = repeat({count}, {body}, {self.value(length, 1)})")
        self.arrays[x] = length

    def scalars(self, depth, target):
        """A Python loop over single words or short slices, which may read what it has written."""
        rng, k, size = self.rng, self.name("k"), self.buffers[target]
        width, outside = rng.choice([1, 1, 1, min(size, 3)]), dict(self.arrays)
        self.emit(depth, f"for {k} in range({rng.choice([3, 9, 24])}):")
        self.arrays = {"a": outside["a"]}
        for source in rng.choices([name for name in outside if outside[name] >= width], k=3):
            name, start = self.name("x"), f"({k} * {rng.choice([1, 1, 2, width])} + {rng.randrange(3)})"
            self.emit(depth + 1, f"{name} = {source}[{start} % {outside[source] - width + 1}:][:{width}] ^ {k} % 5 + 1")
            self.arrays[name] = width
        value = f"({name} {rng.choice(_MIXING)} {self.value(width, 2)})"
        start = f"{k} * {rng.choice([width, width, 1, 2 * width])} % {size - width + 1}"
        self.emit(depth + 1, f"{target}[{start} : {start} + {width}] = {value}")
        self.arrays = outside

    def stages(self, depth, length):
        """A value that is mixed, again and again, with itself in another order or with its own total."""
        rng, x = self.rng, self.name("x")
        self.emit(depth, f"{x} = {self.value(length, 2)}")
        for _ in range(rng.randint(1, 3)):
            cut = rng.choice([1, rng.randrange(length), length // 2])
            other = [
                f"concatenate([{x}[{cut}:], {x}[:{cut}]])",
                f"concatenate([zeros({cut}), {x}[:{length - cut}]])",
                f"concatenate([{x}[::2], {x}[1::2]])",
                f"{x}[minimum(arange({length}) ^ {1 << rng.randrange(5)}, {length - 1})]",
                f"{x}.reduce({rng.choice(_REDUCTIONS)!r})",
            ]
            self.emit(depth, f"{x} = ({x} >> 3 ^ {x}) * 5 {rng.choice(_MIXING[:3])} {rng.choice(other)}")
        self.arrays[x] = length

    def chase(self, depth, length):
        """Gathers that each depend on the last and on one bit, as in a walk down a tree."""
        rng, x, node = self.rng, self.name("x"), self.name("node")
        source = rng.choice(["table", "a", "spent"])
        self.emit(depth, f"{x}, {node} = {self.value(length, 1)}, zeros({length})")
        self.emit(depth, f"for _ in range({rng.randint(2, 7)}):")
        self.emit(depth + 1, f"{x} = ({x} {rng.choice(_MIXING)} {source}[{node}]) * {rng.choice([1, 33])} ^ {x} >> 7")
        self.emit(depth + 1, f"{node} = 2 * {node} + {rng.choice([f'1 + ({x} & 1)', f'2 - ({x} >> 31)'])}")
        self.emit(depth + 1, f"{node} = where({node} < {self.buffers[source]}, {node}, 0)")
        self.arrays |= {x: length, node: length}

    def repeat(self, depth, is_computed=False):
        rng, body, counter = self.rng, self.name("body"), self.name("i")
        count = rng.choice([0, 1, 3, 14, 101, 130] if depth == 1 and self.n < 200 else [2, 5, 9])
        state = {self.name("x"): self.length() for _ in range(rng.randint(1, 2))}
        names = ", ".join(state) + ","
        initial = [(self.operand if count and not is_computed else self.value)(length, 1) for length in state.values()]
        times = f"{self.word(1)} % {count + 1}" if is_computed else count
        outside = dict(self.arrays)
        self.emit(depth, f"def {body}({counter}, carried):")
        self.emit(depth + 1, f"{names} = carried")
        for name, length in state.items():
            self.emit(depth + 1, f"{name} = {name}.broadcast_to(({length},))")
        self.arrays |= state
        self.counters.append((counter, count))
        for _ in range(rng.randint(0, 2)):
            self.statement(depth + 1)
        following = [f"{name} {rng.choice(_MIXING[:3])} {self.value(length, 2)}" for name, length in state.items()]
        self.emit(depth + 1, f"return {', '.join(following)},")
        self.counters.pop()
        self.arrays = outside | state
        self.emit(depth, f"{names} = repeat({times}, {body}, ({', '.join(initial)},))")

    def piece(self, name, length):
        size = self.arrays[name]
        if size >= length:
            return f"{name}[{random_slice(self.rng, size, length)}]"
        if self.rng.random() < 0.5 or length > 200:
            return f"concatenate([{name}, a[:{length - size}]])"
        return f"{name}[{[self.rng.randrange(-size, size) for _ in range(length)]}]"

    def index(self, size, length, depth):
        """Computed indices below `size`."""
        rng = self.rng
        if self.counters and rng.random() < 0.6:
            counter, count = rng.choice(self.counters)
            if count - 1 + length <= size:
                return f"{counter} * {rng.randint(1, max((size - length) // max(count - 1, 1), 1))} + arange({length})"
            return f"({counter} + arange({length})) % {size}"
        value, bits = self.value(length, depth), rng.randint(0, size.bit_length() - 1)
        low = rng.randint(0, size - (1 << bits))
        forms = [f"{value} % {size}", f"minimum({value}, {size - 1})", f"({value} >> {32 - bits}) + {low}"]
        return rng.choice([*forms, f"{value} & {(1 << bits) - 1}"])

    def operand(self, length, depth):
        """A value of this length, a single word, or a Python integer."""
        choice = self.rng.random()
        if choice < 0.3:
            return f"({self.rng.choice(_CONSTANTS)})"
        return self.word(depth) if choice < 0.42 else self.value(length, depth)

    def word(self, depth):
        rng = self.rng
        if self.counters and rng.random() < 0.4:
            return rng.choice(self.counters)[0]
        if depth and rng.random() < 0.4:
            return f"{self.value(self.length(), depth - 1)}.reduce({rng.choice(_REDUCTIONS)!r})"
        name = rng.choice(list(self.arrays))
        return f"{name}[{rng.randrange(-self.arrays[name], self.arrays[name])}]"

    def value(self, length, depth):
        """An expression of exactly `length` words."""
        rng = self.rng
        if depth <= 0 or rng.random() < 0.1:
            return self.leaf(length)
        x, y = self.value(length, depth - 1), self.operand(length, depth - 1)
        kinds = {"mix": 8, "lossy": 2, "shift": 3, "divide": 1, "where": 2, "helper": 2, "gather": 3, "arrange": 2}
        match rng.choices(list(kinds), list(kinds.values()))[0]:
            case "mix":
                return rng.choice(["({0} {2} {1})", "({1} {2} {0})", "(~({0} | 0) {2} -constant({1}))"]).format(
                    x, y, rng.choice(_MIXING)
                )
            case "lossy":
                return f"({x} {rng.choice(_LOSSY)} {y})"
            case "shift":
                bits = rng.choice([rng.randint(0, 33), rng.randint(1, 16), f"({y} & 63)"])
                return rng.choice([f"({x} << {bits})", f"({x} >> {bits})", f"{rng.choice(_SHIFTS)}({x}, {bits})"])
            case "divide":
                return f"({x} {rng.choice(['//', '%'])} {rng.choice([2, 3, 8, 10, 1 << 31, f'({y} | 1)'])})"
            case "where":
                condition = rng.choice([f"{x} & 1", f"{x} < {self.operand(length, 0)}", f"{x} % 2 == 0", x])
                return f"where({condition}, {y}, {self.operand(length, depth - 1)})"
            case "helper":
                return rng.choice([f"{rng.choice(_HELPERS)}({x}, {y})", f"signed_abs({x})"])
            case "gather":
                return self.gather(length, depth, x, y)
        return self.arranged(length, depth, x)

    def gather(self, length, depth, x, y):
        rng = self.rng
        name = rng.choice(["table", "table", *self.arrays, "a", "state"])
        size = (self.buffers | self.arrays)[name]
        words = [rng.getrandbits(32) for _ in range(rng.choice([2, 4, 8]))]
        return rng.choice(
            [
                f"{name}[{self.index(size, length, depth - 1)}]",
                f"{name}[{self.index(size, length, depth - 1)}]",
                f"{name}.get({x} % {2 * size}, {y})",
                f"constant({words})[{x} & {len(words) - 1}]",
            ]
        )

    def arranged(self, length, depth, x):
        rng = self.rng
        rows = rng.choice([d for d in range(1, min(length, 16) + 1) if length % d == 0])
        columns, inner, cut = length // rows, rng.randint(2, 4), rng.randint(1, length)
        a, b = self.value(rows * inner, 0), self.value(inner * columns, 0)
        wide, op = self.value(length * inner, 0), rng.choice(_REDUCTIONS)
        return rng.choice(
            [
                f"concatenate([{x}[{cut}:], {self.value(cut, depth - 1)}])",
                f"{x}[::-1]",
                f"{x}.reshape({rows}, -1).T.ravel()",
                f"({x}.reshape({rows}, -1) + {self.value(rows, 0)}[:, None] * {self.value(columns, 0)}).ravel()",
                f"({a}.reshape({rows}, -1) @ {b}.reshape({inner}, -1)).ravel()",
                f"{wide}.reshape({inner}, -1).reduce({op!r}, 0)",
                f"{wide}.reshape(-1, {inner}).reduce({op!r}, 1)",
                f"stack([{x}, {self.value(length, 0)}], axis=1).ravel()[:{length}]",
            ]
        )

    def leaf(self, length):
        rng, choice = self.rng, self.rng.random()
        fitting = [name for name, size in self.arrays.items() if size >= length]
        if not fitting:
            return f"concatenate([a[:{self.n}], {self.leaf(length - self.n)}])"
        if choice < 0.06:
            return f"arange({length})"
        if choice < 0.1 and length <= 40:
            return f"constant({[rng.choice(_CONSTANTS) for _ in range(length)]})"
        if choice < 0.16 and length <= self.n:
            return self.piece(rng.choice(list(self.arrays)), length)
        return self.piece(rng.choice(fitting + fitting[-2:]), length)
