"""`tickpack llm plan`."""

from dataclasses import replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tickpack.cli import llm_options as options
from tickpack.cli.output import ClusterOption, JsonFlag, print_json, progress
from tickpack.common.errors import TickpackError
from tickpack.common.files import write_text
from tickpack.common.guard import check_outputs

if TYPE_CHECKING:
    from tickpack.llm.timing.gpus import Gpu

app = typer.Typer()
FEW_REQUESTS = 500  # planning for these takes less time than starting other processes
# Made-up traffic lasts for so many lifetimes of a request at a usual pace, within these limits.
LIFETIMES, USUAL_TPOT, LEAST_SECONDS, FEWEST_PROMPTS, MOST_PROMPTS = 8, 0.03, 120, 2000, 50_000


@app.command(epilog="Example: tickpack llm plan demo --model Qwen/Qwen3-32B --gpu h100 --ttft-p99 2s --itl-p99 100ms")
def plan(
    context: typer.Context,
    trace: Annotated[str | None, Argument(help=options.TRACE_HELP)] = None,
    model: Annotated[str | None, Option(help=options.MODEL_HELP)] = None,
    gpu: Annotated[list[str] | None, Option(help=f"{options.GPU_HELP} Repeat it to compare several.")] = None,
    step_model: options.StepModelFile = None,
    ttft_p99: options.TtftLimit = "2s",
    itl_p99: options.ItlLimit = "100ms",
    price: Annotated[
        list[str] | None, Option(metavar="GPU=PRICE", help="For each GPU, to seek the lowest cost.")
    ] = None,
    max_gpus: Annotated[int, Option(help="The most GPUs to consider.")] = 256,
    rate_scale: options.RateScale = None,
    trace_block_size: options.TraceBlockSize = None,
    time_unit: options.TimeUnit = None,
    columns: options.Columns = None,
    where: options.Where = None,
    input_len: options.InputLen = None,
    output_len: options.OutputLen = None,
    request_rate: options.RequestRate = None,
    concurrency: options.Concurrency = None,
    num_prompts: Annotated[int | None, Option(help="With no trace: requests. [default: some minutes' worth]")] = None,
    seed: options.Seed = None,
    routing: options.Routing = None,
    quantization: options.Quantization = None,
    kv_cache_dtype: options.KvCacheDtype = None,
    policy: options.PolicyName = None,
    max_model_len: options.MaxModelLen = None,
    block_size: options.BlockSize = None,
    num_blocks: options.NumBlocks = None,
    gpu_memory_utilization: options.GpuMemoryUtilization = None,
    enable_prefix_caching: options.EnablePrefixCaching = None,
    jobs: options.Jobs = None,
    address: ClusterOption = None,
    html: Annotated[Path | None, Option(help="Write an offline page, with the GPUs that other loads need.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the fewest GPUs, and the settings, that hold traffic within latency limits. Exits with 1 if none do."""
    from tickpack.common.parallel import cluster
    from tickpack.llm import plan as planner
    from tickpack.llm.plan.growth import growth
    from tickpack.llm.plan.summary import summarise
    from tickpack.llm.report.text import plan_text
    from tickpack.llm.scheduler import Settings
    from tickpack.llm.timing.gpus import load_gpu

    gpu, fixed = gpu or [], options.deployment_options(context)
    if not (model if gpu else step_model and not model):
        raise TickpackError("give --model and --gpu, such as --model Qwen/Qwen3-32B --gpu h100, or --step-model alone")
    if len(gpu) > 1 and (step_model or num_blocks):
        raise TickpackError("--step-model and --num-gpu-blocks-override describe one kind of GPU: give one --gpu")
    if num_blocks and not step_model:
        raise TickpackError("--num-gpu-blocks-override needs --step-model, since the cache differs with parallelism")
    shape = options.chosen_model(context, model) if model else None
    measured = {"step_model": options.measured_times(context, step_model)} if step_model else {}
    offered = {load_gpu(name): name for name in gpu} or {replace(load_gpu("h100"), name="GPU"): "GPU"}
    prices = _prices(price, list(offered)) if price else dict.fromkeys(offered, 1.0)
    longest_sequence = max_model_len or (shape.context if shape else Settings().max_model_len)
    workload = options.chosen_workload(context, trace, longest_sequence, _steady_prompts(request_rate, output_len))
    question = planner.Question(workload, shape, prices, options.limits(ttft_p99, itl_p99), max_gpus, fixed | measured)
    check_outputs([html])
    jobs = jobs or (-1 if address or len(question.workload) > FEW_REQUESTS else 1)
    with cluster(address), progress("Planning") as report:
        answer = planner.plan(question, jobs, report)
        can_grow = html and answer.closest.holds and question.has_a_rate
        loads = growth(question, answer.closest.candidate, jobs, report) if can_grow else None
    repeated = ["rate_scale", *options.READING, *options.SYNTHETIC, "quantization", "kv_cache_dtype", "step_model"]
    repeated += ["ttft_p99", "itl_p99"] if policy else []
    given = fixed | options.given(context, *repeated) | ({} if trace else {"num_prompts": len(workload)})
    summary = summarise(question, answer, given, offered if len(gpu) > 1 else None)
    if html:
        from tickpack.llm.report.plan_page import plan_page

        summary["growth"] = loads
        write_text(html, plan_page(model or measured["step_model"].name, summary, priced=bool(price)))
    if as_json:
        print_json(summary)
    else:
        print(plan_text(summary, priced=bool(price)))
    if summary["best"] is None:
        raise typer.Exit(1)


def _steady_prompts(rate: float | None, output_len: str | None) -> int:
    """Enough for a 99th percentile, and for the batch to fill and any queue to grow."""
    _, longest = options.length_range("--output-len", output_len or "1")
    seconds = max(LEAST_SECONDS, LIFETIMES * longest * USUAL_TPOT)
    return round(min(max(seconds * rate, FEWEST_PROMPTS), MOST_PROMPTS)) if rate and 0 < rate < inf else FEWEST_PROMPTS


def _prices(entries: list[str], offered: list["Gpu"]) -> dict["Gpu", float]:
    from tickpack.llm.timing.gpus import load_gpu

    prices = {}
    for entry in entries:
        name, _, amount = entry.rpartition("=")
        try:
            value = float(amount)
        except ValueError:
            value = 0
        if not name or not 0 < value < inf:
            raise TickpackError(f"{entry!r} is not a GPU and a positive price, as in h100=2.50")
        prices[next((gpu for gpu in offered if gpu.name == name), None) or load_gpu(name)] = value
    if prices.keys() != set(offered):
        raise TickpackError("give one --price for each --gpu")
    return {gpu: prices[gpu] for gpu in offered}
