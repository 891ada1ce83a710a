"""`tickpack vliw simulate`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tickpack.cli.output import JsonFlag, print_json
from tickpack.cli.vliw.arguments import MachineOption, MemoryOption
from tickpack.common.errors import TickpackError

if TYPE_CHECKING:
    from tickpack.vliw.sim import Simulation
    from tickpack.vliw.sim.images import Words

_WORDS_A_LINE = 8
_MOST_TRACE_WRITES = 64


def simulate(
    program_file: Annotated[Path, typer.Argument(metavar="PROGRAM.json", help="A JSON list of bundles.")],
    memory: MemoryOption = None,
    machine: MachineOption = "default",
    stop_at: Annotated[
        int | None, typer.Option(min=0, metavar="CYCLE", help="Stop before this cycle, and show scratch.")
    ] = None,
    scratch: Annotated[str | None, typer.Option(metavar="START:STOP", help="Show these scratch words.")] = None,
    show_memory: Annotated[str | None, typer.Option(metavar="START:STOP", help="Show these memory words.")] = None,
    save_memory: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the final memory image.")] = None,
    pauses: Annotated[bool, typer.Option("--pauses", help="Stop at the first pause.")] = False,
    expect: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check debug compares against a JSON list of [key, value].")
    ] = None,
    max_cycles: Annotated[int | None, typer.Option(min=1, help="The cycle limit; 100,000,000 unless given.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run any program on a memory image.

    Example: tickpack vliw simulate program.json --memory image.json --stop-at 9
    """
    from tickpack.vliw import Program, load_machine, sim
    from tickpack.vliw.sim.compares import load_expected

    run = sim.simulate(
        Program.load(program_file, load_machine(machine)),
        [] if memory is None else sim.load_image(memory),
        max_cycles=max_cycles or sim.MAX_CYCLES,
        stop_at=stop_at,
        pauses=pauses,
        expected=None if expect is None else load_expected(expect),
    )
    shown = [_listing("scratch", run.scratch, scratch)] if scratch or run.status != "finished" else []
    shown += [_listing("memory", run.memory, show_memory)] if show_memory else []
    if save_memory is not None:
        sim.save_image(save_memory, run.memory)
    if as_json:
        place = {"cycles": run.cycles, "status": run.status, "next_bundle": run.next_bundle}
        words = {"memory": run.memory.tolist(), "scratch": run.scratch.tolist(), "trace_writes": run.trace_writes}
        print_json({**place, **words})
    else:
        print("\n".join([_outcome(run), *shown]))


def _outcome(run: Simulation) -> str:
    from tickpack.vliw.machine.assembly import format_bundle

    lines = [f"{run.status} after {run.cycles:,} cycles"]
    program, logged = run.table.program, run.trace_writes
    if logged:
        rest = f" and {len(logged) - _MOST_TRACE_WRITES:,} more" if len(logged) > _MOST_TRACE_WRITES else ""
        lines.append(f"trace writes: {' '.join(map(str, logged[:_MOST_TRACE_WRITES]))}{rest}")
    if run.next_bundle < len(program):
        bundle = format_bundle(run.next_bundle, program.bundles[run.next_bundle], program.machine.lanes)
        lines += ["next bundle:", bundle.rstrip()]
    return "\n".join(lines)


def _listing(name: str, words: Words, span: str | None) -> str:
    """The words in `span`; without one, every line that is not all zeros."""
    start, stop = (0, len(words)) if span is None else _parse_span(name, span, len(words))
    lines = [f"{name}:" if span else f"{name}, without lines of zeros:"]
    for address in range(start, stop, _WORDS_A_LINE):
        line = words[address : min(address + _WORDS_A_LINE, stop)]
        if span or line.any():
            lines.append(f"{address:>6}:" + "".join(f"{word:>11}" for word in line))
    return "\n".join(lines)


def _parse_span(name: str, span: str, size: int) -> tuple[int, int]:
    if match := re.fullmatch(r"(\d{0,12})(?:(:)(\d{0,12}))?", span):
        start = int(match[1] or 0)
        stop = int(match[3] or size) if match[2] else start + 1
        if start < stop <= size:
            return start, stop
    raise TickpackError(f"expected an address or START:STOP within {name}'s {size:,} words, not {span!r:.40}")
