"""Lay words out in memory in any order, with one store for each vector's worth."""

from tickpack.vliw.expert.assembler import Assembler
from tickpack.vliw.expert.words import Words


class Table:
    """Stages rows of memory in scratch. Rows start at `origin` and at every whole number of vectors from it."""

    def __init__(self, code: Assembler, origin: int = 0) -> None:
        self.code, self.origin = code, origin
        self._rows: dict[int, Words] = {}

    def __getitem__(self, address: int) -> Words:
        """The word that will go to `address`, to be given as `into`."""
        offset = (address - self.origin) % self.code.lanes
        if address - offset not in self._rows:
            self._rows[address - offset] = self.code.window(self.code.lanes)
        return self._rows[address - offset][offset]

    def store(self, below: int | None = None) -> None:
        """Store the rows that were touched, or those that end before `below`. Their other words become junk."""
        for address in sorted(self._rows):
            if below is None or address + self.code.lanes <= below:
                self.code.store(address, self._rows.pop(address))
