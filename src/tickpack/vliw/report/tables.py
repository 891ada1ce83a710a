"""A profile as tables, and as text."""

from textwrap import shorten

from tickpack.vliw.machine import ENGINES
from tickpack.vliw.report.bounds import SCOPE
from tickpack.vliw.report.layout import Table, document
from tickpack.vliw.report.profiles import Profile
from tickpack.vliw.report.sources import COST_RESOURCES, Cost

_MOST_ROWS = 12
_SCRATCH_COLUMNS = 10
_ENGINE_COLUMNS = [f">{engine}" for engine in ENGINES]


def profile_text(profile: Profile) -> str:
    heading = f"{profile.summary.verdict()}\n{profile.name}, on the {profile.trace.machine.name} machine"
    return document(f"{heading}\n{profile.caveat}".rstrip(), profile_tables(profile))


def profile_tables(profile: Profile) -> list[Table]:
    bounds = [[bound.limit, f"{bound.cycles:,}", bound.basis] for bound in profile.summary.bounds]
    advice = [[f"{item.saves:,}", item.text] for item in profile.advice]
    return [
        Table("Lower bounds", ["limit", ">cycles", "from"], bounds, SCOPE),
        _remarks(profile),
        _use(profile),
        _memory(profile),
        _scratch(profile),
        _costs("Cost by source line", "line", profile.lines),
        _costs("The compiler's overhead", "kind", profile.overhead),
        _chain(profile),
        _empty_slots(profile),
        Table("Advice", [">cycles", ""], advice, "Each is the most that it could save alone; they do not add up."),
    ]


def _remarks(profile: Profile) -> Table:
    rows = [[each.label, f"{each.cycles:,}", each.remark.text] for each in profile.remarks[:_MOST_ROWS]]
    return Table("Remarks", ["line", ">cycles", ""], rows)


def _use(profile: Profile) -> Table:
    summary = profile.summary
    spans = [(phase.name, phase.cycles, phase.use) for phase in profile.phases]
    rows = [
        [name, f"{cycles:,}", *(f"{use[engine]:.0%}" if cycles else "-" for engine in ENGINES)]
        for name, cycles, use in [*spans, ("whole run", summary.cycles, summary.use)]
    ]
    rows.append(["slots executed", "", *(f"{summary.slots[engine]:,}" for engine in ENGINES)])
    return Table("Use of each engine", ["", ">cycles", *_ENGINE_COLUMNS], rows)


def _memory(profile: Profile) -> Table:
    traffic, cycles = profile.footprint.memory, max(profile.summary.cycles, 1)
    totals = {
        "loaded": (traffic.words_loaded, traffic.distinct_loaded),
        "stored": (traffic.words_stored, traffic.distinct_stored),
    }
    rows = [
        [name, f"{words:,}", f"{distinct:,}", f"{words / cycles:.1f}"] for name, (words, distinct) in totals.items()
    ]
    return Table("Memory traffic", ["", ">words", ">distinct", ">a cycle"], rows)


def _scratch(profile: Profile) -> Table:
    scratch, live = profile.footprint.scratch, profile.dataflow.live
    step = max(1, -(-len(live) // _SCRATCH_COLUMNS))
    starts = range(0, len(live), step)
    return Table(
        f"Live scratch: at most {scratch.peak_live:,} of {scratch.size:,} words, {scratch.mean_live:,.0f} on average",
        ["from cycle", *(f">{start:,}" for start in starts)],
        [["most words", *(f"{live[start : start + step].max():,}" for start in starts)]],
    )


def _costs(title: str, heading: str, costs: list[Cost]) -> Table:
    rows = [
        [
            cost.source.overhead or cost.source.label,
            *(f"{cycles:,.1f}" if cycles else "" for cycles in cost.cycles.values()),
            f"{sum(cost.slots.values()):,}",
            shorten(cost.source.text, 140),
        ]
        for cost in costs[:_MOST_ROWS]
    ]
    note = f"And {len(costs) - _MOST_ROWS:,} cheaper ones." if len(costs) > _MOST_ROWS else ""
    columns = [heading, *(f">{name}" for name in COST_RESOURCES), ">slots", ""]
    return Table(f"{title}, in cycles of each resource", columns, rows, note)


def _chain(profile: Profile) -> Table:
    """The links of the chain, gathered by source, as a loop passes through the same lines again and again."""
    chain = profile.critical_chain
    rows = []
    for source in dict.fromkeys(link.source for link in chain):
        links = [link for link in chain if link.source == source]
        operations = [operation for link in links for operation in link.operations]
        waited = sum(link.waited for link in links)
        kinds = shorten(" ".join(dict.fromkeys(operations)), 50)
        rows.append((len(operations), [source.label or "program", f"{len(operations):,}", f"{waited:,}", kinds]))
    kept = sorted(count for count, _ in rows)[-_MOST_ROWS:]
    span = f", issued from cycle {chain[0].first_cycle:,} to {chain[-1].last_cycle:,}" if chain else ""
    return Table(
        f"Critical chain: {len(profile.dataflow.chain):,} operations{span}",
        ["through", ">operations", ">cycles waited", ""],
        [row for count, row in rows if count >= kept[0]],
        "An operation waits when it is ready but not yet issued.",
    )


def _empty_slots(profile: Profile) -> Table:
    rows = [[empty.engine, f"{empty.slots:,}", f"{empty.cycles:,.1f}", empty.reason] for empty in profile.empty_slots]
    return Table(f"Why {profile.busiest} had empty slots", ["engine", ">slots", ">cycles", "reason"], rows)
