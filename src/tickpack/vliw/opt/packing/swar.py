"""SIMD within a register: copies, masks, shifts, sums and differences of narrow elements, on the packed words."""

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import Node, Strided
from tickpack.vliw.opt.packing.pieces import in_words
from tickpack.vliw.opt.packing.requests import Requests, Steps
from tickpack.vliw.opt.strides import compose, tidy

_DEEPEST = 6  # past this, unpacking once costs less than keeping carries apart in each sum


def side_by_side(requests: Requests, node: Node, lanes: list[Strided], depth: int = 0) -> Steps:
    """Words whose k-th lane has the low bits of the node at `lanes[k]`; None if that is no cheaper than unpacking."""
    bits = 32 // len(lanes)
    mask = (1 << bits) - 1
    ones, operate = MASK // mask, requests.operate
    if node.length == 1:
        return operate("*", operate("&", (yield from requests.all_of(node)), mask), ones)
    if node.op == "view":
        inner = [layout for lane in lanes if (layout := compose(node.data, lane))]
        return (yield from side_by_side(requests, node.args[0], inner, depth)) if len(inner) == len(lanes) else None
    if requests.survey.bits(node) == bits and requests.survey.per_word(node) == len(lanes):
        return (yield from _copied(requests, node, lanes))
    is_shift = node.op in ("<<", ">>") and node.args[1].op == "const"
    if depth == _DEEPEST or not (node.op in ("&", "|", "^", "+", "-") or is_shift):
        return None
    if node.op == ">>" and not _is_narrow(requests, node.args[0], bits):
        return None
    a = yield from side_by_side(requests, node.args[0], lanes, depth + 1)
    if a and is_shift:
        count = min(node.args[1].data, bits)
        return operate(
            "&", operate(node.op, a, count), (mask << count & mask if node.op == "<<" else mask >> count) * ones
        )
    b = a and (yield from side_by_side(requests, node.args[1], lanes, depth + 1))
    if not b:
        return None
    if node.op in ("&", "|", "^"):
        return operate(node.op, a, b)
    # The top bit of each lane is worked out apart, so that no carry or borrow leaves its lane.
    tops = ones << bits - 1
    differ, low = operate("&", operate("^", a, b), tops), operate("&", b, ~tops)
    if node.op == "+":
        return operate("^", operate("+", operate("&", a, ~tops), low), differ)
    return operate("^", operate("-", operate("|", a, tops), low), operate("^", differ, tops))


def _is_narrow(requests: Requests, node: Node, bits: int) -> bool:
    while node.op == "view":
        node = node.args[0]
    return requests.survey.bits(node) <= bits or node.facts.high >> bits == 0


def _copied(requests: Requests, node: Node, lanes: list[Strided]) -> Steps:
    first, count = tidy(lanes[0]), len(lanes)
    columns = in_words(first, count)
    if not columns or any(tidy(lane) != first._replace(start=first.start + k) for k, lane in enumerate(lanes)):
        return None
    words, shift = (yield from requests.words(node, columns)), first.start % count * (32 // count)
    if not shift:
        return words
    following = yield from requests.words(node, columns._replace(start=columns.start + 1))
    return requests.operate("|", requests.operate(">>", words, shift), requests.operate("<<", following, 32 - shift))
