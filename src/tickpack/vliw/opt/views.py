"""Build views, takes and gathers in their simplest form."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.evaluate import BrokenGraph, evaluate_constant
from tickpack.vliw.ir.facts import signed
from tickpack.vliw.ir.graph import Builder, Node, Strided, run
from tickpack.vliw.opt.algebra import Algebra, unstretched
from tickpack.vliw.opt.assume import bound
from tickpack.vliw.opt.forms import affine_form
from tickpack.vliw.opt.strides import as_grid, as_runs, compose, tidy

_LONG, _WORTH_A_PATTERN, _MOST_TAKEN = 512, 64, 1024  # words
_FEW_RUNS = 4
_MOST_KNOWN_NODES = 200


def view(builder: Builder, source: Node, where: Strided, *, keep_joined: bool = False) -> Node:
    """Those words of `source`, or the one word that they all are.

    To `keep_joined`, a long view stays one of a whole concatenation, which may then be parked as one.
    """
    keep_joined = keep_joined and where.length > _LONG
    promises = []
    while True:
        where = tidy(where) if any(where.strides) else run(where.start, 1)
        if source.op == "bounded":
            promises.append(source.data)
            source = source.args[0]
        elif source.op == "view" and (composed := compose(source.data, where)):
            source, where = source.args[0], composed
        elif source.op == "concat" and not keep_joined and (piece := _piece_holding(source, where)):
            source, where = piece
        else:
            break
    if source.op in ("literal", "take") and where.length <= source.length:
        picked = take(builder, source, [where.at(k) for k in range(where.length)])
    elif source.op == "arange" and where.length == 1:
        picked = builder.const(where.start)
    else:
        picked = builder.view(source, where)
    for low, high in promises:
        picked = bound(builder, picked, low, high)
    return picked


def take(builder: Builder, source: Node, positions: Sequence[int]) -> Node:
    if source.op == "literal":
        words = tuple(source.data[position] for position in positions)
        return (
            builder.node("literal", data=words, length=len(words)) if len(set(words)) > 1 else builder.const(words[0])
        )
    while source.op in ("take", "view"):
        at = source.data.__getitem__ if source.op == "take" else source.data.at
        source, positions = source.args[0], [at(position) for position in positions]
    regular = _regular_words(builder, source, np.array(positions))
    return regular or builder.node("take", source, data=tuple(positions), length=len(positions))


def pick(builder: Builder, source: Node, positions: NDArray[np.int64]) -> Node:
    """The words at these positions, as a view if they are regular."""
    where = as_grid(positions)
    words = view(builder, source, where) if where else take(builder, source, positions.tolist())
    return builder.stretch(words, len(positions))


def _regular_words(builder: Builder, source: Node, positions: NDArray[np.int64]) -> Node | None:
    """Those words as a view, or as a few long ones end to end, which loops and vectors can follow."""
    where = as_grid(positions)
    if where and (len(where.shape) == 1 or where.length >= _WORTH_A_PATTERN):
        return view(builder, source, where)
    if len(positions) >= _WORTH_A_PATTERN and (runs := as_runs(positions, _FEW_RUNS)):
        parts = (builder.stretch(view(builder, source, each), each.length) for each in runs)
        return builder.node("concat", *parts, length=len(positions))
    return None


def gather(algebra: Algebra, table: Node, index: Node) -> Node:
    builder = algebra.builder
    if unstretched(table).length == 1:
        return unstretched(table)
    if where := fixed_positions(algebra, index, table.length):
        return view(builder, table, where)
    if (positions := _known_words(index)) is not None and positions.max() < table.length:
        if regular := _regular_words(builder, table, positions):
            return regular
        if index.op == "literal" or index.length <= _MOST_TAKEN:
            return take(builder, table, positions.tolist())
    if table.op == "bounded":
        return bound(builder, gather(algebra, table.args[0], index), *table.data)
    index = unstretched(index)
    if table.op == "arange":
        return bound(builder, index, 0, table.length - 1)
    if table.op == "view" and table.args[0].op == "memory" and table.data.strides == (1,):
        index = algebra.make("+", bound(builder, index, 0, table.length - 1), builder.const(table.data.start))
        table = table.args[0]
    return builder.gather(table, index)


def _known_words(node: Node) -> NDArray[np.int64] | None:
    """Its words, if they are made of constants alone."""
    seen, pending = {node}, [node]
    while pending:
        top = pending.pop()
        if (not top.args and top.op not in ("const", "literal", "arange")) or len(seen) > _MOST_KNOWN_NODES:
            return None
        pending += set(top.args) - seen
        seen.update(top.args)
    try:
        return evaluate_constant(node).astype(np.int64)
    except BrokenGraph:  # a broken promise, which eager mode reports
        return None


def fixed_positions(algebra: Algebra, index: Node, limit: int) -> Strided | None:
    """The positions that `index` names, if it is affine in one `arange` and stays below `limit`."""
    constant, atoms = affine_form(index, algebra.forms)
    where = run(constant, index.length, 0)
    for atom, coefficient in atoms.items():
        counting = atom.args[0] if atom.op == "view" else atom
        if len(atoms) > 1 or counting.op != "arange" or atom.length != index.length:
            return None
        start, shape, strides = atom.data if atom.op == "view" else run(0, atom.length)
        step = signed(coefficient)
        where = Strided(signed(constant) + start * step, shape, tuple(stride * step for stride in strides))
    low, high = where.extent
    return where if low >= 0 and high < limit else None


def _piece_holding(concat: Node, where: Strided) -> tuple[Node, Strided] | None:
    low, high = where.extent
    for piece in concat.args:
        if low < piece.length:
            return (piece, where._replace(start=where.start - where.extent[0] + low)) if high < piece.length else None
        low, high = low - piece.length, high - piece.length
    return None
