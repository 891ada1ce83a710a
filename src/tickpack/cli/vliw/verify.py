"""`tickpack vliw verify`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tickpack.cli.output import JsonFlag, print_json, progress
from tickpack.cli.vliw.arguments import (
    DisableOption,
    KernelArgument,
    MachineOption,
    NoRecordsFlag,
    ShapeArguments,
    WorkspaceOption,
    parse_shape,
)
from tickpack.cli.vliw.target import build_target, load_kernel, load_program, title, users_code

if TYPE_CHECKING:
    from tickpack.vliw import Program
    from tickpack.vliw.check.differential import Mismatch, Verdict
    from tickpack.vliw.check.numpy_oracle import Opinion
    from tickpack.vliw.lang.definition import Instance
    from tickpack.vliw.pipeline import Build

_CASES = 10_000
_CASES_ON_OTHER_SHAPES = 200
_WORDS_IN_ALL = 50_000_000  # large shapes get fewer cases
_MOST_LISTED = 5


def verify(
    kernel_name: KernelArgument,
    assignments: ShapeArguments = None,
    program_file: Annotated[
        str | None,
        typer.Option("--program", metavar="FILE", help="Test this bundle JSON or perf_takehome.py, not our build."),
    ] = None,
    cases: Annotated[
        int | None, typer.Option(min=1, max=10**9, help=f"How many inputs; {_CASES:,} unless the shape is large.")
    ] = None,
    shapes: Annotated[int, typer.Option(min=0, help="How many other shapes to test our builds on.")] = 3,
    seed: Annotated[int | None, typer.Option(min=0, help="Repeat an earlier run's inputs.")] = None,
    failure_file: Annotated[
        Path, typer.Option("--save-failure", metavar="FILE", help="Where a failing memory image goes.")
    ] = Path("failing-input.json"),
    machine_name: MachineOption = "default",
    disable: DisableOption = None,
    workspace: WorkspaceOption = None,
    no_records: NoRecordsFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Test a kernel's build, or anybody's program, on many inputs.

    Example: tickpack vliw verify tree-hash-values --program perf_takehome.py
    """
    import secrets

    from tickpack.vliw import load_machine
    from tickpack.vliw.check.shapes import other_shapes

    machine, kernel = load_machine(machine_name), load_kernel(kernel_name, workspace)
    seed = secrets.randbelow(10**6) if seed is None else seed
    checks: list[dict[str, Any]] = []
    with users_code():
        instance = kernel.bind(parse_shape(assignments))
        cases = cases or affordable(instance, _CASES, _WORDS_IN_ALL)
        if program_file is not None:
            program = load_program(program_file, machine, instance.shape)
            checks.append(_check(instance, program, None, cases, seed, failure_file))
        else:
            for each in [instance, *other_shapes(instance, 0 if kernel.hand_laid_out else shapes, seed)]:
                build = build_target(kernel_name, each.shape, machine, disable, no_records, kernel, compare=False).build
                count = cases if each is instance else min(cases, _CASES_ON_OTHER_SHAPES)
                checks.append(_check(each, build.program, build, count, seed, failure_file))
                if not checks[-1]["correct"]:
                    break
    correct = checks[-1]["correct"]
    if as_json:
        print_json({"kernel": kernel_name, "machine": machine.name, "seed": seed, "correct": correct, "checks": checks})
    else:
        for check in checks:
            _print_check(title(kernel_name, check["shape"], kernel.hand_laid_out), check)
        print(f"{'PASS' if correct else 'FAIL'} (seed {seed})")
    if not correct:
        raise typer.Exit(1)


