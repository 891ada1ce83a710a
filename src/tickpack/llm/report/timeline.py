"""A played scenario, drawn as requests by step."""

from typing import Any

from tickpack.llm.report.text import printable

LEGEND = "N prefill of N tokens   d decode   . waiting   x preempted   - paused   ! aborted or rejected"


def timeline(played: dict[str, Any], width: int = 100) -> str:
    steps, emitted_last = played["steps"], set[str]()
    cells: list[dict[str, str]] = []
    for step in steps:
        column = dict.fromkeys(step["waiting"], ".") | dict.fromkeys(step["running"], "-")
        column |= dict.fromkeys([*step["aborted"], *step["finished"]], "!") | dict.fromkeys(step["preempted"], "x")
        emitted_last -= set(step["preempted"])
        column |= {name: "d" if name in emitted_last else str(count) for name, count in step["scheduled"].items()}
        emitted_last |= set(step["emitted"])
        cells.append(column)
    labels = {name: printable(name)[:60] for name in played["summary"]}
    order = {name: place for place, name in enumerate(labels)}
    totals = {
        "tokens": [sum(step["scheduled"].values()) for step in steps],
        "free blocks": [step["free_blocks_after_update"] for step in steps],
    }
    margin = max(map(len, [*labels.values(), *totals]))
    size = 1 + len(str(max([len(steps), *totals["tokens"], *totals["free blocks"]])))
    per_page = max(8, (width - margin) // size)
    lines = [f"{printable(played['name'] or 'scenario')}: {printable(played['config']['policy'])}, {len(steps)} steps"]
    for first in range(0, len(steps), per_page):
        page = slice(first, first + per_page)
        names = sorted({name for column in cells[page] for name in column}, key=order.__getitem__)
        rows = [("step", range(len(steps))[page]), *((labels[n], [c.get(n, "") for c in cells[page]]) for n in names)]
        rows += [(label, values[page]) for label, values in totals.items()]
        lines += ["", *((f"{label:{margin}}" + "".join(f"{c:>{size}}" for c in row)).rstrip() for label, row in rows)]
    lines += ["", LEGEND, ""]
    for name, ending in played["summary"].items():
        cause = f": {ending['cause']}" if "cause" in ending else ""
        counts = f"output {ending['output_tokens']}, preemptions {ending['preemptions']}"
        lines.append(f"{labels[name]:{margin}} {counts}, {ending['finish']}{cause}")
    return "\n".join(lines)
