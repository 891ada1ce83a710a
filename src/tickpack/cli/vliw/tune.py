"""`tickpack vliw tune`."""

import time
from dataclasses import asdict
from typing import Annotated

import typer

from tickpack.cli.durations import parse_duration
from tickpack.cli.output import ClusterOption, JsonFlag, notice, print_json, progress
from tickpack.cli.vliw.arguments import (
    JobsOption,
    KernelArgument,
    MachineOption,
    ShapeArguments,
    WorkspaceOption,
    parse_shape,
)
from tickpack.cli.vliw.target import load_kernel, title, users_code


def tune(
    kernel: KernelArgument,
    shape: ShapeArguments = None,
    limit: Annotated[str | None, typer.Option("--time", help="How long to search: 30s, 10m, 2h. [default: 1m]")] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="Stop after this many; the result then repeats.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the search.")] = 0,
    jobs: JobsOption = None,
    machine: MachineOption = "default",
    workspace: WorkspaceOption = None,
    cluster: ClusterOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Search for a faster build. Later builds replay the best from its tuning record, even after Ctrl-C.

    Example: tickpack vliw tune tree-hash-values --time 10m
    """
    seconds = float("inf") if trials and limit is None else parse_duration(limit or "1m")

    from tickpack.common import parallel
    from tickpack.vliw import tune as tuner
    from tickpack.vliw.machine import load_machine

    loaded, started = load_kernel(kernel, workspace), time.monotonic()
    bound = loaded.bind(parse_shape(shape)).shape
    shown: set[int] = set()
    with parallel.cluster(cluster), progress("Tuning") as bar, users_code():

        def report(outcome: tuner.Outcome) -> None:
            bar(max((time.monotonic() - started) / seconds, outcome.trials / trials if trials else 0), 1)
            if outcome.cycles not in shown:
                shown.add(outcome.cycles)
                notice(f"{outcome.cycles:,} cycles after {outcome.trials:,} trials")

        outcome = tuner.tune(
            loaded,
            bound,
            load_machine(machine),
            seconds=seconds,
            trials=trials,
            seed=seed,
            jobs=jobs or -1,
            report=report,
        )
    if as_json:
        print_json(
            {
                "kernel": kernel,
                "shape": bound,
                **asdict(outcome),
                "trials": outcome.trials,
                "record": str(outcome.record),
            }
        )
        return
    print(title(kernel, bound, loaded.hand_laid_out))
    print(f"{outcome.cycles:,} cycles after {outcome.trials:,} trials; {outcome.untuned:,} with nothing stored")
    if outcome.cycle_range:
        print(f"These are means, as the cycles {outcome.cycle_range}")
    print(f"record: {outcome.record}")