def affordable(instance: Instance, cases: int, words: int) -> int:
    """`cases`, or as many as come to about this many words; but never fewer than one of each extreme kind."""
    return min(max(words // instance.memory_size, 5), cases)


def _check(
    instance: Instance, program: Program, build: Build | None, cases: int, seed: int, failure_file: Path
) -> dict[str, Any]:
    from tickpack.vliw.check.differential import compare_on
    from tickpack.vliw.check.hazards import double_writes
    from tickpack.vliw.check.inputs import Sampler
    from tickpack.vliw.check.numpy_oracle import consult_numpy
    from tickpack.vliw.native.witness import Witness
    from tickpack.vliw.sim import save_image

    # Other people's programs may rely on what the kernel's generator puts in an Out buffer.
    batches = Sampler(instance, seed, scramble_outputs=build is not None).batches(cases)
    with progress("Verifying") as report:
        native = Witness(instance) if build else None
        verdict = compare_on(
            instance, program, native.watch(batches) if native else batches, lambda done: report(done, cases)
        )
    doubles = [] if verdict.first is None else double_writes(program, verdict.first.starts[0])
    opinion, mismatch = consult_numpy(instance, verdict.sample), None
    if verdict.mismatch is not None:
        save_image(failure_file, verdict.mismatch.start)
        mismatch = describe_mismatch(instance, verdict.mismatch, build) | {"saved": str(failure_file)}
    elif native and native.mismatch:
        save_image(failure_file, native.mismatch.start)
    oracles = describe_oracles(verdict, opinion) | ({"native": native.as_json()} if native else {})
    all_agree = all(oracle["finding"] != "disagrees" for oracle in oracles.values())
    return {
        "shape": dict(instance.shape),
        "cases": verdict.cases,
        "cycles": verdict.cycles,
        "correct": all_agree and all(double.space == "memory" for double in doubles),
        "mismatch": mismatch,
        "oracles": oracles,
        "overwritten": {b.name: b.role.value for b in instance.buffers if b.name in verdict.overwritten},
        "double_writes": [double._asdict() for double in doubles],
    }


def describe_oracles(verdict: Verdict, opinion: Opinion) -> dict[str, Any]:
    eager = {"finding": "agrees" if verdict.passed else "disagrees", "cases": verdict.cases}
    return {"eager": eager, "numpy": opinion.as_json()}


def describe_mismatch(instance: Instance, mismatch: Mismatch, build: Build | None) -> dict[str, Any]:
    from tickpack.vliw.check.differential import first_wrong_pass

    fields = {name: value for name, value in mismatch._asdict().items() if name not in ("start", "end")}
    return fields | {"first_wrong_pass": build and first_wrong_pass(instance, build.graphs, mismatch)}


def _print_check(heading: str, check: dict[str, Any]) -> None:
    mismatch = check["mismatch"]
    outcome = f"wrong on input {check['cases']:,}" if mismatch else f"right on {check['cases']:,} inputs"
    cycles = f", {check['cycles']:,} cycles" if check["cycles"] else ""
    print(f"{heading}: {outcome}{cycles}")
    for oracle in check["oracles"].values():
        if oracle["cases"] and "summary" in oracle:
            print(f"  {oracle['summary']}")
    if mismatch:
        print(f"  {mismatch['description']}")
        if mismatch["first_wrong_pass"]:
            print(f"  first went wrong in: {mismatch['first_wrong_pass']}")
        print(f"  the memory image is saved as {mismatch['saved']}")
    for role, outcome in (("In", "not allowed"), ("Consumed", "allowed")):
        if buffers := [buffer for buffer, its_role in check["overwritten"].items() if its_role == role]:
            print(f"  overwrites {', '.join(buffers)} ({role}): {outcome}")
    for double in check["double_writes"][:_MOST_LISTED]:
        outcome = "not allowed" if double["space"] == "scratch" else "the later slot wins"
        print(f"  bundle {double['bundle']} writes {double['space']} word {double['address']} twice: {outcome}")
    if len(check["double_writes"]) > _MOST_LISTED:
        print(f"  and {len(check['double_writes']) - _MOST_LISTED:,} more bundles write a word twice")
