"""`tickpack vliw run`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tickpack.cli.output import JsonFlag, print_json, progress
from tickpack.cli.vliw.arguments import (
    DisableOption,
    KernelArgument,
    MachineOption,
    NoRecordsFlag,
    SeedOption,
    ShapeArguments,
    WorkspaceOption,
    parse_assignments,
    parse_shape,
)
from tickpack.cli.vliw.arrays import load_array, save_array
from tickpack.cli.vliw.run_native import run_native
from tickpack.cli.vliw.target import Target, build_target, load_kernel, users_code
from tickpack.cli.vliw.verify import affordable, describe_mismatch, describe_oracles
from tickpack.common.errors import TickpackError

if TYPE_CHECKING:
    from tickpack.vliw import Kernel
    from tickpack.vliw.check.differential import CycleRange, Verdict
    from tickpack.vliw.check.inputs import Cases
    from tickpack.vliw.check.numpy_oracle import Opinion
    from tickpack.vliw.ir.arrays import Rows
    from tickpack.vliw.lang.definition import Instance
    from tickpack.vliw.report import Summary

_CASES = 64
_WORDS_IN_ALL = 2_000_000


class Runner(StrEnum):
    VLIW = "vliw"
    NATIVE = "native"


def run(
    kernel_name: KernelArgument,
    assignments: ShapeArguments = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="NAME=FILE.npy", help="A buffer's contents; else random.")
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option("--output", metavar="NAME=FILE.npy", help="Save a buffer as the run leaves it.")
    ] = None,
    runner: Annotated[Runner, typer.Option("--target", help="The simulator, or this CPU.")] = Runner.VLIW,
    emit: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the program as JSON bundles, or as a native object and a C header."),
    ] = None,
    memory_file: Annotated[
        Path | None, typer.Option("--save-memory", metavar="FILE", help="Save the starting memory, for `simulate`.")
    ] = None,
    dump: Annotated[
        list[str] | None, typer.Option(metavar="PASS", help="Print the graph after this pass; may be repeated.")
    ] = None,
    seed: SeedOption = 0,
    machine_name: MachineOption = "default",
    disable: DisableOption = None,
    workspace: WorkspaceOption = None,
    no_records: NoRecordsFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Compile a kernel, simulate it or run it natively, and check it against eager mode and NumPy.

    Example: tickpack vliw run tree-hash rounds=16 batch=256 --emit program.json
    """
    from tickpack.vliw import load_machine

    machine, kernel, shape = load_machine(machine_name), load_kernel(kernel_name, workspace), parse_shape(assignments)
    given = {
        name: load_array(path, kernel.dtypes[name])
        for name, path in _by_buffer(kernel, "--input", inputs, "Out").items()
    }
    wanted = _by_buffer(kernel, "--output", outputs, "Consumed")
    if kernel.sizes is None:
        shape = {name: len(words) for name, words in given.items()} | shape
    if runner is Runner.NATIVE:
        flags = {
            "--save-memory": memory_file,
            "--dump": dump,
            "--disable": disable,
            "--workspace": workspace is not None,
        }
        if refused := [
            flag for flag, is_given in (flags | {"--machine": machine_name != "default"}).items() if is_given
        ]:
            raise TickpackError(f"{refused[0]} is for the simulator, not for --target native")
        with users_code():
            instance = kernel.bind(shape)
        cases = _cases(instance, given, affordable(instance, _CASES, _WORDS_IN_ALL), seed)
        run_native(kernel_name, instance, cases, wanted, emit, as_json)
        return
    target = build_target(kernel_name, shape, machine, disable, no_records, kernel, compare=False)
    graphs = _dumped_graphs(target, dump or [])
    verdict = _check(target, given, seed)

    from tickpack.vliw.check.numpy_oracle import consult_numpy

    opinion = consult_numpy(target.instance, verdict.sample)

    report: dict[str, Any] = {"kernel": kernel_name, "shape": dict(target.instance.shape), "machine": machine.name}
    report |= {
        "correct": verdict.passed and not opinion.disagrees,
        "cases": verdict.cases,
        "bundles": len(target.program),
    }
    report |= {"hand_laid_out": kernel.hand_laid_out, "record": target.build.record and str(target.build.record)}
    report |= {"workspace": target.program.workspace, "oracles": describe_oracles(verdict, opinion)}
    report |= {"graphs": graphs} if graphs else {}
    if not as_json:
        sys.stdout.writelines(f"# after {name}\n{text}\n" for name, text in graphs.items())
    if verdict.mismatch is not None:
        mismatch = describe_mismatch(target.instance, verdict.mismatch, target.build)
        if as_json:
            print_json(report | {"mismatch": mismatch})
        raise TickpackError(f"the build is wrong, first in {mismatch['first_wrong_pass']}: {mismatch['description']}")
    if opinion.disagrees:
        if as_json:
            print_json(report)
        raise TickpackError(str(opinion))

    from tickpack.vliw.check.differential import CycleRange
    from tickpack.vliw.report import summarise  # these need Numba, for which bad input should not wait
    from tickpack.vliw.sim.images import save_image, with_workspace

    assert verdict.first is not None
    start, end = verdict.first.starts[0], verdict.first.ends[0]
    if emit is not None:
        target.program.save(emit)
    if memory_file is not None:
        save_image(memory_file, with_workspace(start, target.program.workspace))
    for storage in target.instance.storages:
        if storage.name in wanted:
            save_array(wanted[storage.name], storage.elements(end))
    summary = summarise(target.program, start, target.build.graphs.get("trace"))
    baseline = (
        kernel.baseline.cycles
        if kernel.baseline and kernel.baseline.holds_for(target.instance.shape, machine)
        else None
    )
    cycle_range = CycleRange.of(verdict.all_cycles) if target.build.branches else None
    if as_json:
        report |= {"cycle_range": cycle_range and asdict(cycle_range)}
        speedup = baseline and baseline / summary.cycles
        print_json(report | asdict(summary) | {"baseline": baseline, "speedup": speedup})
    else:
        _print_summary(target, summary, baseline, verdict.cases, opinion, cycle_range)


