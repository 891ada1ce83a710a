"""The cheapest way to do each gather, at given prices for the engines."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from tickpack.vliw.ir.cost import Cost
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt.lookups.selects import MAX_SELECTED_WORDS, is_known_at_start
from tickpack.vliw.opt.lookups.sites import Site, neighbours
from tickpack.vliw.opt.lookups.tables import RECORD_WORDS, Table, table_for

MOST_ROWS = 4096


class Way(Enum):
    LOAD = "a load for each lane"
    SELECT = "a tree of selects"
    COPY = "a load from a copy of the table that is already finished"
    RECORD = "a load that also brings the words of other gathers, from a table or from where they are"


@dataclass(frozen=True)
class Choice:
    site: Site
    way: Way
    table: Table | None = None
    child: Site | None = None
    siblings: tuple[Site, ...] = ()
    """For a record of words whose indices differ by constants: their sites in order, its own among them."""

    @property
    def loaded(self) -> list[Site]:
        """The sites that it loads from where their words are."""
        return [] if self.table or self.way is Way.SELECT else [self.site, *self.siblings, *filter(None, [self.child])]


class Work(NamedTuple):
    arithmetic: float
    loads: float
    selects: float


Plan = tuple[Choice, ...]


class Chooser:
    def __init__(self, sites: list[Site], machine: Machine, memory_size: int, *, tabulate: bool) -> None:
        self.machine, self.memory_size = machine, memory_size
        self.chains = _chains(sites)
        self.options = {
            site: list(self._options(site, child, tabulate))
            for chain in self.chains
            for site, child in zip(chain, [*chain[1:], None], strict=True)
        }
        sharers = Counter(_set_up(choice) for options in self.options.values() for choice in options)
        self.work = {
            choice: self._work(choice, sharers[_set_up(choice)])
            for options in self.options.values()
            for choice in options
        }

    def _options(self, site: Site, child: Site | None, tabulate: bool) -> Iterator[Choice]:
        in_memory, rows = site.table.op == "memory", 1 << len(site.bits)
        # Each word that a select can pick is kept as a vector.
        if 1 << len(site.lane_bits) <= min(self.machine.scratch // 6 // self.machine.lanes, MAX_SELECTED_WORDS):
            yield Choice(site, Way.SELECT)
        yield Choice(site, Way.LOAD)
        if tabulate and child and self._fits_one_load(site, child):
            yield Choice(site, Way.RECORD, None, child)
        if not tabulate or not _is_there_at_start(site):
            return
        if not in_memory or (site.finish and site.atoms and rows <= min(MOST_ROWS, site.gather.length)):
            yield Choice(site, Way.COPY, table_for(site, None))
        has_room = self.machine.lanes >= RECORD_WORDS and rows <= min(MOST_ROWS, site.gather.length)
        if child and site.atoms and has_room and _is_there_at_start(child):
            yield Choice(site, Way.RECORD, table_for(site, child), child)

    def _fits_one_load(self, site: Site, child: Site) -> bool:
        """Whether the child's words always lie beside the site's, as in the last steps of a binary search."""
        if site.table.op != "memory" or child.table is not site.table or not set(site.bits) < set(child.bits):
            return False
        near, lanes = neighbours(site, child), self.machine.lanes
        first, last = (site.table.data[0].address + index - near.own for index in site.extent)
        return max(near.own + 1, near.kept) <= lanes and first >= 0 and last + lanes <= self.memory_size

    def _work(self, choice: Choice, sharers: int) -> Work:
        site, lanes = choice.site, self.machine.lanes
        words, vectors = site.gather.length, -(-site.gather.length // lanes)
        if choice.way is Way.SELECT:
            rows = min(1 << len(site.lane_bits), 2 * site.table.length)
            conditions = sum(bit.atom.facts.high > 1 for bit in site.lane_bits)
            return Work(rows * (lanes + 1) / sharers + conditions * words, 0, (rows - 1) * vectors)
        if choice.table is None:
            finishes = sum(each.finish is not None for each in choice.loaded)
            selects = neighbours(site, choice.child).kept * vectors if choice.child else 0
            stored = site.table.length * (site.table.op != "memory") / sharers
            return Work(words * (1 + finishes) + stored, words + stored / lanes, selects)
        set_up = choice.table.length / sharers
        return Work(words + set_up * (1 + 2 / lanes), words + set_up / lanes, 2 * vectors if choice.child else 0)

    def cheapest(self, load_price: float, flow_price: float, banned: frozenset[Table]) -> Plan:
        """A price is that of a cycle of the engine, where a cycle of arithmetic costs 1."""
        plan: list[Choice] = []
        for number, chain in enumerate(self.chains):
            # Alike chains would all tip at the same price, so each sees a slightly different one.
            tilt = 1 + (0.618 * number % 1 - 0.5) * 0.5 * (number > 0)
            best: list[tuple[float, Plan]] = [(0.0, ())] * (len(chain) + 2)
            for index in reversed(range(len(chain))):
                offers = []
                for choice in self.options[chain[index]]:
                    if choice.table not in banned:
                        cost = self.cost([choice])
                        price = cost.arithmetic_cycles + load_price * tilt * cost.load_cycles
                        later_price, later = best[index + (2 if choice.child else 1)]
                        offers.append((price + flow_price * cost.flow_cycles + later_price, (choice, *later)))
                best[index] = min(offers, key=lambda offer: offer[0])
            plan += best[0][1]
        return tuple(plan)

    def tables_from(self, length: int) -> set[Table]:
        """The tables of this length and more."""
        return {choice.table for choice in self.work if choice.table and choice.table.length >= length}

    def cost(self, choices: list[Choice] | Plan) -> Cost:
        arithmetic, loads, selects = map(sum, zip(*(self.work[choice] for choice in choices), strict=True))
        return Cost(self.machine, arithmetic=arithmetic, loads=loads, selects=selects)


def _set_up(choice: Choice) -> object:
    """What a choice prepares once, however many gathers use it."""
    site = choice.site
    return choice.table or (site.table, site.finish, site.constant, tuple(bit.weight for bit in site.bits))


def _is_there_at_start(site: Site) -> bool:
    """Whether the words that it gathers can be copied before anything else happens, and their rows be listed."""
    return is_known_at_start(site.table) and (not site.atoms or 1 << len(site.bits) <= MOST_ROWS)


def _chains(sites: list[Site]) -> list[list[Site]]:
    """Runs of gathers in which each index has the bits of the one before, and one more."""
    chains: list[list[Site]] = []
    open_ends: dict[tuple[frozenset[object], int], list[Site]] = {}
    for site in sites:
        atoms, length = site.atoms or frozenset(), site.gather.length
        keys = [(atoms - {bit.atom}, length) for bit in reversed(site.bits) if bit.atom.length == length]
        chain = next((open_ends.pop(key) for key in keys if key in open_ends), None)
        if chain is None:
            chains.append(chain := [])
        chain.append(site)
        if atoms:
            open_ends[atoms, length] = chain
    return chains
