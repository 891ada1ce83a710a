"""`tickpack llm plan`."""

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


@app.command(epilog="Example: tickpack llm plan demo --model Qwen/Qwen3-32B --gpu h100 --ttft-p99 2s --itl-p99 100ms")
def plan(
    context: typer.Context,
    trace: Annotated[str, Argument(help=options.TRACE_HELP)],
    model: Annotated[str, Option(help=options.MODEL_HELP)],
    gpu: Annotated[list[str], Option(help=f"{options.GPU_HELP} Repeat it to compare several.")],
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
    routing: options.Routing = None,
    quantization: options.Quantization = None,
    kv_cache_dtype: options.KvCacheDtype = None,
    policy: options.PolicyName = None,
    max_model_len: options.MaxModelLen = None,
    block_size: options.BlockSize = None,
    gpu_memory_utilization: options.GpuMemoryUtilization = None,
    enable_prefix_caching: options.EnablePrefixCaching = None,
    jobs: options.Jobs = None,
    address: ClusterOption = None,
    html: Annotated[Path | None, Option(help="Write an offline page, with the GPUs that other loads need.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the fewest GPUs, and the settings, that hold a trace within latency limits. Exits with 1 if none do."""
    from tickpack.common.parallel import cluster
    from tickpack.llm import plan as planner
    from tickpack.llm.plan.growth import growth
    from tickpack.llm.plan.summary import summarise
    from tickpack.llm.report.text import plan_text
    from tickpack.llm.timing.gpus import load_gpu

    limits = options.limits(ttft_p99, itl_p99)
    offered = {load_gpu(name): name for name in gpu}
    prices = _prices(price, list(offered)) if price else dict.fromkeys(offered, 1.0)
    fixed = options.deployment_options(context)
    question = planner.Question(
        options.traced_workload(context, trace),
        options.chosen_model(context, model),
        prices,
        limits,
        max_gpus,
        fixed,
    )
    check_outputs([html])
    jobs = jobs or (-1 if address or len(question.workload) > FEW_REQUESTS else 1)
    with cluster(address), progress("Planning") as report:
        answer = planner.plan(question, jobs, report)
        loads = growth(question, answer.closest.candidate, jobs, report) if html and answer.closest.holds else None
    repeated = ["rate_scale", "trace_block_size", "time_unit", "columns", "where", "quantization", "kv_cache_dtype"]
    repeated += ["ttft_p99", "itl_p99"] if policy else []
    summary = summarise(question, answer, fixed | options.given(context, *repeated), offered if len(gpu) > 1 else None)
    if html:
        from tickpack.llm.report.plan_page import plan_page

        summary["growth"] = loads
        write_text(html, plan_page(model, summary, priced=bool(price)))
    if as_json:
        print_json(summary)
    else:
        print(plan_text(summary, priced=bool(price)))
    if summary["best"] is None:
        raise typer.Exit(1)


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