def _by_buffer(kernel: Kernel, flag: str, words: list[str] | None, refused_role: str) -> dict[str, str]:
    files = parse_assignments(words)
    allowed = [name for name, role in kernel.roles.items() if role.value != refused_role]
    if unknown := [name for name in files if name not in allowed]:
        raise TickpackError(f"{flag} takes one of {', '.join(allowed) or 'no buffers'}, not {unknown[0]!r:.40}")
    return files


def _dumped_graphs(target: Target, passes: list[str]) -> dict[str, str]:
    from tickpack.vliw.ir.text import format_graph

    graphs = target.build.graphs
    if unknown := [name for name in passes if name not in graphs]:
        raise TickpackError(f"--dump takes one of {', '.join(graphs)}, not {unknown[0]!r:.40}")
    return {name: format_graph(graphs[name]) for name in passes}


def _check(target: Target, given: Mapping[str, Rows], seed: int) -> Verdict:
    from tickpack.vliw.check.differential import compare_on

    count = affordable(target.instance, _CASES, _WORDS_IN_ALL)
    with users_code(), progress("Checking") as advance:
        cases = _cases(target.instance, given, count, seed)
        return compare_on(target.instance, target.program, cases, lambda done: advance(done, count))


def _cases(instance: Instance, given: Mapping[str, Rows], count: int, seed: int) -> Iterator[Cases]:
    from tickpack.vliw.check.inputs import Sampler

    if not given:
        yield from Sampler(instance, seed).batches(count)
        return
    yield Sampler(instance, seed, given).draw(1)
    with suppress(TickpackError):  # the user's own inputs may be the only ones to be had
        yield from Sampler(instance, seed).batches(count - 1)


def _print_summary(
    target: Target, summary: Summary, baseline: int | None, cases: int, opinion: Opinion, cycle_range: CycleRange | None
) -> None:
    rows = {
        "cycles": f"{summary.cycles:,}" + (f" on the first input; they {cycle_range}" if cycle_range else ""),
        "speed-up": baseline and f"{baseline / summary.cycles:.1f}x over the starter's {baseline:,}",
        "lower bound": f"{summary.bound:,} for these operations, set by {summary.limit}",
        "as written": summary.source_cycles
        and f"about {summary.source_cycles:,} for the work that the source asks for",
        "engine use": "  ".join(f"{engine} {share:.0%}" for engine, share in summary.use.items()),
        "program": f"{len(target.program):,} bundles",
        "workspace": target.program.workspace and f"{target.program.workspace:,} words after the buffers",
        "tuning": target.build.record and f"replayed from {target.build.record.name}; --no-records builds without it",
        "NumPy": str(opinion),
        "verdict": f"PASS: the simulator matches eager mode on {cases:,} input{'s' * (cases > 1)}",
    }
    print(f"{target.title} on the {target.program.machine.name} machine")
    sys.stdout.writelines(f"  {label:12} {text}\n" for label, text in rows.items() if text)
