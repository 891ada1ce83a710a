"""`tickpack vliw ladder` and `tickpack vliw explore`, which each measure many builds of one kernel."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tickpack.cli.output import ClusterOption, JsonFlag, print_json, progress
from tickpack.cli.vliw.arguments import (
    DisableOption,
    JobsOption,
    KernelArgument,
    MachineOption,
    NoRecordsFlag,
    ShapeArguments,
    WorkspaceOption,
    parse_assignments,
    parse_shape,
)
from tickpack.cli.vliw.target import load_kernel, title, users_code
from tickpack.common.errors import TickpackError
from tickpack.common.files import write_text
from tickpack.common.parallel import cluster

if TYPE_CHECKING:
    from tickpack.vliw import Kernel
    from tickpack.vliw.report.explore import Exploration
    from tickpack.vliw.report.ladder import Ladder

ChartOption = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Write the chart, as one page.")]


def ladder(
    kernel_name: KernelArgument,
    assignments: ShapeArguments = None,
    html: ChartOption = None,
    machine: MachineOption = "default",
    disable: DisableOption = None,
    workspace: WorkspaceOption = None,
    no_records: NoRecordsFlag = False,
    jobs: JobsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Turn the optimisations on one by one, and measure each gain.

    Example: tickpack vliw ladder tree-hash --html ladder.html
    """
    from tickpack.vliw import load_machine
    from tickpack.vliw.report.ladder import climb

    with progress("Climbing") as report, users_code():
        kernel = load_kernel(kernel_name, workspace)
        shape = kernel.bind(parse_shape(assignments)).shape
        off = frozenset(disable or ())
        result = climb(kernel, shape, load_machine(machine), off, not no_records, jobs or -1, report)
    _show(result, kernel_name, kernel, dict(shape), html, as_json)


def explore(
    kernel_name: KernelArgument,
    assignments: ShapeArguments = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B,...",
            help="Values for a key of the machine file; may be repeated. By default, half and twice of every size.",
        ),
    ] = None,
    grid: Annotated[bool, typer.Option("--grid", help="Try every combination, not one key at a time.")] = False,
    html: ChartOption = None,
    machine: MachineOption = "default",
    disable: DisableOption = None,
    workspace: WorkspaceOption = None,
    jobs: JobsOption = None,
    address: ClusterOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Plot a kernel's cycles against the machine's parameters.

    Example: tickpack vliw explore fir --sweep slots.valu=2,4,8 --html fir.html
    """
    from tickpack.vliw import load_machine
    from tickpack.vliw.report.explore import explore as explore_machines

    sweeps = {key.lower(): _parse_values(key, values) for key, values in parse_assignments(sweep).items()}
    with progress("Exploring") as report, users_code():
        kernel, base = load_kernel(kernel_name, workspace), load_machine(machine)
        shape = kernel.bind(parse_shape(assignments)).shape
        with cluster(address):
            result = explore_machines(kernel, shape, sweeps, base, grid, frozenset(disable or ()), jobs or -1, report)
    _show(result, kernel_name, kernel, dict(shape), html, as_json)


def _parse_values(key: str, text: str) -> list[int]:
    try:
        return [int(value) for value in text.split(",")]
    except ValueError:
        raise TickpackError(f"{key} takes whole numbers with commas between, not {text!r:.60}") from None


def _show(
    result: Ladder | Exploration, name: str, kernel: Kernel, shape: dict[str, Any], html: Path | None, as_json: bool
) -> None:
    heading = title(name, shape, kernel.hand_laid_out)
    if html is not None:
        write_text(html, result.page(heading))
    if as_json:
        print_json({"kernel": name, "shape": shape, "hand_laid_out": kernel.hand_laid_out, **result.to_dict()})
    else:
        print(result.text(heading))
    if not all(each.verified or each.refused for each in result.measurements):
        raise typer.Exit(1)
