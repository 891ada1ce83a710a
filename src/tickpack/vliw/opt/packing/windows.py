"""Indices that are one computed word plus constant strides, as a row that a loop's counter picks is."""

import math
from itertools import pairwise
from typing import NamedTuple

from tickpack.vliw.ir.facts import SIGN, signed
from tickpack.vliw.ir.graph import Builder, Node, Strided, run
from tickpack.vliw.opt.forms import Form, affine_form
from tickpack.vliw.opt.strides import compose, tidy


class Window(NamedTuple):
    moving: dict[Node, int]
    """Single words, each with its coefficient. Their sum is added to every position."""
    where: Strided

    def is_aligned(self, planes: int) -> bool:
        """Whether it moves by whole words, and by too little to wrap."""
        reach = sum(abs(coefficient) * atom.facts.high for atom, coefficient in self.moving.items())
        return reach < SIGN and not any(coefficient % planes for coefficient in self.moving.values())


def as_window(index: Node, forms: dict[Node, Form]) -> Window | None:
    moving: dict[Node, int] = {}
    start, ramps = 0, []
    pending = [(index, 1, run(0, index.length))]
    while pending:
        node, weight, where = pending.pop()
        constant, atoms = affine_form(node, forms)
        start += constant * weight
        for atom, coefficient in atoms.items():
            if atom.length == 1:
                moving[atom] = signed((moving.get(atom, 0) + coefficient * weight) % (1 << 32))
            elif atom.op == "arange":
                start += where.start * coefficient * weight
                ramps.append((tidy(where), signed(coefficient * weight % (1 << 32))))
            elif atom.op == "view" and (inner := compose(atom.data, where)):
                pending.append((atom.args[0], coefficient * weight, inner))
            else:
                return None
    shape = _common_shape([where for where, _ in ramps], index.length)
    if shape is None:
        return None
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    strides = (sum((where.at(step) - where.start) * factor for where, factor in ramps) for step in steps)
    return Window(moving, Strided(signed(start % (1 << 32)), shape, tuple(strides)))


def _common_shape(layouts: list[Strided], length: int) -> tuple[int, ...] | None:
    blocks = {math.prod(where.shape[axis:]) for where in layouts for axis in range(len(where.shape))}
    sizes = sorted({1, length, *blocks})
    if any(larger % smaller for smaller, larger in pairwise(sizes)):
        return None
    return tuple(larger // smaller for smaller, larger in pairwise(sizes))[::-1] or (1,)


def positions(builder: Builder, base: Node, where: Strided) -> Node:
    """The index `base + where`, spelt as the tracer spells it."""
    index = builder.node("+", base, builder.const(where.start))
    for axis, (size, stride) in enumerate(zip(where.shape, where.strides, strict=True)):
        if size > 1:
            ramp = builder.node("*", builder.node("arange", length=size), builder.const(stride))
            spread = Strided(0, where.shape, tuple(int(other == axis) for other in range(len(where.shape))))
            index = builder.node("+", index, builder.view(ramp, tidy(spread)))
    return index
