"""`tickpack llm calibrate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer
from typer import Argument, Option

from tickpack.cli import llm_options as options
from tickpack.cli.output import JsonFlag, print_json, progress
from tickpack.common.errors import TickpackError
from tickpack.common.guard import check_outputs

if TYPE_CHECKING:
    from tickpack.llm.sim import Workload
    from tickpack.llm.timing.step_model import StepModel

app = typer.Typer()
Fit = tuple["StepModel", dict[str, Any], list[str]]  # with its figures for --json, and its lines for the terminal


@app.command(epilog="Example: tickpack llm calibrate results.json --model Qwen/Qwen3-32B --gpu h100 -o my-server.json")
def calibrate(
    context: typer.Context,
    measurements: Annotated[Path, Argument(help="A log of requests with their latencies, or a table of timed steps.")],
    output: Annotated[Path, Option("--output", "-o", help="Where to write the model.")] = Path("step-model.json"),
    model: Annotated[str | None, Option(help=f"{options.MODEL_HELP} With --gpu, it guides the fit.")] = None,
    gpu: Annotated[str | None, Option(help=options.GPU_HELP)] = None,
    quantization: options.Quantization = None,
    kv_cache_dtype: options.KvCacheDtype = None,
    tensor_parallel_size: options.TensorParallelSize = None,
    data_parallel_size: options.DataParallelSize = None,
    enable_expert_parallel: options.EnableExpertParallel = None,
    replicas: options.Replicas = None,
    routing: options.Routing = None,
    max_num_batched_tokens: options.MaxNumBatchedTokens = None,
    max_num_seqs: options.MaxNumSeqs = None,
    max_model_len: options.MaxModelLen = None,
    block_size: options.BlockSize = None,
    num_blocks: options.NumBlocks = None,
    gpu_memory_utilization: options.GpuMemoryUtilization = None,
    enable_prefix_caching: options.EnablePrefixCaching = None,
    async_scheduling: options.AsyncScheduling = None,
    trace_block_size: options.TraceBlockSize = None,
    time_unit: options.TimeUnit = None,
    columns: options.Columns = None,
    where: options.Where = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit step times to your own server, for `simulate` and `plan` to take as --step-model.

    Describe the server that was measured with the flags that it ran with.
    """
    from tickpack.llm.sim.traces.reading import open_log, workload_of
    from tickpack.llm.timing.storage import ServerOption, save_step_model

    check_outputs([output], [measurements, model, gpu])
    if bool(model) != bool(gpu) or (options.given(context, *options.SIZING) and not model):
        raise TickpackError("give both --model and --gpu, or neither; the options that size the KV cache need them")
    log = open_log(measurements)
    if log.table.find("decodes") or not (columns or log.find("output length")):
        fitted, figures, lines = _from_steps(context, measurements)
    else:
        fitted, figures, lines = _from_requests(context, workload_of(log, **options.trace_options(context)))
    defaults = ({"tensor_parallel_size": 1} if model else {}) | options.given(context, *get_args(ServerOption))
    if fitted.ranks == 1:  # the ranks of a dense model are only replicas
        defaults.pop("data_parallel_size", None)
    name = f"{model or 'a model'} as measured in {measurements.name}"
    save_step_model(replace(fitted, name=name, defaults=fitted.defaults | defaults), output)
    if as_json:
        trust = {"error": fitted.error, "measured": fitted.measured, "caveats": fitted.caveats}
        print_json({"output": str(output), **figures, **trust})
    else:
        print(*lines, *(f"Note: {caveat}." for caveat in fitted.caveats), f"Wrote {output}.", sep="\n")


def _from_steps(context: typer.Context, path: Path) -> Fit:
    from tickpack.llm.architecture.layout import Layout
    from tickpack.llm.timing.calibrate import calibrate
    from tickpack.llm.timing.compose import physical_limits
    from tickpack.llm.timing.gpus import load_gpu
    from tickpack.llm.timing.measurements import read_steps

    steps, seconds = read_steps(path)
    for name in options.given(context, "data_parallel_size", "replicas", "routing", *options.READING):
        raise TickpackError(f"{options.flag(name)} is for a log of requests, and {path} is a table of steps")
    layout, model = Layout(**options.given(context, *Layout.__dataclass_fields__)), context.params["model"]
    limits = model and physical_limits(
        options.chosen_model(context, model), load_gpu(context.params["gpu"]), layout.gpus
    )
    with progress("Fitting"):
        fitted = calibrate(steps, seconds, path.name, limits)
    line = f"Fitted {len(steps):,} steps, with a mean error of {fitted.error:.1%} on a held-out fifth."
    return fitted, {"steps": len(steps)}, [line]


def _from_requests(context: typer.Context, workload: "Workload") -> Fit:
    from tickpack.llm.report.text import latency_table, notes
    from tickpack.llm.sim import Deployment, deploy, simulate
    from tickpack.llm.sim.fitting import fit_to_log, stand_in
    from tickpack.llm.timing.gpus import load_gpu

    chosen, model = options.deployment_options(context), context.params["model"]
    if model:
        server = deploy(options.chosen_model(context, model), load_gpu(context.params["gpu"]), **chosen)
    else:
        server = Deployment.of(stand_in(), **chosen)
    with progress("Fitting") as report:
        fitted = fit_to_log(workload, server, bool(model), report)
    with progress("Checking") as report:
        summary = simulate(workload, replace(server, step_model=fitted), report).summary()
    if model:
        context_length = {"max_model_len": server.settings.max_model_len}
        fitted = replace(fitted, cache_tokens=server.settings.cache_tokens, defaults=context_length)
    if "max_num_batched_tokens" not in chosen:
        budget = server.settings.max_num_batched_tokens
        summary["notes"].append(f"the server is taken to have run with --max-num-batched-tokens {budget}")
    summary["notes"] += [
        f"{count:,} requests are left out, being {why}" for why, count in summary["rejections"].items()
    ]
    fit = {key: summary[key] for key in (*summary["measured"], "measured", "error")}
    lines = [f"Fitted {len(workload):,} requests. On this same log, the fit gives:", "", *latency_table(fit), ""]
    figures = {key: summary[key] for key in ("requests", "failed", "notes")}
    return fitted, figures | {"fit": fit}, [*lines, *notes(summary)]
