"""`tickpack llm simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tickpack.cli import llm_options as options
from tickpack.cli.output import JsonFlag, print_json, progress
from tickpack.common.errors import TickpackError
from tickpack.common.guard import check_outputs

if TYPE_CHECKING:
    from tickpack.llm.sim import Deployment

app = typer.Typer()
WAYS_OF_SERVING = ("prefill_replicas", "kv_transfer_gb_per_s", "num_speculative_tokens", "acceptance_rate")


@app.command(epilog="Example: tickpack llm simulate demo --model meta-llama/Llama-3.1-8B --gpu h100 --html report.html")
def simulate(
    context: typer.Context,
    trace: Annotated[str | None, Argument(help=options.TRACE_HELP)] = None,
    model: Annotated[str | None, Option(help=options.MODEL_HELP)] = None,
    gpu: Annotated[str | None, Option(help=options.GPU_HELP)] = None,
    step_model: options.StepModelFile = None,
    rate_scale: options.RateScale = None,
    trace_block_size: options.TraceBlockSize = None,
    time_unit: options.TimeUnit = None,
    columns: options.Columns = None,
    where: options.Where = None,
    input_len: options.InputLen = None,
    output_len: options.OutputLen = None,
    num_prompts: Annotated[int | None, Option(help="With no trace: requests. [default: 1000, or 10 a client]")] = None,
    request_rate: options.RequestRate = None,
    concurrency: options.Concurrency = None,
    output_spread: Annotated[
        int | None, Option(help="Tokens by which outputs may differ from the mean. [default: 2% with several clients]")
    ] = None,
    seed: options.Seed = None,
    tensor_parallel_size: options.TensorParallelSize = None,
    data_parallel_size: options.DataParallelSize = None,
    enable_expert_parallel: options.EnableExpertParallel = None,
    replicas: options.Replicas = None,
    prefill_replicas: Annotated[
        int | None, Option(help="Further copies that only prefill; --replicas then only decode.")
    ] = None,
    kv_transfer_gb_per_s: Annotated[
        float | None, Option(help="How fast each GPU of a prefill replica sends its cache. [default: 50]")
    ] = None,
    num_speculative_tokens: Annotated[int | None, Option(help="Tokens drafted for each request in a step.")] = None,
    acceptance_rate: Annotated[
        float | None, Option(help="The chance that a draft is accepted, if those before it were.")
    ] = None,
    routing: options.Routing = None,
    quantization: options.Quantization = None,
    kv_cache_dtype: options.KvCacheDtype = None,
    policy: options.PolicyName = None,
    ttft_p99: options.TtftLimit = "2s",
    itl_p99: options.ItlLimit = "100ms",
    max_num_batched_tokens: options.MaxNumBatchedTokens = None,
    max_num_seqs: options.MaxNumSeqs = None,
    max_model_len: options.MaxModelLen = None,
    block_size: options.BlockSize = None,
    num_blocks: options.NumBlocks = None,
    gpu_memory_utilization: options.GpuMemoryUtilization = None,
    enable_prefix_caching: options.EnablePrefixCaching = None,
    enable_chunked_prefill: options.EnableChunkedPrefill = None,
    long_prefill_token_threshold: options.LongPrefillTokenThreshold = None,
    scheduler_reserve_full_isl: options.SchedulerReserveFullIsl = None,
    watermark: options.Watermark = None,
    async_scheduling: options.AsyncScheduling = None,
    jobs: options.Jobs = None,
    csv: Annotated[Path | None, Option(help="Write one row a request here.")] = None,
    html: Annotated[Path | None, Option(help="Write an offline report here.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Replay traffic through the scheduler on a virtual clock, and predict its latency.

    The two limits steer only the slo policy.
    """
    from tickpack.common.files import write_text
    from tickpack.llm import sim
    from tickpack.llm.report.text import simulation_text

    check_outputs([csv, html], [trace, model, gpu, step_model])
    deployment = _deployment(context, model, gpu, step_model)
    workload = options.chosen_workload(context, trace, deployment.settings.longest_sequence, num_prompts=1000)
    with progress("Simulating") as report:
        result = sim.simulate(workload, deployment, report, jobs or -1)
    if csv:
        result.write_csv(csv)
    if html:
        from tickpack.llm.report.page import simulation_page

        write_text(html, simulation_page(result))
    if as_json:
        print_json(result.summary())
    else:
        print(simulation_text(result.summary()))


def _deployment(context: typer.Context, model: str | None, gpu: str | None, step_model: Path | None) -> "Deployment":
    from tickpack.llm.sim import Deployment, deploy
    from tickpack.llm.timing.gpus import load_gpu

    chosen = options.deployment_options(context) | options.given(context, *WAYS_OF_SERVING)
    for option, needed in [("acceptance_rate", "num_speculative_tokens"), ("kv_transfer_gb_per_s", "prefill_replicas")]:
        if option in chosen and needed not in chosen:
            raise TickpackError(f"{options.flag(option)} needs {options.flag(needed)}")
    chosen["limits"] = options.limits(context.params["ttft_p99"], context.params["itl_p99"])
    shape = options.chosen_model(context, model) if model else None
    if not (shape if gpu else step_model):
        raise TickpackError(
            "give --model and --gpu, such as --model meta-llama/Llama-3.1-8B --gpu h100, or --step-model"
        )
    if step_model:
        chosen["step_model"] = options.measured_times(context, step_model)
    if shape and gpu:
        return deploy(shape, load_gpu(gpu), **chosen)
    context_length = {"max_model_len": shape.context} if shape else {}
    return Deployment.of(**context_length | chosen["step_model"].defaults | chosen)
