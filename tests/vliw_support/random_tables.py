"""Seeded random kernels of the kinds that `random_kernels` seldom makes: loops over rows, sweeps and columns."""

import random

_MIXING = ("+", "-", "^", "*")


def random_table_kernel(seed, largest=40):
    """The source of a file with one kernel, `random_kernel`, on tables of up to `largest` rows and columns."""
    rng = random.Random(seed)
    rows, width = rng.randint(8, largest), rng.randint(3, largest)
    size = (rows + 2) * (width + 2) + rng.randrange(2)
    lines = [
        "from tickpack.vliw import *",
        f"@kernel(sizes=lambda: {dict.fromkeys(['a', 'b', 'c', 'spent'], size)})",
        "def random_kernel(a: In, b: InOut, c: InOut, spent: Consumed):",
        "    before = b[:]",
    ]
    for _ in range(rng.randint(1, 2)):
        part = rng.choice([_row_loop, _sweeps, _columns, _row_repeat])(rng, rows, width, size)
        if rng.random() < 0.3:
            part = ["def body():", *("    " + line for line in part), "repeat(13, body)"]
        lines += ["    " + line for line in part]
    if rng.random() < 0.15:
        lines.append("    c[:] ^= before")
    return "\n".join(lines) + "\n"


def _mixed(rng, leaf, depth=2):
    if depth == 0 or rng.random() < 0.2:
        return leaf()
    x, y = _mixed(rng, leaf, depth - 1), _mixed(rng, leaf, depth - 1)
    forms = [f"({x} {op} {y})" for op in _MIXING] + [f"minimum({x}, {y})", f"({x} >> 3 ^ {y} * 5)", f"a[{x} & 7]"]
    return rng.choice(forms)


def _row_loop(rng, rows, width, size):
    pitch, target = width + rng.choice([0, 0, 2]), rng.choice("bc")

    def row():
        name, shift = rng.choice(["a", "a", "a", "b", "c", "before"]), rng.choice([0, 0, 1, pitch])
        forms = [f"[i * {pitch} + {shift} :]", f"[i * {pitch} :]", f"[{shift}:]", f"[i::{rows}]", f"[i * i % {rows} :]"]
        return name + rng.choices(forms, [4, 4, 2, 2, 0.3])[0] + f"[:{width}]"

    def total():
        return f"{_mixed(rng, row, 1)}.reduce({rng.choice(['+', '+', '^', 'max'])!r})"

    def word():
        return rng.choice([total(), total(), "a[i]", "i", "(i * i)", "7"])

    whole = f"{_mixed(rng, row)} {rng.choice(_MIXING)} {word()}"
    bodies = [
        f"{target}[i * {pitch} : i * {pitch} + {width}] = {whole}",
        f"{target}[i : {rows * width} : {rows}] = {whole}",
        f"{target}[i] = {total()} {rng.choice(_MIXING)} {word()}",
    ]
    return [f"for i in {rng.choice(['range({})', 'reversed(range({}))']).format(rows)}:", "    " + rng.choice(bodies)]


def _row_repeat(rng, rows, width, size):
    """A `repeat` whose counter picks rows or columns, up or down, which the iteration before may have written."""

    def line(names=("a", "a", "b", "c", "before")):
        name, at = rng.choice(names), rng.choice(["i", "i", "i + 1", "i + 2", f"{rows} - i"])
        forms = [
            f"[: {(rows + 2) * (width + 2)}].reshape({rows + 2}, -1)[{at}, {rng.randrange(3)} :][:{width}]",
            f"[({at}) * {width} + arange({width})]",
            f"[{at} + arange({width}) * {rows}]",
        ]
        return name + rng.choice(forms if len(names) > 1 else forms[1:])

    total = f"{_mixed(rng, line, 1)}.reduce({rng.choice(['+', '^', 'max'])!r})"
    target = rng.choice("bc")
    bodies = [
        f"{line([target])} = {_mixed(rng, line)}",
        f"{line([target])} = carried {rng.choice(_MIXING)} {total}",
        f"{target}[i] = {total}",
    ]
    return [
        "def step(i, carried):",
        *("    " + body for body in rng.sample(bodies, rng.randint(1, 2))),
        f"    return {rng.choice(['carried', 'carried[::-1]', '0'])} {rng.choice(_MIXING)} {line()}",
        f"c[-{width}:] = repeat({rows}, step, a[:{width}])",
    ]


def _sweeps(rng, rows, width, size):
    names = rng.choice([["b"], ["b"], ["b", "c"], ["b", "spent"]])
    lines = [f"for _ in range({rng.choice([2, 3, 7])}):"]
    for target in names:
        reach = rng.choice([1, 2, 2, 4, 11])

        def near(sources=(*names, *names, "a"), reach=reach):
            return f"{rng.choice(sources)}[{rng.randint(0, reach)}:][:{size - reach}]"

        start = rng.randint(0, reach)
        lines.append(f"    {target}[{start} : {start + size - reach}] = {near()} + {_mixed(rng, near, 1)}")
    return lines


def _columns(rng, rows, width, size):
    step, target = rng.randint(2, 5), rng.choice("bc")
    count = rng.choice([-(-size // step), size // step, size // step - 1])
    starts = range(min(size - (count - 1) * step, step + 2))

    def column():
        return f"{rng.choice([target, target, 'a', 'before'])}[{rng.choice(starts)}::{step}][:{count}]"

    chosen = rng.choices(starts, k=rng.randint(1, step))
    return [f"{target}[{at} : {at + (count - 1) * step + 1} : {step}] = {_mixed(rng, column, 1)}" for at in chosen]
