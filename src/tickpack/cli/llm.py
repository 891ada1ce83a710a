"""`tickpack llm`, with `schedule` and `calibrate`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tickpack.cli import llm_inspect, llm_plan, llm_simulate
from tickpack.cli import llm_options as options
from tickpack.cli.output import JsonFlag, print_json, progress
from tickpack.common.errors import TickpackError
from tickpack.common.guard import check_outputs

app = typer.Typer(
    help="Schedule, simulate, plan and serve LLM requests.",
    epilog="Example: tickpack llm plan demo --model meta-llama/Llama-3.1-70B --gpu h100",
    no_args_is_help=True,
)
app.add_typer(llm_inspect.app)
app.add_typer(llm_simulate.app)
app.add_typer(llm_plan.app)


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


@app.command(epilog="Example: tickpack llm calibrate steps.csv --output my-server.json")
def calibrate(
    context: typer.Context,
    measurements: Annotated[Path, Argument(help="A table of prefill_tokens, decodes, decode_context and time_ms.")],
    output: Annotated[Path, Option("--output", "-o", help="Where to write the model.")] = Path("step-model.json"),
    model: Annotated[str | None, Option(help=f"{options.MODEL_HELP} With --gpu, it sets a physical limit.")] = None,
    gpu: Annotated[str | None, Option(help=options.GPU_HELP)] = None,
    tensor_parallel_size: options.TensorParallelSize = None,
    quantization: options.Quantization = None,
    kv_cache_dtype: options.KvCacheDtype = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit a step-time model to your own measurements, for `simulate --step-model`."""
    from dataclasses import replace

    from tickpack.llm.architecture.layout import Layout
    from tickpack.llm.timing import calibrate as fitting
    from tickpack.llm.timing.compose import physical_limits
    from tickpack.llm.timing.gpus import load_gpu
    from tickpack.llm.timing.measurements import read_steps
    from tickpack.llm.timing.storage import save_step_model

    check_outputs([output], [measurements, model, gpu])
    steps, seconds = read_steps(measurements)
    if bool(model) != bool(gpu) or ((quantization or kv_cache_dtype) and not model):
        raise TickpackError("give both --model and --gpu, or neither; --quantization and --kv-cache-dtype need them")
    gpus = Layout(**options.given(context, "tensor_parallel_size")).gpus
    limits = physical_limits(options.chosen_model(context, model), load_gpu(gpu), gpus) if model and gpu else None
    with progress("Fitting"):
        fitted = fitting.calibrate(steps, seconds, f"{model or 'a model'} as measured in {measurements.name}", limits)
    is_known = model or tensor_parallel_size
    save_step_model(replace(fitted, defaults={"tensor_parallel_size": gpus} if is_known else {}), output)
    if as_json:
        figures = {"error": fitted.error, "measured": fitted.measured, "caveats": fitted.caveats}
        print_json({"output": str(output), "steps": len(steps), **figures})
    else:
        print(f"Fitted {len(steps):,} steps, with a mean error of {fitted.error:.1%} on a held-out fifth.")
        print(*(f"Note: {caveat}." for caveat in fitted.caveats), f"Wrote {output}.", sep="\n")
