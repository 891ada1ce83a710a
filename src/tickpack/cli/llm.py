"""`tickpack llm`, with `schedule`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tickpack.cli import llm_calibrate, llm_inspect, llm_plan, llm_simulate
from tickpack.cli import llm_options as options
from tickpack.cli.output import JsonFlag, print_json

app = typer.Typer(
    help="Schedule, simulate, plan and serve LLM requests.",
    epilog="Example: tickpack llm plan demo --model meta-llama/Llama-3.1-70B --gpu h100",
    no_args_is_help=True,
)
app.add_typer(llm_inspect.app)
app.add_typer(llm_simulate.app)
app.add_typer(llm_plan.app)
app.add_typer(llm_calibrate.app)


@app.command(
    epilog='Example: tickpack llm schedule two.json, which holds {"requests": [{"prompt_len": 40, "max_tokens": 3}]}'
)
def schedule(
    file: Annotated[Path, Argument(help="One JSON scenario, or JSON Lines of many.")],
    policy: Annotated[str | None, Option(help=f"{options.POLICY_HELP} [default: the scenario's]")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Step through a scenario, and draw it as a timeline of requests by step."""
    from tickpack.llm.report.timeline import timeline
    from tickpack.llm.scenario import play, read_scenarios

    for number, scenario in enumerate(read_scenarios(file)):
        played = play(scenario, policy)
        if as_json:
            print_json(played)
        else:
            print("\n" * bool(number) + timeline(played, shutil.get_terminal_size((120, 24)).columns))
