"""Reductions: vectors first, then the lanes of the last one."""

from tickpack.vliw.backend.lower.writer import Words, Writer
from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.words import Word

_VECTORS_IN_A_TREE = 4


def identity(op: str) -> int:
    return MASK if op in ("&", "min") else 0


def fold(writer: Writer, op: str, words: Words) -> Word:
    lanes = writer.lanes
    whole = len(words) // lanes * lanes
    # Small trees join a running total, so that chains stay short and few partial results wait at any time.
    partial: list[Words] = []
    for group, start in enumerate(range(0, whole, lanes)):
        partial.append(words[start : start + lanes])
        ends_tree = start + lanes == whole or (group + 1) % _VECTORS_IN_A_TREE == 0
        for _ in range(len(partial) - 1 if ends_tree else group % 2):
            partial[-2:] = [_combine(writer, op, *partial[-2:])]
            writer.run[-1].group = group
    left = [*words[whole:], *(partial[0] if partial else ())]
    while len(left) > 1:
        left = [*left[2:], *_combine(writer, op, left[:1], left[1:2])]
    return left[0]


def _combine(writer: Writer, op: str, one: Words, other: Words) -> Words:
    if op not in ("min", "max"):
        return writer.compute(op, [one, other])
    is_less = writer.compute("<", [one, other], pack=True)
    return writer.compute("select", [is_less, one, other] if op == "min" else [is_less, other, one])
