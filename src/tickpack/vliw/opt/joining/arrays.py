"""Lay the words of several values end to end, in the simplest form."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from tickpack.vliw.ir.graph import Builder, Node
from tickpack.vliw.opt import views
from tickpack.vliw.opt.algebra import Algebra
from tickpack.vliw.opt.strides import as_grid


def end_to_end(builder: Builder, parts: Sequence[Node], length: int) -> Node:
    """Each part fills `length` words. The result is a single word if they are all that word."""
    if all(part is parts[0] for part in parts) and parts[0].length == 1:
        return parts[0]
    if all(part.op in ("const", "literal") for part in parts):
        rows = (part.data if part.op == "literal" else (part.data,) for part in parts)
        return _constants(builder, [word for row in rows for word in row * (length // len(row))])
    pieces = []
    for source, same in groupby(parts, key=lambda part: part.args[0] if part.op in ("view", "take") else part):
        positions = [at for part in same for at in _positions(part) * (length // part.length)]
        pieces.append(views.pick(builder, source, np.array(positions)))
    return builder.node("concat", *pieces, length=len(parts) * length) if pieces[1:] else pieces[0]


def _positions(part: Node) -> list[int]:
    if part.op == "view":
        return [part.data.at(element) for element in range(part.length)]
    return list(part.data if part.op == "take" else range(part.length))


def _constants(builder: Builder, words: list[int]) -> Node:
    """Evenly spaced words are spelt with `arange`, which other passes can follow."""
    if (where := as_grid(np.array(words))) is None or len(where.shape) > 1:
        return builder.node("literal", data=tuple(words), length=len(words))
    algebra, counting = Algebra(builder), builder.node("arange", length=len(words))
    return algebra.make("+", algebra.make("*", counting, builder.const(where.strides[0])), builder.const(where.start))
