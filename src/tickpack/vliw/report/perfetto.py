"""A profile in the Trace Event format, which ui.perfetto.dev opens: one track a slot, one microsecond a cycle."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tickpack.common.files import replacing
from tickpack.vliw.report.profiles import Profile
from tickpack.vliw.sim.table import KINDS

MAX_EVENTS = 1_000_000  # Perfetto reads JSON in the browser's memory


def write_perfetto(profile: Profile, path: str | Path) -> int:
    """Return how many cycles were written: all of them, or as many as hold `MAX_EVENTS` operations."""
    cycles = int(np.searchsorted(profile.trace.first_issue, MAX_EVENTS, side="right")) - 1
    cycles = min(cycles, profile.dataflow.detailed_cycles)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as stream:
        stream.write('{"traceEvents":[\n' + _metadata("process_name", 0, name=profile.name))
        stream.writelines(f",\n{event}" for event in _events(profile, cycles))
        stream.write("\n]}\n")
    return cycles


def _metadata(kind: str, track: int, **arguments: object) -> str:
    return json.dumps({"ph": "M", "name": kind, "pid": 1, "tid": track, "args": arguments})


def _events(profile: Profile, cycles: int) -> Iterator[str]:
    trace, issues, attribution = profile.trace, profile.dataflow.issues, profile.attribution
    names, tracks = trace.tracks()
    for track, name in enumerate(names, start=1):
        yield _metadata("thread_name", track, name=name)
        yield _metadata("thread_sort_index", track, sort_index=track)
    labels = [json.dumps(source.label) for source in attribution.sources]
    columns = (trace.table.kind, tracks, attribution.charged, attribution.group)
    openings = [
        f'{{"ph":"X","pid":1,"tid":{track + 1},"dur":1,"name":"{KINDS[kind].operation}",'
        f'"args":{{"slot":"{text}","source":{labels[source]},"group":{group},"ready":'
        for text, kind, track, source, group in zip(trace.assembly(), *(c.tolist() for c in columns), strict=True)
    ]
    count = trace.first_issue[cycles]
    for row, ready, cycle in zip(*(c[:count].tolist() for c in (issues.row, issues.ready, issues.cycle)), strict=True):
        yield f'{openings[row]}{ready}}},"ts":{cycle}}}'
    live = profile.dataflow.live[:cycles]
    for cycle in np.flatnonzero(np.diff(live, prepend=-1)).tolist():
        yield f'{{"ph":"C","pid":1,"name":"live scratch","ts":{cycle},"args":{{"words":{live[cycle]}}}}}'
