"""Loads and stores at computed addresses."""

from tickpack.vliw.backend.lower.writer import Words, Writer, spread
from tickpack.vliw.ir.words import Access, Block, Word


def offset_by(writer: Writer, words: Words, distance: int) -> Words:
    if distance == 0:
        return words
    return writer.compute("+", [words, [writer.constant(distance)] * len(words)], overhead="address")


def fetch(writer: Writer, addresses: Words, access: Access, displacement: int = 0) -> list[Word]:
    """A vload costs the same slot as a load, and leaves a word that is a little further on at a known place."""
    if displacement == 0:
        return [writer.make("load", "load", address, access=access) for address in addresses]
    lanes = writer.machine.lanes
    return [writer.make("load", "vload", at, lanes=lanes, access=access).shifted(displacement) for at in addresses]


def fetch_consecutive(writer: Writer, addresses: Words, count: int, access: Access) -> list[Word]:
    """`count` words from one address, or one word from each."""
    if len(addresses) == count:
        return fetch(writer, addresses, access)
    return spread(writer.make("load", "vload", addresses[0], lanes=count, access=access), count)


def scatter(writer: Writer, addresses: Words, words: Words, access: Access, group: int) -> None:
    """One word to each address, or a whole vector to one."""
    if len(addresses) == len(words):
        stores = [writer.emit("store", "store", None, *pair) for pair in zip(addresses, words, strict=True)]
    else:
        stores = [writer.emit("store", "vstore", None, addresses[0], writer.vector(words), lanes=len(words))]
    for store in stores:
        store.access, store.group = access, group


class Records:
    """A vector of records `[child 0, child 1, own word]`, landed so that two vselects can pick every lane's child.

    Even lanes land in one window and odd lanes in another, each at its own lane's offset. So a window holds the
    pairs of children side by side, and lines up with a packed condition. Each load covers the own word of the one
    before it, which must have been used by then.
    """

    def __init__(self, writer: Writer, count: int) -> None:
        self.writer, self.count = writer, count
        self.windows = [Block(count - 1 + writer.machine.lanes) for _ in range(min(count, 2))]

    def land(self, lane: int, address: Word, access: Access) -> Word:
        """Load this lane's record, and give its own word."""
        start = Word(self.windows[lane % 2], lane)
        self.writer.emit("load", "vload", start, address, lanes=self.writer.machine.lanes).access = access
        return start.shifted(2)

    def choose(self, conditions: Words) -> list[Word]:
        condition = self.writer.vector(conditions)
        chosen = [
            self.writer.make("flow", "vselect", condition, Word(window, 1), Word(window), lanes=self.count)
            for window in self.windows
        ]
        return [chosen[lane % 2].shifted(lane) for lane in range(self.count)]
