"""How the rows of a plan's tables lie in memory: end to end, or nested; and which records carry a pointer.

A walk that loads a record every second step has two new bits for each address. With rows end to end that address is
`4 * address + 6 * first + 3 * second + constant`: three multiply-adds, or one and three selects. In a *nested* layout
the four records that can follow a record lie around it, one and two pitches to either side:

    [first=0, second=0]  [0, 1]  [the record before]  [1, 1]  [1, 0]

The address is then `address + select(first, -pitch, pitch) * (second - 2)`: one multiply-add and one select, since
`word | -2` gives `second - 2` for the price of `word & 1`. Each level takes five times the room of the one inside it.

A nested address is no longer a sum of the bits, so no index can be made from it. If one is wanted later, the last
record carries its share of that index or address in a spare word, its *pointer*. So does a record of a table laid end
to end, if the later weights are not multiples of its own, as in a binary search of 1,000 words.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.graph import Node
from tickpack.vliw.opt.lookups.addresses import common_factor
from tickpack.vliw.opt.lookups.choose import Choice, Plan, Way
from tickpack.vliw.opt.lookups.tables import RECORD_WORDS, Table, row_weights

_CELLS = 5  # a record, and the four that can follow it
_FEWEST_POINTED_BITS = 3  # a pointer takes a select and an addition, so it must save more than those

Ints = NDArray[np.int64]


class Level(NamedTuple):
    table: Table
    row_weights: tuple[int, ...]  # what each bit, the earliest first, adds to the row's number

    def settings(self) -> Ints:
        """For each row, the value of each bit."""
        rows = np.arange(self.table.rows)
        return np.stack([(rows // abs(weight) + (weight < 0)) % 2 for weight in self.row_weights], axis=1)


@dataclass(frozen=True)
class Layout:
    """One table with its rows end to end, or several nested ones, outermost first."""

    levels: tuple[Level, ...]
    width: int  # of a row
    is_nested: bool = False

    @property
    def top_bits(self) -> int:
        """How many of the earliest bits choose among the outermost nests."""
        return len(self.levels[0].row_weights) - 2 if self.is_nested else 0

    @property
    def length(self) -> int:
        return self.pitch(-1) << self.top_bits if self.is_nested else self.width * self.levels[0].table.rows

    def pitch(self, level: int) -> int:
        return int(self.width * _CELLS ** (len(self.levels) - 1 - level))

    def centres(self, starts: Sequence[int]) -> tuple[int, list[int]]:
        """The address of an outermost nest's centre, as a constant and a weight for each of the top bits.

        `starts` has the layout's address, or that of each half if they lie apart.
        """
        weights = [self.pitch(-1) << place for place in reversed(range(self.top_bits))]
        if len(starts) == 2:
            weights[0] = starts[1] - starts[0]
        return starts[0] + (self.pitch(-1) - self.width) // 2, weights

    def row_addresses(self, level: int, starts: Sequence[int]) -> Ints:
        if not self.is_nested:
            return starts[0] + self.width * np.arange(self.levels[0].table.rows)
        bits, (centre, weights) = self.levels[level].settings(), self.centres(starts)
        first, second = bits[:, self.top_bits :: 2], bits[:, self.top_bits + 1 :: 2]
        pitches = np.array([self.pitch(outer) for outer in range(level + 1)])
        steps: Ints = ((1 - 2 * first) * (second - 2)) @ pitches
        return centre + bits[:, : self.top_bits] @ np.array(weights, np.int64) + steps

    def runs(self, level: int, starts: Sequence[int]) -> tuple[tuple[int, int], ...]:
        """The words of one nested level, so that its loads wait for no other's stores."""
        rows = np.sort(self.row_addresses(level, starts)).tolist() if self.is_nested else ()
        return tuple((row, row + self.width - 1) for row in rows)


class Seat(NamedTuple):
    """Where the table of one choice lies."""

    layout: Layout
    level: int
    has_pointer: bool


Seating = dict[Choice, Seat]


def seatings(plan: Plan, indices: list[dict[Node, int]], lanes: int) -> Iterator[Seating]:
    """The layouts worth trying, the smallest first. `indices` has the weights of each sum that is wanted as it is."""
    runs = _runs(plan)
    has_spare_word = lanes > RECORD_WORDS
    ends = {run[-1]: later for run in runs if has_spare_word and (later := _later_sum(run[-1], plan, indices))}
    irregular = {
        choice
        for choice, later in ends.items()
        if len(choice.site.bits) >= _FEWEST_POINTED_BITS and common_factor(row_weights(choice.site), later) is None
    }
    yield end_to_end(plan)
    if irregular:
        yield end_to_end(plan, irregular)
    if runs:
        yield end_to_end(plan) | _nested(runs, set(ends))


def end_to_end(plan: Plan, with_pointer: Collection[Choice] = ()) -> Seating:
    wider = {choice.table for choice in with_pointer}
    return {
        choice: Seat(Layout((_level(choice),), len(table.columns) + (table in wider)), 0, choice in with_pointer)
        for choice in plan
        if (table := choice.table)
    }


def _nested(runs: list[list[Choice]], with_pointer: set[Choice]) -> Seating:
    """A run whose tables are the first of a longer run's shares its layout."""
    sharers: dict[tuple[Level, ...], list[list[Choice]]] = {}
    for run in sorted(runs, key=len, reverse=True):
        levels = tuple(map(_level, run))
        sharers.setdefault(next((other for other in sharers if other[: len(run)] == levels), levels), []).append(run)
    seating: Seating = {}
    for levels, group in sharers.items():
        width = RECORD_WORDS + any(run[-1] in with_pointer for run in group)
        layout = Layout(levels, width, is_nested=True)
        seating |= {each: Seat(layout, n, each in with_pointer) for run in group for n, each in enumerate(run)}
    return seating


def _level(choice: Choice) -> Level:
    assert choice.table is not None
    weights = row_weights(choice.site) if choice.site.atoms and not choice.siblings else {}
    return Level(choice.table, tuple(weights[atom] for atom in sorted(weights, key=lambda atom: atom.id)))


def _runs(plan: Plan) -> list[list[Choice]]:
    """Records from tables, in runs in which each has the bits of the one before and two later ones."""
    runs: list[list[Choice]] = []
    open_ends: dict[tuple[tuple[Node, ...], int], list[Choice]] = {}
    for choice in plan:
        atoms, length = tuple(bit.atom for bit in choice.site.bits), choice.site.gather.length
        if choice.table and choice.child and len(atoms) >= 2:
            run = open_ends.pop((atoms[:-2], length), None)
            if run is None:
                runs.append(run := [])
            run.append(choice)
            open_ends[atoms, length] = run
    return runs


def _later_sum(record: Choice, plan: Plan, indices: list[dict[Node, int]]) -> dict[Node, int] | None:
    """The weights of the next address or index that has all the bits of this record."""
    sums = [
        row_weights(later.site)
        if later.table and not later.siblings
        else {bit.atom: bit.weight for bit in later.site.bits}
        for later in plan[plan.index(record) + 1 :]
        if later.way is not Way.SELECT and later.site.atoms
    ]
    atoms = {bit.atom for bit in record.site.bits}
    return next((weights for weights in (*sums, *indices) if atoms <= weights.keys()), None)
