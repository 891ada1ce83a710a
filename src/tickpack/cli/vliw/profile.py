"""`tickpack vliw profile` and `tickpack vliw diff`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tickpack.cli.output import JsonFlag, notice, print_json
from tickpack.cli.vliw.arguments import (
    DisableOption,
    InputsOption,
    MachineOption,
    MemoryOption,
    NoRecordsFlag,
    SeedOption,
    ShapeArguments,
    WorkspaceOption,
    parse_shape,
)
from tickpack.cli.vliw.subject import TARGET_HELP, is_program, profile_target
from tickpack.common.errors import TickpackError
from tickpack.common.files import write_text


def profile(
    target: Annotated[str, typer.Argument(metavar="TARGET", help=TARGET_HELP)],
    assignments: ShapeArguments = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the schedule viewer, one page.")] = None,
    perfetto: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a trace for ui.perfetto.dev.")] = None,
    memory: MemoryOption = None,
    inputs_kernel: InputsOption = None,
    machine: MachineOption = "default",
    disable: DisableOption = None,
    workspace: WorkspaceOption = None,
    no_records: NoRecordsFlag = False,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Show where the cycles go, what bounds them, and what to try.

    Example: tickpack vliw profile tree-hash --html profile.html
    """
    from tickpack.vliw import load_machine
    from tickpack.vliw.report.perfetto import write_perfetto
    from tickpack.vliw.report.tables import profile_text
    from tickpack.vliw.report.viewer import viewer_page

    _check_can_disable(target, disable)
    found = profile_target(
        target,
        parse_shape(assignments),
        load_machine(machine),
        memory_file=memory,
        inputs_kernel=inputs_kernel,
        disable=disable,
        workspace=workspace,
        no_records=no_records,
        seed=seed,
    )
    if html is not None:
        write_text(html, viewer_page(found))
    if perfetto is not None and (written := write_perfetto(found, perfetto)) < found.summary.cycles:
        notice(f"{perfetto} holds only the first {written:,} cycles, so that Perfetto can open it")
    if as_json:
        print_json(found.to_dict())
    else:
        print(profile_text(found))


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help=TARGET_HELP)],
    b: Annotated[str, typer.Argument(metavar="B", help="Another, or the same one with a --b- option.")],
    assignments: ShapeArguments = None,
    b_assignments: Annotated[
        list[str] | None, typer.Option("--b-set", metavar="NAME=VALUE", help="Change B's shape; may be repeated.")
    ] = None,
    b_machine: Annotated[str | None, typer.Option(metavar="MACHINE", help="Another machine for B.")] = None,
    b_disable: Annotated[list[str] | None, typer.Option(metavar="PASS", help="Switch a pass off in B alone.")] = None,
    memory: MemoryOption = None,
    inputs_kernel: InputsOption = None,
    machine: MachineOption = "default",
    disable: DisableOption = None,
    workspace: WorkspaceOption = None,
    no_records: NoRecordsFlag = False,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Compare two builds or programs. Beside a kernel, a program runs on that kernel's input.

    Example: tickpack vliw diff tree-hash tree-hash --b-machine dsp
    """
    from tickpack.vliw import load_machine
    from tickpack.vliw.report.diff import Diff

    _check_can_disable(b, b_disable)
    inputs_kernel = inputs_kernel or next((target for target in (a, b) if not is_program(target)), None)
    shape = parse_shape(assignments)
    b_shape, b_passes = shape | parse_shape(b_assignments), [*(disable or ()), *(b_disable or ())]
    machines = load_machine(machine), load_machine(b_machine or machine)
    look = partial(
        profile_target,
        memory_file=memory,
        inputs_kernel=inputs_kernel,
        workspace=workspace,
        no_records=no_records,
        seed=seed,
    )
    change = Diff(look(a, shape, machines[0], disable=disable), look(b, b_shape, machines[1], disable=b_passes))
    if as_json:
        print_json(change.to_dict())
    else:
        print(change.text())


def _check_can_disable(target: str, passes: list[str] | None) -> None:
    if passes and is_program(target):
        raise TickpackError(f"{target} is a finished program, so it has no pass to switch off")
