"""Kernels that are refused before any code is written for them."""

from tickpack.common.errors import TickpackError
from tickpack.vliw.backend.errors import DoesNotFitError
from tickpack.vliw.backend.lower.plan import Piece
from tickpack.vliw.ir.graph import GATHERS, Node, Role
from tickpack.vliw.ir.structure import Structure
from tickpack.vliw.ir.timeline import reach

MAX_STRAIGHT_WORDS = 4_000_000  # computed by code that is written out in full
MAX_STRAIGHT_STATEMENT = 1 << 17  # words; to order more, and then find that they do not fit, takes minutes


class Size:
    """Counts the words that the program's code computes. `left_straight` says why a long step was not rolled."""

    def __init__(self, left_straight: str) -> None:
        self.left_straight, self.words = left_straight, 0

    def add_statement(self, words: int) -> None:
        if self.left_straight and words > MAX_STRAIGHT_STATEMENT:
            raise TickpackError(
                f"a statement of {words:,} words could not become a loop, as {self.left_straight}, and is past the "
                f"limit of {MAX_STRAIGHT_STATEMENT:,} for straight code. An unused Consumed buffer as long may help"
            )
        self.add(words)

    def add(self, words: int) -> None:
        self.words += words
        if self.words > MAX_STRAIGHT_WORDS:
            why = f"; a long statement could not become a loop, as {self.left_straight}" if self.left_straight else ""
            raise TickpackError(
                f"this kernel unrolls past the limit of {MAX_STRAIGHT_WORDS:,} word operations{why}. "
                f"Use whole-array operations or `repeat` in place of long Python loops"
            )


def check_in_place_gathers(pieces: list[Piece], structure: Structure, scratch: int) -> None:
    """Refuse at once a write that must all wait in scratch, since any word of it may yet be gathered."""
    buffers = structure.graph.buffers
    for step in (portion.step for piece in pieces for portion in piece.portions):
        if isinstance(step.action, Node) or step.length <= scratch:
            continue
        spare = sum(b.length for b in buffers if b.role is not Role.IN and b != step.action.buffer)
        low, high = reach(step.action)
        for node in structure.upstream(list(step.inputs)):
            if node.op in GATHERS and node.length == step.length and node.args[0].data[0] == step.action.buffer:
                waiting = min(step.length, min(high, reach(node)[1]) - max(low, reach(node)[0]) + 1) - spare
                if waiting > scratch:
                    raise DoesNotFitError(waiting, scratch)
