"""Try the engines' prices over a wide range, and keep the plan whose graph has the best estimate."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

from tickpack.vliw.ir.cost import critical_path, estimate_graph
from tickpack.vliw.ir.graph import Graph, Node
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
from tickpack.vliw.opt.lookups.sites import Site, find_sites
from tickpack.vliw.opt.lookups.tables import Table
from tickpack.vliw.options import Options

_PRICES = (0.01, 0.05, 0.1, 0.17, 0.3, 0.5, 1, 2, 8)
_NODE_VISITS = 30_000  # spent on trying plans out
_CLOSE, _MOST_MEASURED, _MEASURED_SLOTS = 1.04, 3, 24_000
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
    chooser = Chooser(sites, machine, graph.memory_size, tabulate=options.on("tables"))
    dead = DeadMemory(graph, machine, may_roll=has_long_work(graph), has_workspace=options.workspace is None)

    def place(plan: Plan, seating: Seating) -> Places | Layout:
        layouts = dict.fromkeys(seat.layout for seat in seating.values())
        return dead.place(layouts, sites, {site for choice in plan for site in choice.loaded}) if layouts else {}

    plans = dict.fromkeys(_plans(sites, chooser, place))
    other_work = estimate_graph(graph, machine).arithmetic_cycles

    def rough_cycles(plan: Plan) -> float:
        cost = chooser.cost(plan)
        return max(cost.arithmetic_cycles + other_work / 2, cost.load_cycles, cost.flow_cycles)

    rewriter = Rewriter(graph, forms)
    tried = sorted(plans, key=rough_cycles)[: max(2, _NODE_VISITS // len(graph.nodes()))]
    indices = [weights for _, weights in rewriter.indices.values()]
    graphs = [
        replace(rewriter.rewrite(plan, seating, places), workspace=dead.workspace(places))
        for plan in tried
        for seating in (seatings(plan, indices, machine.lanes) if options.on("layouts") else [end_to_end(plan)])
        if not isinstance(places := place(plan, seating), Layout)
    ]
    scores = {_score(each, machine, options): each for each in reversed([*graphs, graph])}
    ranked = sorted(scores)
    if options.tuning.plan is not None:
        return scores[ranked[min(options.tuning.plan, len(ranked) - 1)]]
    close = [scores[score] for score in ranked[:_MOST_MEASURED] if score <= ranked[0] * _CLOSE + 5]
    cost = estimate_graph(close[0], machine)
    is_cheap = cost.arithmetic / machine.lanes + cost.scalar + cost.loads + cost.stores < _MEASURED_SLOTS
    return min(close, key=measure) if is_cheap and len(close) > 1 else close[0]


def _plans(sites: list[Site], chooser: Chooser, place: Callable[[Plan, Seating], Places | Layout]) -> Iterator[Plan]:
    """The cheapest plan at each pair of prices, among those whose tables find room."""
    placements: dict[Plan, Places | Layout] = {}
    for load_price, flow_price in product(_PRICES if len(sites) < 500 else _PRICES[::2], repeat=2):
        banned: set[Table] = set()
        while True:
            plan = chooser.cheapest(load_price, flow_price, banned)
            if plan not in placements:
                placements[plan] = place(plan, end_to_end(plan))
            if not isinstance(too_long := placements[plan], Layout):
                yield plan
                break
            banned |= chooser.tables_from(too_long.length)


def _score(graph: Graph, machine: Machine, options: Options) -> float:
    if options.on("balance"):
        graph = balance(graph, machine, options)
    cost = estimate_graph(graph, machine)
    engines = max(cost.cycles, cost.load_cycles / options.tuning.load_share) + 0.01 * cost.load_cycles
    path = critical_path(graph.nodes(), machine)
    return max(engines, path) + _PATH_WEIGHT * min(engines, path)
