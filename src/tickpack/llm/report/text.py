"""The summaries of a simulation and a plan, for the terminal."""

import shlex
from collections.abc import Iterator
from typing import Any
from unicodedata import normalize

from tickpack.llm.architecture.layout import Layout

LATENCIES = {
    "ttft_ms": "time to first token",
    "tpot_ms": "time per output token",
    "itl_ms": "gap between tokens",
    "e2e_ms": "end to end",
    "queue_ms": "wait in the queue",
}


def simulation_text(summary: dict[str, Any]) -> str:
    lines = [
        f"{printable(summary['step_times']['model'])}, {_replicas(summary)}, {summary['policy']}",
        f"{_count(summary['requests'], 'request')} over {summary['last_arrival_s']:,.1f} s: "
        f"{summary['finished']:,} finished by {summary['duration_s']:,.1f} s, {summary['rejected']:,} rejected",
        *(f"  {count:,} rejected: {cause}" for cause, count in summary["rejections"].items()),
        *_failed(summary),
        "",
        *latency_table(summary),
    ]
    settings = summary["settings"]
    return "\n".join(
        [
            *lines,
            "",
            f"{summary['output_tokens_per_s']:,.0f} output tokens a second, "
            f"batches of up to {summary['peak_running']:,}, {_count(summary['preemptions'], 'preemption')}",
            f"KV cache: {settings['num_blocks']:,} blocks of {settings['block_size']} tokens a replica, "
            f"{summary['peak_kv_use']:.0%} used at the peak, {summary['prefix_hit_rate']:.1%} prefix hits",
            *_trust(summary["step_times"]),
            *notes(summary),
        ]
    )


def latency_table(summary: dict[str, Any]) -> list[str]:
    rows = [("ms", list(next(summary[key] for key in LATENCIES if key in summary))), *latency_rows(summary)]
    return [f"{label:22}" + "".join(f"{cell:>13}" for cell in cells) for label, cells in rows]


def latency_rows(summary: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """Each latency's figures, followed by the log's own and the error where the log has them."""
    for key, label in LATENCIES.items():
        if key in summary:
            yield label, [figure(value) for value in summary[key].values()]
        if key in summary.get("measured", ()):
            yield "  measured", [figure(value) for value in summary["measured"][key].values()]
            yield "  error", ["-" if share is None else f"{share:+.1%}" for share in summary["error"][key].values()]


def plan_text(summary: dict[str, Any], priced: bool) -> str:
    lines = [f"Limits: {_latencies(summary['limits'])}. Tried {summary['trials']:,} candidates.", *_failed(summary)]
    if summary["rejected"]:
        lines.append(
            f"{summary['rejected']:,} requests are longer than the context: each is rejected, and counts as late."
        )
    sections = [lines, _best(summary, priced) if summary["best"] else _closest(summary, priced)]
    if split := summary["split"]:
        gain = ("costs less" if priced else "needs fewer GPUs") if summary["best"] else "holds"
        sections.append(
            [
                f"A split into prefill and decode {gain}: {_deployment(split, priced)}",
                f"  {_latencies(split)}",
                f"  Reproduce it by adding to `simulate`: {shlex.join(split['arguments'])}",
                *(f"  Each {role} replica: {line}" for role, line in split["vllm_serve"].items() if line),
            ]
        )
    sections.append(notes(summary))
    if best := summary["best"]:
        sections.append([f"Reproduce the best by adding to `simulate`: {shlex.join(best['arguments'])}"])
        if best["vllm_serve"]:
            copies = f"{best['replicas']} copies of this behind a load balancer" if best["replicas"] > 1 else "it"
            sections[-1] += [f"Deploy {copies}:", f"  {best['vllm_serve']}"]
    return "\n\n".join("\n".join(section) for section in sections if section)


def _best(summary: dict[str, Any], priced: bool) -> list[str]:
    best = summary["best"]
    headroom, slower = best["headroom"], best["pessimistic"]
    remedy = f"; {slower['gpus_that_hold']} GPUs in such replicas would" if slower["gpus_that_hold"] else ""
    lines = [
        f"Best: {_deployment(best, priced)}",
        f"  {_latencies(best)}: {headroom['ttft_p99']:.0%} and {headroom['itl_p99']:.0%} under the limits",
    ]
    if rate := headroom["rate_scale"]:
        room = f"holds at {rate:g} times the arrival rate" if rate > 1 else "less than 5% more traffic"
        lines.append(f"  Headroom: {room}")
    lines += [
        f"  With steps {best['step_times']['error']:.0%} slower, the pessimistic end of the error bar: "
        f"{_latencies(slower)}, " + ("so it still holds" if slower["holds"] else f"so it does NOT hold{remedy}"),
        *(f"  {line}" for line in _trust(best["step_times"])[1:]),
    ]
    if summary["runners_up"]:
        lines += ["", "Runners-up:"]
        lines += [f"  {_deployment(other, priced)}: {_latencies(other)}" for other in summary["runners_up"]]
    return lines


def _closest(summary: dict[str, Any], priced: bool) -> list[str]:
    closest = summary["closest"]
    lines = [f"Nothing holds on up to {summary['max_gpus']} GPUs. Closest: {_deployment(closest, priced)}"]
    for name, excess in closest["misses"].items():
        label = LATENCIES[name.replace("p99", "ms")]
        lines.append(f"  p99 {label} is {figure(closest[name + '_ms'])} ms, {excess:.0%} over its limit")
    return [*lines, f"  {printable(closest['obstacle'])}"] if closest["obstacle"] else lines


def figure(milliseconds: float | None) -> str:
    return "-" if milliseconds is None else f"{milliseconds:,.1f}"


def printable(name: str) -> str:
    """A name from a user's file, which cannot steer the terminal."""
    return normalize("NFC", name) if name.isprintable() else ascii(name)


def _trust(step_times: dict[str, Any]) -> list[str]:
    notes = [f"Extrapolated: {printable(note)}" for note in step_times["extrapolation"]]
    return [f"Step times are good to about {step_times['error']:.0%}; queueing can magnify that.", *notes]


def _failed(summary: dict[str, Any]) -> list[str]:
    return [f"Left out: {_count(summary['failed'], 'failed request')} in the log"] if summary["failed"] else []


def notes(summary: dict[str, Any]) -> list[str]:
    return [f"Note: {printable(note)}." for note in summary["notes"]]


def _replicas(deployment: dict[str, Any]) -> str:
    if prefilling := deployment["prefill_replicas"]:
        return f"{prefilling:,} prefill and {_count(deployment['replicas'], 'decode replica')}"
    return _count(deployment["replicas"], "replica")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _latencies(values: dict[str, Any]) -> str:
    return f"p99 first token {figure(values['ttft_p99_ms'])} ms, p99 gap {figure(values['itl_p99_ms'])} ms"


def _deployment(trial: dict[str, Any], priced: bool) -> str:
    layout = Layout(**{name: trial[name] for name in Layout.__dataclass_fields__})
    split = f": {layout}" if layout != Layout(layout.gpus) else ""
    cost = f" costing {trial['cost']:g}" if priced else ""
    return (
        f"{trial['gpus']} x {printable(trial['gpu'])}{cost} "
        f"({_replicas(trial)} of {layout.gpus}{split}, "
        f"budget {trial['max_num_batched_tokens']}, {trial['max_num_seqs']} sequences)"
    )
