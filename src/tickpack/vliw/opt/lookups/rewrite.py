"""Carry out a plan for the gathers."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from tickpack.vliw.ir.depend import reach
from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import Graph, Node, Write
from tickpack.vliw.opt.forms import Form, affine_form, weighted_operands
from tickpack.vliw.opt.lookups.addresses import Sums, adds_constant, plus
from tickpack.vliw.opt.lookups.building import build, table_buffer
from tickpack.vliw.opt.lookups.choose import Choice, Plan, Way
from tickpack.vliw.opt.lookups.dead_memory import Places
from tickpack.vliw.opt.lookups.layouts import Layout, Seat, Seating
from tickpack.vliw.opt.lookups.masks import masked
from tickpack.vliw.opt.lookups.selects import finished, select_tree
from tickpack.vliw.opt.lookups.siblings import distance, first_row
from tickpack.vliw.opt.lookups.sites import Site, branch_bit, neighbours
from tickpack.vliw.opt.lookups.tables import row_weights
from tickpack.vliw.opt.uses import find_users

_CHILDREN, _POINTER = (0, 1), 2  # where a table's record has them


class Rewriter:
    def __init__(self, graph: Graph, forms: dict[Node, Form]) -> None:
        self.graph, self.builder, self.forms = graph, graph.builder, forms
        nodes = graph.nodes()
        self.users = find_users(graph, nodes)
        self.indices = {node: form for node in nodes if (form := self._index_form(node))}
        """The sums of bits that the kernel wants for themselves, not only to gather with."""

    def rewrite(self, plan: Plan, seating: Seating, places: Places) -> Graph:
        builder = self.builder
        self.seating, self.places = seating, places
        self.new: dict[Node, Node] = {}
        self.sums = Sums(builder, self.new.__getitem__)
        self.records: dict[Choice, Node] = {}
        self.nested_addresses: dict[tuple[Layout, tuple[Node, ...]], Node] = {}
        self.pointers: dict[Layout, dict[int, Node]] = {layout: {} for layout in places}
        lines = {seat.layout: choice.site.gather.line for choice, seat in reversed(seating.items())}
        self.memories = {
            layout: builder.memory(table_buffer(f"table {number}", places[layout]), builder.point())
            for number, layout in enumerate(dict.fromkeys(seat.layout for seat in seating.values()))
        }
        own = {choice.site.result: choice for choice in plan}
        parents = {choice.child.result: choice for choice in plan if choice.child}
        families = {site.result: (choice, site) for choice in plan for site in choice.siblings}

        def change(node: Node, args: tuple[Node, ...]) -> Node:
            if node in families:
                new = self._sibling(*families[node])
            elif node in own:
                new = self._gather(own[node])
            elif node in parents:
                new = self._child(parents[node])
            elif node in self.indices and self.sums.has_start_for(self.indices[node][1]):
                new = self.sums.make(self.indices[node])  # so that the index's own chain can go
            else:
                new = builder.like(node, args)
            self.new[node] = builder.stretch(new, node.length)
            return new

        graph = self.graph.rewrite(change)
        writes: list[Write] = []
        for layout, memory in self.memories.items():
            builder.line = lines[layout]
            writes += build(builder, layout, places[layout], memory, self.pointers[layout])
        return replace(graph, statements=(*writes, *graph.statements))

    def _index_form(self, node: Node) -> Form | None:
        if weighted_operands(node) is None:
            return None
        if all(user and (user.op == "gather" or weighted_operands(user)) for user in self.users[node]):
            return None
        form = affine_form(node, self.forms)
        return form if all(atom.facts.high <= 1 for atom in form[1]) else None

    def _gather(self, choice: Choice) -> Node:
        builder, site = self.builder, choice.site
        builder.line = site.gather.line
        if choice.way is Way.SELECT:
            return select_tree(builder, site, self.new.__getitem__)
        if choice.table:
            return self._from_table(choice, self.seating[choice])
        loaded = self._record_in_place(choice, choice.child) if choice.child else self._load(site)
        builder.line = site.result.line
        return finished(builder, loaded, site.finish)

    def _child(self, choice: Choice) -> Node:
        site, child = choice.site, choice.child
        assert child is not None
        condition = masked(self.new[branch_bit(site, child)])[0]
        if choice.table:
            return self.builder.node("child", self.records[choice], condition, data=_CHILDREN)
        chosen = self.builder.node("child", self.records[choice], condition, data=neighbours(site, child).children)
        return finished(self.builder, chosen, child.finish)

    def _sibling(self, choice: Choice, site: Site) -> Node:
        builder, first = self.builder, choice.siblings[0]
        builder.line = site.gather.line
        offsets = {each: n if choice.table else distance(first, each) for n, each in enumerate(choice.siblings)}
        if site is choice.site:
            own, kept = offsets[site], max(offsets.values()) + 1
            if choice.table:
                memory = self.memories[self.seating[choice].layout]
                start, end = memory.data[0].address, memory.data[0].address + memory.length
                address, span = self._scaled_index(site, kept, start - kept * first_row(choice)), (start, end - 1)
            else:
                memory, span = site.table, _hull(choice.siblings)
                address = self._scaled_index(site, 1, memory.data[0].address - own)
            data = (*span, own, kept, ())
            word = self.records[choice] = builder.node("record", memory, address, data=data, length=address.length)
        else:
            word = builder.node("field", self.records[choice], data=offsets[site])
        return word if choice.table else finished(builder, word, site.finish)

    def _scaled_index(self, site: Site, scale: int, constant: int) -> Node:
        builder, index = self.builder, site.gather.args[1]
        if site.atoms:
            own, weights = affine_form(index, self.forms)
            total = self.sums.make((scale * own + constant, {atom: scale * each for atom, each in weights.items()}))
        elif scale == 1:
            total = plus(builder, self.new[index], constant)
        else:
            total = builder.node("madd", self.new[index], builder.const(scale), builder.const(constant))
        return builder.stretch(total, index.length)

    def _load(self, site: Site) -> Node:
        builder, (table, index) = self.builder, site.gather.args
        if table.op != "memory":
            return builder.gather(self.new[table], self.new[index])
        base = table.data[0].address
        if not site.atoms and not (base and len(self.users[index]) == 1 and adds_constant(index)):
            return builder.gather(self.new[table], self.new[index])
        address = self._scaled_index(site, 1, base)
        return builder.node("fetch", self.new[table], address, data=reach(site.gather), length=index.length)

    def _record_in_place(self, choice: Choice, child: Site) -> Node:
        site, near = choice.site, neighbours(choice.site, child)
        address = self._scaled_index(site, 1, site.table.data[0].address - near.own)
        data = (*_hull([site, child]), near.own, near.kept, ())
        self.records[choice] = self.builder.node("record", site.table, address, data=data, length=address.length)
        return self.records[choice]

    def _from_table(self, choice: Choice, seat: Seat) -> Node:
        builder, site, layout = self.builder, choice.site, seat.layout
        memory, starts = self.memories[layout], [words.start for words in self.places[layout]]
        if layout.is_nested:
            address = self._nested_address(site, seat, starts)
        elif site.atoms:
            weights = {atom: weight * layout.width for atom, weight in row_weights(site).items()}
            address = self.sums.make((starts[0] - sum(min(weight, 0) for weight in weights.values()), weights))
        else:
            address = self._scaled_index(site, 1, starts[0])
        address, buffer = builder.stretch(address, site.gather.length), memory.data[0]
        span = buffer.address, buffer.address + buffer.length - 1
        if not choice.child:
            return builder.node("fetch", memory, address, data=span, length=address.length)
        data = (*span, layout.width - 1, len(_CHILDREN) + seat.has_pointer, layout.runs(seat.level, starts))
        self.records[choice] = builder.node("record", memory, address, data=data, length=address.length)
        if seat.has_pointer:
            self.sums.add_pointer([bit.atom for bit in site.bits], partial(self._pointer, choice, seat))
        return self.records[choice]

    def _nested_address(self, site: Site, seat: Seat, starts: list[int]) -> Node:
        builder, layout = self.builder, seat.layout
        *earlier, first, second = atoms = [bit.atom for bit in site.bits]
        if seat.level:
            centre = self.nested_addresses[layout, tuple(earlier)]
        else:
            constant, weights = layout.centres(starts)
            centre = self.sums.make((constant, dict(zip(earlier, weights, strict=True))))
        pitch = layout.pitch(seat.level)
        address = builder.node("madd", self._less_two(second), self._by_bit(first, pitch, -pitch), centre)
        self.nested_addresses[layout, tuple(atoms)] = address
        return address

    def _less_two(self, atom: Node) -> Node:
        """`atom - 2`. If it is a word's lowest bit and only sums use it, this takes the place of the mask."""
        bit = self.new[atom]
        is_lowest = bit.op == "&" and bit.args[1].op == "const" and bit.args[1].data == 1
        if is_lowest and all(user and weighted_operands(user) for user in self.users[atom]):
            return self.builder.node("|", bit.args[0], self.builder.const(-2))
        return self._by_bit(atom, -2, -1)

    def _by_bit(self, atom: Node, if_zero: int, if_one: int) -> Node:
        builder = self.builder
        return builder.node("select", masked(self.new[atom])[0], builder.const(if_one), builder.const(if_zero))

    def _pointer(self, choice: Choice, seat: Seat, constant: int, weights: list[int]) -> Node | None:
        """Have each record hold this sum of its bits, unless another walk has filled the spare word with another."""
        words = (constant + seat.layout.levels[seat.level].settings() @ np.array(weights)) & MASK
        column = self.builder.node("literal", data=tuple(words.tolist()), length=len(words))
        if self.pointers[seat.layout].setdefault(seat.level, column) is not column:
            return None
        return self.builder.node("field", self.records[choice], data=_POINTER)


def _hull(sites: Iterable[Site]) -> tuple[int, int]:
    lows, highs = zip(*(reach(site.gather) for site in sites), strict=True)
    return min(lows), max(highs)
