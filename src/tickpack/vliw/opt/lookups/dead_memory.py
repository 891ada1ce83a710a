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
    """Consumed buffers and the words that the kernel overwrites only after all its reads.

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

    def place(self, layouts: Iterable[Layout], sites: Iterable[Site], loaded: set[Site]) -> Places | Layout:
        """A place for each layout, or a layout that finds no room. The `loaded` sites still gather from memory."""
        price = self.price.copy()
        for site in sites:
            if site.table.op == "memory":
                low, high = reach(site.gather)
                price[low : high + 1] = np.maximum(price[low : high + 1], _BUSY if site in loaded else _SOURCE)
        places: Places = {}
        held = 0
        for layout in sorted(layouts, key=lambda layout: -layout.length):
            is_split = self.may_split and layout.top_bits and not self._cheapest(price, layout, layout.length)
            for length in [layout.length // 2] * 2 if is_split else [layout.length]:
                words = self._cheapest(price, layout, length)
                held += int((price[words.start : words.stop] >= _RESULT).sum())
                if not words or held > self.most_held:
                    return layout
                price[words.start : words.stop] = _BUSY
                places.setdefault(layout, []).append(words)
        return places

    def _cheapest(self, price: NDArray[np.int64], layout: Layout, length: int) -> range:
        """The cheapest `length` free words, or none."""
        overrun = self.lanes - layout.width if layout.width > 1 else 0  # a vload of the last record must stay in memory
        if layout.is_nested:
            length += -length % self.lanes  # its holes are stored too, in whole vectors
        totals = np.concatenate([[0], np.cumsum(price[: max(len(price) - overrun, 0)])])
        costs = totals[length:] - totals[:-length]
        if len(costs) == 0 or costs.min() >= _BUSY:
            return range(0)
        if (source := layout.levels[0].table.source_address) is not None:
            costs += (np.arange(len(costs)) % self.lanes != source % self.lanes) * (length // self.lanes * _NEW_ADDRESS)
        address = len(costs) - 1 - int(costs[::-1].argmin()) if self.may_roll else int(costs.argmin())
        return range(address, address + length)
