"""Carry out a plan for the gathers."""

from dataclasses import replace

from tickpack.vliw.ir.graph import Buffer, Graph, Node
from tickpack.vliw.ir.timeline import reach
from tickpack.vliw.opt.forms import Form, affine_form, weighted_operands
from tickpack.vliw.opt.lookups.addresses import Sums, adds_constant, plus
from tickpack.vliw.opt.lookups.choose import Choice, Plan, Way
from tickpack.vliw.opt.lookups.masks import masked
from tickpack.vliw.opt.lookups.selects import finished, select_tree
from tickpack.vliw.opt.lookups.sites import Site
from tickpack.vliw.opt.lookups.tables import Table, branch_bit, build, row_weights
from tickpack.vliw.opt.uses import find_users


class Rewriter:
    def __init__(self, graph: Graph, forms: dict[Node, Form]) -> None:
        self.graph, self.builder, self.forms = graph, graph.builder, forms
        self.users = find_users(graph, graph.nodes())

    def rewrite(self, plan: Plan, buffers: dict[Table, Buffer]) -> Graph:
        builder = self.builder
        self.new: dict[Node, Node] = {}
        self.sums = Sums(builder, self.new.__getitem__)
        writes = {}
        for choice in plan:
            if choice.table and choice.table not in writes:
                builder.line = choice.site.gather.line
                writes[choice.table] = build(builder, choice.table, buffers[choice.table])
        self.tables = {table: builder.memory(write.buffer, write.point) for table, write in writes.items()}
        own = {choice.site.result: choice for choice in plan}
        parents = {choice.child.result: choice for choice in plan if choice.child}
        self.records: dict[Site, Node] = {}

        def change(node: Node, args: tuple[Node, ...]) -> Node:
            if node in own:
                new = self._gather(own[node])
            elif node in parents and (child := parents[node].child):
                site = parents[node].site
                new = builder.node(
                    "child", self.records[site], masked(self.new[branch_bit(site, child)])[0], data=(0, 1)
                )
            else:
                new = self._index(node) or builder.like(node, args)
            self.new[node] = builder.stretch(new, node.length)
            return new

        graph = self.graph.rewrite(change)
        return replace(graph, statements=(*writes.values(), *graph.statements))

    def _gather(self, choice: Choice) -> Node:
        builder, site = self.builder, choice.site
        builder.line = site.gather.line
        table, index = (self.new[arg] for arg in site.gather.args)
        if choice.way is Way.SELECT:
            return select_tree(builder, site, self.new.__getitem__)
        if choice.table is None:
            loaded = self._load(site) if table.op == "memory" and index.op != "steps" else builder.gather(table, index)
            builder.line = site.result.line
            return finished(builder, loaded, site.finish)

        memory, width = self.tables[choice.table], len(choice.table.columns)
        buffer = memory.data[0]
        if site.atoms:
            weights = {atom: weight * width for atom, weight in row_weights(site).items()}
            address = self.sums.make((buffer.address - sum(min(weight, 0) for weight in weights.values()), weights))
        else:
            address = plus(builder, index, buffer.address)
        address = builder.stretch(address, index.length)
        span = buffer.address, buffer.address + buffer.length - 1
        if choice.way is Way.RECORD:
            return self.records.setdefault(
                site, builder.node("record", memory, address, data=(*span, 2, 2), length=index.length)
            )
        return builder.node("fetch", memory, address, data=span, length=index.length)

    def _load(self, site: Site) -> Node:
        builder, index, base = self.builder, site.gather.args[1], site.table.data[0].address
        if site.atoms:
            constant, weights = affine_form(index, self.forms)
            address = self.sums.make((constant + base, weights))
        elif base and len(self.users[index]) == 1 and adds_constant(index):
            address = plus(builder, self.new[index], base)
        else:
            return builder.gather(self.new[site.table], self.new[index])
        address = builder.stretch(address, index.length)
        return builder.node("fetch", self.new[site.table], address, data=reach(site.gather), length=index.length)

    def _index(self, node: Node) -> Node | None:
        """An index that the kernel wants for itself is also made from an address, so that its own chain can go."""
        if weighted_operands(node) is None or not self.sums.made:
            return None
        if all(user and (user.op == "gather" or weighted_operands(user)) for user in self.users[node]):
            return None
        form = affine_form(node, self.forms)
        is_of_bits = all(atom.facts.high <= 1 for atom in form[1])
        return self.sums.make(form) if is_of_bits and self.sums.nearest(form[1]) else None
