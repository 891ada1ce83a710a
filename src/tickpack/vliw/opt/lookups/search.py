"""Try the engines' prices over a wide range, and keep the plan whose graph has the best estimate."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import product

from tickpack.vliw.ir.cost import critical_path, estimate_graph
from tickpack.vliw.ir.depend import merge_spans, reach
from tickpack.vliw.ir.graph import ELEMENTWISE, Graph, Node, Role, stores
from tickpack.vliw.ir.lengths import has_long_work
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt.balance import balance
from tickpack.vliw.opt.forms import Form
from tickpack.vliw.opt.lookups.choose import Chooser, Plan
from tickpack.vliw.opt.lookups.dead_memory import DeadMemory, Places
from tickpack.vliw.opt.lookups.derived import gather_from_sources
from tickpack.vliw.opt.lookups.layouts import Layout, Seating, end_to_end, seatings
from tickpack.vliw.opt.lookups.masks import spell_bits_by_mask
from tickpack.vliw.opt.lookups.rewrite import Rewriter
from tickpack.vliw.opt.lookups.siblings import join_siblings
from tickpack.vliw.opt.lookups.sites import Site, find_sites
from tickpack.vliw.opt.lookups.tables import Table
from tickpack.vliw.options import Options

_PRICES = (0.01, 0.05, 0.1, 0.17, 0.3, 0.5, 1, 2, 8)
_NODE_VISITS = 30_000  # spent on trying plans out
_CLOSE, _MOST_MEASURED, _MEASURED_SLOTS = 1.04, 3, 24_000
_LARGER_LAYOUT = 1.004  # it takes more stores and scratch, so it must gain this much
_WORKSPACE = 1.02  # a program that needs no more memory than its buffers is worth this many more cycles
_ROOM, _CROWDED = 0.8, 2  # beyond this share of scratch, a plan takes at least this many times its estimate
_PATH_WEIGHT = 0.15  # whichever of the engines and the critical path does not bind still costs something


def lower_lookups(graph: Graph, machine: Machine, options: Options, measure: Callable[[Graph], float]) -> Graph:
    """Estimates cannot tell close plans apart, so `measure` gives the cycles of each after a hasty schedule."""
    forms: dict[Node, Form] = {}
    if not any(node.op == "gather" for node in graph.nodes()):
        return graph
    graph = spell_bits_by_mask(gather_from_sources(graph, machine))
    sites = find_sites(graph, forms)
    if not sites:
        return graph
    search = _Search(graph, sites, forms, machine, options)
    candidates = list(search.candidates(in_workspace=False))
    if options.workspace is None:
        candidates += search.candidates(in_workspace=True)
    scores = dict(reversed([*candidates, (_score(graph, machine, options), graph)]))
    ranked = sorted(scores)
    if options.tuning.plan is not None:
        return scores[ranked[min(options.tuning.plan, len(ranked) - 1)]]
    close = [scores[score] for score in ranked[:_MOST_MEASURED] if score <= ranked[0] * _CLOSE + 5]
    cost = estimate_graph(close[0], machine)
    is_cheap = cost.arithmetic / machine.lanes + cost.scalar + cost.loads + cost.stores < _MEASURED_SLOTS
    return min(close, key=lambda each: measure(each) * _handicap(each)) if is_cheap and len(close) > 1 else close[0]


class _Search:
    def __init__(
        self, graph: Graph, sites: list[Site], forms: dict[Node, Form], machine: Machine, options: Options
    ) -> None:
        self.graph, self.sites, self.machine, self.options = graph, sites, machine, options
        self.chooser = Chooser(sites, machine, graph.memory_size, tabulate=options.on("tables"))
        self.dead = DeadMemory(graph, machine, may_roll=has_long_work(graph))
        self.rewriter = Rewriter(graph, forms)
        self.cheapest = cache(self.chooser.cheapest)

    def candidates(self, *, in_workspace: bool) -> Iterator[tuple[float, Graph]]:
        """Each likely plan in its best layout, with its score: those that need the workspace, or those that do not."""
        machine, options = self.machine, self.options
        indices = [weights for _, weights in self.rewriter.indices.values()]
        for plan in self._likely_plans(in_workspace):
            scored = []
            for seating in seatings(plan, indices, machine.lanes) if options.on("layouts") else [end_to_end(plan)]:
                places = self._place(plan, seating, in_workspace)
                if not isinstance(places, Layout) and bool(workspace := self.dead.workspace(places)) == in_workspace:
                    graph = replace(self.rewriter.rewrite(plan, seating, places), workspace=workspace)
                    is_larger = any(seat.has_pointer or seat.layout.is_nested for seat in seating.values())
                    scored.append((_score(graph, machine, options) * (_LARGER_LAYOUT if is_larger else 1), graph))
            if scored:
                yield min(scored, key=lambda each: each[0])

    def _likely_plans(self, in_workspace: bool) -> Iterable[Plan]:
        graph, machine = self.graph, self.machine
        other_work = estimate_graph(graph, machine).arithmetic_cycles

        def rough_cycles(plan: Plan) -> float:
            cost = self.chooser.cost(plan)
            return max(cost.arithmetic_cycles + other_work / 2, cost.load_cycles, cost.flow_cycles)

        plans = sorted(dict.fromkeys(self._plans(in_workspace)), key=rough_cycles)
        del plans[max(2, _NODE_VISITS // len(graph.nodes())) :]
        if self.options.on("tables"):
            ways = product(plans, (False, True))
            plans += [join_siblings(plan, machine.lanes, graph.memory_size, tabulate=each) for plan, each in ways]
        return dict.fromkeys(plans)

    def _plans(self, in_workspace: bool) -> Iterator[Plan]:
        """The cheapest plan at each pair of prices, among those whose tables find room."""
        placements: dict[Plan, Places | Layout] = {}
        for load_price, flow_price in product(_PRICES if len(self.sites) < 500 else _PRICES[::2], repeat=2):
            banned: frozenset[Table] = frozenset()
            while True:
                plan = self.cheapest(load_price, flow_price, banned)
                if plan not in placements:
                    placements[plan] = self._place(plan, end_to_end(plan), in_workspace)
                if not isinstance(too_long := placements[plan], Layout):
                    yield plan
                    break
                banned |= _seldom_used(plan) or self.chooser.tables_from(too_long.length)

    def _place(self, plan: Plan, seating: Seating, in_workspace: bool) -> Places | Layout:
        layouts = dict.fromkeys(seat.layout for seat in seating.values())
        loaded = {site for choice in plan for site in choice.loaded}
        return self.dead.place(layouts, self.sites, loaded, has_workspace=in_workspace) if layouts else {}


def _seldom_used(plan: Plan) -> set[Table]:
    """The tables that should be the first to make way."""
    uses = Counter(choice.table for choice in plan if choice.table)
    return {table for table, count in uses.items() if 2 * count < max(uses.values())}


def _handicap(graph: Graph) -> float:
    return _WORKSPACE if graph.workspace else 1


def _score(graph: Graph, machine: Machine, options: Options) -> float:
    if options.on("balance"):
        graph = balance(graph, machine, options)
    cost = estimate_graph(graph, machine)
    engines = max(cost.cycles, cost.load_cycles / options.tuning.load_share) + 0.01 * cost.load_cycles
    path = critical_path(graph.nodes(), machine)
    cycles = max(engines, path) + _PATH_WEIGHT * min(engines, path)
    return cycles * _handicap(graph) * (_CROWDED if _crowds_scratch(graph, machine) else 1)


def _crowds_scratch(graph: Graph, machine: Machine) -> bool:
    """Whether the results that wait under tables, and the broadcast words, leave no room to interleave groups."""
    results = [each for each in graph.buffers if each.role in (Role.OUT, Role.INOUT)]
    tables = [reach(store) for store in stores(graph.statements) if store.buffer.role is Role.TABLE]
    waiting = sum(
        max(min(high + 1, each.address + each.length) - max(low, each.address), 0)
        for (low, high), each in product(merge_spans(tables), results)
    )
    vectors = (node for node in graph.nodes() if node.op in ELEMENTWISE and node.length > 1)
    broadcast = {arg for node in vectors for arg in node.args if arg.length == 1}
    return waiting > 0 and waiting + len(broadcast) * machine.lanes > _ROOM * machine.scratch
