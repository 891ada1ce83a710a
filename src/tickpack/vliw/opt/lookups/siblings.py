"""Gathers whose indices differ only by constants share one load, which brings a record of all their words.

    table[i], table[i + 1]        ->    one load at table[i]
    features[i], thresholds[i]    ->    one load from a table in which the two are interleaved

Each index is promised to be in range, so only rows at which all are in range can be loaded.
"""

from collections.abc import Iterator
from dataclasses import replace

from tickpack.vliw.ir.depend import reach
from tickpack.vliw.ir.facts import MASK, signed
from tickpack.vliw.opt.lookups.choose import MOST_ROWS, Choice, Plan, Way
from tickpack.vliw.opt.lookups.selects import is_known_at_start
from tickpack.vliw.opt.lookups.sites import Site
from tickpack.vliw.opt.lookups.tables import Column, Table


def join_siblings(plan: Plan, lanes: int, memory_size: int, *, tabulate: bool) -> Plan:
    """The plan with the loads of siblings joined, in place where they can be, and else in tables if allowed."""
    families: dict[object, list[Site]] = {}
    for site in (choice.site for choice in plan if choice.way is Way.LOAD):
        if site.table.op == "memory" and site.gather.length > 1 and site.bits:
            families.setdefault((site.bits, site.gather.length, site.table.data[1]), []).append(site)
    joined: dict[Site, Choice | None] = {}
    for family in families.values():
        for choice in _joined(family, lanes, memory_size, tabulate):
            joined |= dict.fromkeys(choice.siblings) | {choice.site: choice}
    return tuple(filter(None, (joined.get(choice.site, choice) for choice in plan)))


def distance(site: Site, sibling: Site) -> int:
    """From the site's index to its sibling's."""
    return signed((sibling.constant - site.constant) & MASK)


def first_row(choice: Choice) -> int:
    """The index of the choice's own site at which its table of siblings starts."""
    assert choice.table is not None
    return choice.table.columns[choice.siblings.index(choice.site)].positions[0]


def _joined(family: list[Site], lanes: int, memory_size: int, tabulate: bool) -> Iterator[Choice]:
    runs: list[list[Site]] = []
    for site in sorted(family, key=lambda site: (site.table.id, distance(family[0], site))):
        first = runs[-1][0] if runs else None
        is_near = first and first.table is site.table and distance(first, site) < lanes
        if first and is_near and reach(first.gather)[1] + lanes <= memory_size:
            runs[-1].append(site)
        else:
            runs.append([site])
    yield from (_choice(run) for run in runs if len(run) > 1)
    alone = [run[0] for run in runs if len(run) == 1 and tabulate and is_known_at_start(run[0].table)]
    for start in range(0, len(alone), lanes):
        sites = alone[start : start + lanes]
        if len(sites) > 1 and (table := _interleaved(sites)):
            yield replace(_choice(sites), table=table)


def _choice(sites: list[Site]) -> Choice:
    """The load is made for the first to be wanted."""
    return Choice(min(sites, key=lambda site: site.result.id), Way.RECORD, siblings=tuple(sites))


def _interleaved(sites: list[Site]) -> Table | None:
    """A row for every index at which all are in range, so that the levels of a tree share one table."""
    shifts = [distance(sites[0], site) for site in sites]
    low, end = -min(shifts), min(site.table.length - shift for site, shift in zip(sites, shifts, strict=True))
    if not 0 < end - low <= MOST_ROWS:
        return None
    rows = [tuple(range(low + shift, end + shift)) for shift in shifts]
    return Table(tuple(Column(site.table, site.finish, own) for site, own in zip(sites, rows, strict=True)))
