"""Loads and stores at computed addresses."""

from tickpack.vliw.backend.lower.writer import Words, Writer
from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.words import Access, Block, Word


def offset_by(writer: Writer, words: Words, distance: int) -> Words:
    if distance & MASK == 0:
        return words
    return writer.compute("+", [words, [writer.constant(distance)] * len(words)], overhead="address")


def fetch(writer: Writer, addresses: Words, access: Access) -> list[Word]:
    return [writer.make("load", "load", address, access=access) for address in addresses]


def scatter(writer: Writer, addresses: Words, words: Words, access: Access, group: int) -> None:
    for pair in zip(addresses, words, strict=True):
        store = writer.emit("store", "store", None, *pair)
        store.access, store.group = access, group


class Records:
    """A record for each lane, landed by vloads in overlapping windows so that the first `kept` words of each survive.

    Lanes take turns among `kept` windows, and each lands at its own lane's offset. So a window lines up with a packed
    condition, and one vselect between it and itself, shifted, chooses for all its lanes. With two words kept:

        window 0:  a0 a1 c0 c1 e0 e1 g0 g1
        window 1:     b0 b1 d0 d1 f0 f1 h0 h1

    Each load covers the other words of the one before it in its window, which must have been used by then.
    """

    def __init__(self, writer: Writer, count: int, kept: int) -> None:
        self.writer, self.count, self.kept = writer, count, kept
        self.windows = [Block(max(count, kept) - 1 + writer.machine.lanes) for _ in range(min(count, kept))]

    def land(self, lane: int, address: Word, access: Access) -> Word:
        """Load this lane's record, and give its first word."""
        start = Word(self.windows[lane % self.kept], lane)
        self.writer.emit("load", "vload", start, address, lanes=self.writer.machine.lanes).access = access
        return start

    def field(self, offset: int) -> list[Word]:
        return [Word(self.windows[lane % self.kept], lane + offset) for lane in range(self.count)]

    def choose(self, conditions: Words, if_zero: int, otherwise: int) -> list[Word]:
        condition = self.writer.vector(conditions)
        arms = [(Word(window, otherwise), Word(window, if_zero)) for window in self.windows]
        chosen = [self.writer.make("flow", "vselect", condition, *pair, lanes=self.count) for pair in arms]
        return [chosen[lane % self.kept].shifted(lane) for lane in range(self.count)]
