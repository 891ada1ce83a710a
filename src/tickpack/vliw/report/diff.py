"""What changed from one profile to another."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tickpack.vliw.report.layout import Table, document
from tickpack.vliw.report.profiles import Profile

Figures = Mapping[str, float]

_TITLES = {
    "totals": "Totals",
    "bounds": "Lower bounds",
    "slots": "Slots executed",
    "phases": "Cycles in each phase",
    "operations": "Operations that changed",
    "sources": "Slots by source, where they changed",
}
_CHANGES_ONLY = ("operations", "sources")


@dataclass(frozen=True)
class Diff:
    a: Profile
    b: Profile

    def sections(self) -> dict[str, dict[str, tuple[float, float]]]:
        """Each figure in A and in B, by section."""
        before, after = _figures(self.a), _figures(self.b)
        sections = {}
        for section in _TITLES:
            pairs = {
                key: (before[section].get(key, 0), after[section].get(key, 0))
                for key in {**before[section], **after[section]}
            }
            if section in _CHANGES_ONLY:
                ranked = sorted(pairs.items(), key=lambda item: -abs(item[1][1] - item[1][0]))
                pairs = {key: (a, b) for key, (a, b) in ranked if a != b}
            sections[section] = pairs
        return sections

    def verdict(self) -> str:
        a, b = self.a.summary.cycles, self.b.summary.cycles
        if a == b:
            return f"A and B both take {a:,} cycles."
        ratio = f" ({max(a, b) / min(a, b):,.2f}x)" if min(a, b) else ""
        return f"B is {abs(a - b):,} cycles {'faster' if b < a else 'slower'}{ratio}: {b:,} against {a:,}."

    def text(self) -> str:
        tables = [
            Table(
                _TITLES[section],
                ["", ">A", ">B", ">change"],
                [[key, f"{a:,}", f"{b:,}", f"{b - a:+,}" if a != b else ""] for key, (a, b) in pairs.items()],
            )
            for section, pairs in self.sections().items()
        ]
        sides = [
            f"{side}: {each.name}, on the {each.trace.machine.name} machine, limited by {each.summary.limit}"
            + (f". Its cycles {each.cycle_range}" if each.cycle_range else "")
            for side, each in (("A", self.a), ("B", self.b))
        ]
        return document("\n".join([self.verdict(), *sides]), tables)

    def to_dict(self) -> dict[str, Any]:
        changes = {section: {key: b - a for key, (a, b) in pairs.items()} for section, pairs in self.sections().items()}
        return {"a": self.a.to_dict(), "b": self.b.to_dict(), "change": changes}


def _figures(profile: Profile) -> dict[str, Figures]:
    summary, footprint = profile.summary, profile.footprint
    sources: Counter[str] = Counter()
    for cost in profile.lines + profile.overhead:  # by text, as an edit moves the lines below it
        sources[cost.source.text[:70] or cost.source.label] += sum(cost.slots.values())
    return {
        "totals": {
            "cycles": summary.cycles,
            "bound": summary.bound,
            "gap": summary.gap,
            **({} if summary.source_cycles is None else {"work as written": summary.source_cycles}),
            "bundles": len(profile.trace.table.program),
            "peak live scratch": footprint.scratch.peak_live,
            "words loaded": footprint.memory.words_loaded,
            "words stored": footprint.memory.words_stored,
        },
        "bounds": {bound.limit: bound.cycles for bound in summary.bounds},
        "slots": summary.slots,
        "phases": {phase.name: phase.cycles for phase in profile.phases},
        "operations": profile.operations,
        "sources": sources,
    }
