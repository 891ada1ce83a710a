"""A profile as one offline page, with a schedule that zooms. The arrays travel compressed."""

import base64
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tickpack.common.pages import PALETTE, render_page
from tickpack.vliw.machine import ENGINES
from tickpack.vliw.report.dataflow import Numbers
from tickpack.vliw.report.profiles import Profile
from tickpack.vliw.report.tables import profile_tables
from tickpack.vliw.sim.table import KINDS


def viewer_page(profile: Profile) -> str:
    return render_page(__package__, "viewer.html", profile=profile, tables=profile_tables(profile), data=_data(profile))


def _data(profile: Profile) -> dict[str, Any]:
    trace, dataflow, attribution = profile.trace, profile.dataflow, profile.attribution
    issues = dataflow.issues
    track_names, tracks = trace.tracks()
    producer_counts = np.diff(issues.producers_end, prepend=0)
    consumers = np.repeat(np.arange(len(issues.row), dtype=np.int32), producer_counts)
    arrays: dict[str, ArrayLike] = {
        "bundleSize": np.diff(trace.table.first),
        "pathStep": np.diff(trace.path, prepend=0),
        "kind": trace.table.kind,
        "track": tracks,
        "charged": attribution.charged,
        "line": attribution.line,
        "group": attribution.group,
        "ready": _reference(issues.cycle, issues.ready),
        "producerCount": producer_counts,
        "producer": _reference(consumers, dataflow.producers),
        "chain": dataflow.chain,
    }
    return {
        "arrays": {name: _packed(_byte_planes(values)) for name, values in arrays.items()},
        "assembly": _packed("\n".join(trace.assembly()).encode()),
        "engines": [{"name": engine, "slots": trace.machine.slots[engine]} for engine in ENGINES],
        "tracks": track_names,
        "operations": [kind.operation for kind in KINDS],
        "sources": [{"label": s.label, "text": s.text, "overhead": s.overhead} for s in attribution.sources],
        "timeline": asdict(profile.footprint.timeline),
        "scratch": trace.machine.scratch,
        "palette": PALETTE,
    }


def _reference(here: Numbers, earlier: Numbers) -> ArrayLike:
    """The distance back to `earlier`, or its complement if it is nearer the start. In a loop these repeat, and pack."""
    return np.where(here - earlier < earlier, here - earlier, ~earlier)


def _byte_planes(values: ArrayLike) -> bytes:
    """The low bytes of all the values, then the next bytes, and so on."""
    return np.ascontiguousarray(values, dtype="<i4").view(np.uint8).reshape(-1, 4).T.tobytes()


def _packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, level=4)).decode()
