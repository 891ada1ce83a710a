"""Where a table may live."""

from collections.abc import Iterable
from itertools import dropwhile

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.depend import reach
from tickpack.vliw.ir.graph import Graph, Repeat, Role, Write, flatten
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt.lookups.layouts import Layout
from tickpack.vliw.opt.lookups.sites import Site

# What it costs to put a table on a word. A source must be loaded first; an input or a result waits in scratch.
_UNUSED, _SOURCE, _RESULT, _INPUT, _BUSY = 0, 2, 3, 16, 1 << 30
_NEW_ADDRESS = 2  # for each vector that is stored where no vector is loaded

Places = dict[Layout, list[range]]
"""The addresses that each layout takes: one run, or one for each half."""


class DeadMemory:
    """Consumed buffers and the words that the kernel overwrites only after all its reads; else the workspace.

    A loop writes results while it still gathers, so if the kernel `may_roll` only the last of them can hold a table.
    """

    def __init__(self, graph: Graph, machine: Machine, *, may_roll: bool) -> None:
        lanes = self.lanes = machine.lanes
        self.most_held, self.may_roll = machine.scratch // 3, may_roll
        # A gather from two halves seems to read all that lies between them, which only straight code can bear.
        self.may_split = not may_roll and not any(isinstance(each, Repeat) for each in graph.statements)
        nodes = graph.nodes()
        reads_first = all(node.data[1] == 0 for node in nodes if node.op == "memory")
        writes = dropwhile(lambda each: isinstance(each, Repeat) and not each.body, graph.statements)
        use_results = reads_first and not any(isinstance(each, Repeat) for each in writes)
        self.price = np.full(graph.memory_size, _BUSY, np.int64)
        changed = {node.data[0] for node in nodes if node.op == "memory" and node.data[1]}
        changed |= {write.buffer for write in flatten(graph.statements) if not isinstance(write, Repeat)}
        for buffer in graph.buffers:
            if buffer.role is Role.CONSUMED and buffer not in changed:
                self.price[buffer.address : buffer.address + buffer.length] = _UNUSED
        for write in graph.statements if use_results else ():
            if isinstance(write, Write) and write.where.strides == (1,) and not write.offset:
                low, high = reach(write)
                self.price[max(low, high - self.most_held) if may_roll else low : high + 1] = _RESULT
        readers = [(node, arg) for node in nodes if node.op != "gather" for arg in node.args]
        readers += [(node, node.args[1]) for node in nodes if node.op == "gather"]
        for reader, memory in [*readers, *((root, root) for root in graph.roots())]:
            if memory.op == "memory":
                low, high = reader.data.extent if reader.op == "view" else (0, memory.length - 1)
                words = self.price[memory.data[0].address + low : memory.data[0].address + high + 1]
                is_held = (use_results and not may_roll) or high - low < lanes
                np.maximum(words, np.where(is_held | (words == _RESULT) | (words == _INPUT), _INPUT, _BUSY), out=words)

    def place(
        self, layouts: Iterable[Layout], sites: Iterable[Site], loaded: set[Site], *, has_workspace: bool
    ) -> Places | Layout:
        """A place for each layout, or a layout that finds no room. The `loaded` sites still gather from memory."""
        price = self.price.copy()
        for site in sites:
            if site.table.op == "memory":
                low, high = reach(site.gather)
                price[low : high + 1] = np.maximum(price[low : high + 1], _BUSY if site in loaded else _SOURCE)
        places: Places = {}
        held, end = 0, len(price)
        for layout in sorted(layouts, key=lambda layout: -layout.length):
            place = self._in_dead_memory(price, layout)
            prices = np.concatenate([price[words.start : words.stop] for words in place])
            waiting = int((prices >= _RESULT).sum())
            is_good = not has_workspace or prices.sum() <= _RESULT * len(prices)
            if all(place) and held + waiting <= self.most_held and is_good:
                held += waiting
                for words in place:
                    price[words.start : words.stop] = _BUSY
            elif has_workspace:
                place = [range(end, end + self._padded(layout, layout.length))]
                end = place[0].stop
            else:
                return layout
            places[layout] = place
        return places

    def workspace(self, places: Places) -> int:
        """The words after the buffers that these places need."""
        ends = (words.stop + self._overrun(layout) for layout, place in places.items() for words in place)
        return max([len(self.price), *ends]) - len(self.price)

    def _in_dead_memory(self, price: NDArray[np.int64], layout: Layout) -> list[range]:
        """Whole if it fits, or else in halves. A range is empty if that part finds no room."""
        whole = self._cheapest(price, layout, layout.length)
        if whole or not self.may_split or not layout.top_bits:
            return [whole]
        first, rest = self._cheapest(price, layout, layout.length // 2), price.copy()
        rest[first.start : first.stop] = _BUSY
        return [first, self._cheapest(rest, layout, layout.length // 2)]

    def _padded(self, layout: Layout, length: int) -> int:
        """A nested layout's holes are stored too, in whole vectors."""
        return length + -length % self.lanes * layout.is_nested

    def _overrun(self, layout: Layout) -> int:
        """The load of the last record must stay in memory."""
        return self.lanes - layout.width if layout.width > 1 else 0

    def _cheapest(self, price: NDArray[np.int64], layout: Layout, length: int) -> range:
        """The cheapest `length` free words, or none."""
        length = self._padded(layout, length)
        totals = np.concatenate([[0], np.cumsum(price[: max(len(price) - self._overrun(layout), 0)])])
        costs = totals[length:] - totals[:-length]
        if len(costs) == 0 or costs.min() >= _BUSY:
            return range(0)
        if (source := layout.levels[0].table.source_address) is not None:
            costs += (np.arange(len(costs)) % self.lanes != source % self.lanes) * (length // self.lanes * _NEW_ADDRESS)
        address = len(costs) - 1 - int(costs[::-1].argmin()) if self.may_roll else int(costs.argmin())
        return range(address, address + length)
