"""Options that several `llm` commands share. A scheduler setting that is left out is None, so defaults live once."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from tickpack.cli.durations import parse_duration
from tickpack.cli.output import notice
from tickpack.common.errors import TickpackError

if TYPE_CHECKING:
    from tickpack.llm.architecture.model import Model
    from tickpack.llm.scheduler.slo import Limits
    from tickpack.llm.sim import Workload
    from tickpack.llm.timing.step_model import StepModel

TRACE_HELP = "A log with arrival times and two lengths: a table, OpenAI usage, vllm bench or guidellm; or `demo`."
MODEL_HELP = "A Hugging Face name, a config.json or its folder."
GPU_HELP = (
    "h100, h200, b200, a100, l40s, rtx-pro-6000 or rtx-4090; "
    "uncalibrated: b300, h100-pcie, a100-40gb, rtx-5090, a10g, l4 or a data-sheet file."
)
POLICY_HELP = "fcfs, priority, prefill-first, static-batch, slo, or your own as FILE.py:Class."

READING = ("trace_block_size", "time_unit", "columns", "where")
SYNTHETIC = ("input_len", "output_len", "num_prompts", "request_rate", "concurrency", "output_spread", "seed")
SIZING = ("quantization", "kv_cache_dtype", "gpu_memory_utilization")  # what the KV cache's size depends on

RateScale = Annotated[float | None, Option(help="Speed the arrivals up by this factor.")]
TraceBlockSize = Annotated[int | None, Option(help="Prompt tokens for each of the trace's hash_ids. [default: 512]")]
TimeUnit = Annotated[str | None, Option(help="ns, us, ms, s, min, h or d, for arrival times that are plain numbers.")]
Columns = Annotated[str | None, Option(metavar="ARRIVAL,INPUT,OUTPUT", help="The trace's columns, if unusually named.")]
Where = Annotated[list[str] | None, Option(metavar="COLUMN=VALUE", help="Use only these rows of the trace.")]
InputLen = Annotated[str | None, Option(metavar="N|LOW:HIGH", help="With no trace: tokens in each prompt.")]
OutputLen = Annotated[str | None, Option(metavar="N|LOW:HIGH", help="With no trace: tokens in each output.")]
RequestRate = Annotated[float | None, Option(help="With no trace: Poisson arrivals a second.")]
Concurrency = Annotated[int | None, Option(help="With no trace: clients in a closed loop.")]
Seed = Annotated[int | None, Option(help="With no trace: the random seed. [default: 0]")]
StepModelFile = Annotated[Path | None, Option(help="Step times from `llm calibrate` or `llm profile`.")]
Replicas = Annotated[int | None, Option(help="Copies of the server. [default: 1]")]
Jobs = Annotated[int | None, Option(min=1, help="Processes to simulate in. [default: one a core]")]
Quantization = Annotated[str | None, Option(metavar="fp8", help="Serve a 16-bit checkpoint's layers in 8 bits.")]
KvCacheDtype = Annotated[str | None, Option(metavar="auto|fp8", help="auto is the checkpoint's choice, or 16 bits.")]
TensorParallelSize = Annotated[
    int | None, Option("--tensor-parallel-size", "-tp", help="GPUs that split each layer. [default: 1]")
]
DataParallelSize = Annotated[
    int | None, Option("--data-parallel-size", "-dp", help="Ranks that share only the routed experts. [default: 1]")
]
EnableExpertParallel = Annotated[bool | None, Option(help="Give each GPU whole experts, not slices. [default: off]")]
Routing = Annotated[str | None, Option(help="round-robin, least-loaded or prefix-aware. [default: round-robin]")]
PolicyName = Annotated[str | None, Option("--policy", "--scheduling-policy", help=f"{POLICY_HELP} [default: fcfs]")]
TtftLimit = Annotated[str, Option("--ttft-p99", metavar="TIME", help="Limit on the p99 time to first token.")]
ItlLimit = Annotated[str, Option("--itl-p99", metavar="TIME", help="Limit on the p99 gap between tokens.")]
MaxNumBatchedTokens = Annotated[int | None, Option(help="The token budget of a step. [default: 8192]")]
MaxNumSeqs = Annotated[int | None, Option(help="The most requests that run at once. [default: 1024]")]
MaxModelLen = Annotated[int | None, Option(help="The longest prompt plus output. [default: the model's context]")]
BlockSize = Annotated[int | None, Option(help="Tokens in a KV block. [default: 16, or more for latent attention]")]
NumBlocks = Annotated[
    int | None, Option("--num-gpu-blocks-override", "--num-gpu-blocks", "--num-blocks", help="The KV cache's size.")
]
GpuMemoryUtilization = Annotated[float | None, Option(help="The share of GPU memory to use. [default: 0.9]")]
EnablePrefixCaching = Annotated[bool | None, Option(help="Reuse the blocks of shared prefixes. [default: on]")]
EnableChunkedPrefill = Annotated[bool | None, Option(help="Split prompts over steps. [default: on]")]
LongPrefillTokenThreshold = Annotated[int | None, Option(help="The most tokens of one prompt in a step.")]
SchedulerReserveFullIsl = Annotated[bool | None, Option(help="Admit only if the whole prompt fits. [default: on]")]
Watermark = Annotated[float | None, Option(help="The share of blocks that admission leaves free. [default: 0]")]
AsyncScheduling = Annotated[bool | None, Option(help="Plan each step during the one before. [default: on]")]


def given(context: typer.Context, *names: str) -> dict[str, Any]:
    """Those of the named options that the command has, and that the user gave."""
    return {name: context.params[name] for name in names if context.params.get(name) not in (None, ())}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def deployment_options(context: typer.Context) -> dict[str, Any]:
    from tickpack.llm.architecture.layout import Layout
    from tickpack.llm.scheduler import Settings

    names = ("replicas", "routing", "policy", "async_scheduling", "gpu_memory_utilization")
    return given(context, *Layout.__dataclass_fields__, *names, *Settings.__dataclass_fields__)


def limits(ttft: str, itl: str) -> "Limits":
    from tickpack.llm.scheduler.slo import Limits

    return Limits(parse_duration(ttft), parse_duration(itl))


def length_range(flag: str, text: str) -> tuple[int, int]:
    """The least and the most tokens, from `N` or `LOW:HIGH`."""
    low, colon, high = text.partition(":")
    try:
        return int(low), int(high if colon else low)
    except ValueError:
        raise TickpackError(f"{flag} takes a number of tokens or LOW:HIGH, as in 800:1000, not {text!r}") from None


def chosen_model(context: typer.Context, name: str) -> "Model":
    from tickpack.llm.timing.models import load_model

    return load_model(name, **given(context, "quantization", "kv_cache_dtype"))


def measured_times(context: typer.Context, path: Path) -> "StepModel":
    """Those of --step-model. With no --gpu, the KV cache's size must come from the file or from its own option."""
    from tickpack.llm.timing.storage import load_step_model

    times = load_step_model(path)
    if not context.params["gpu"]:
        for name in given(context, *SIZING):
            raise TickpackError(f"{flag(name)} cannot change measured step times; with --gpu, it sizes the KV cache")
        if not (times.cache_tokens or "num_blocks" in times.defaults | given(context, "num_blocks")):
            notice("The KV cache's size is unknown, so it is taken as 65,536 blocks; give --gpu or --num-gpu-blocks.")
    return times


def trace_options(context: typer.Context) -> dict[str, Any]:
    """The arguments of `read_trace` that were given."""
    options = given(context, "time_unit")
    if (block_size := context.params["trace_block_size"]) is not None:
        options["block_size"] = block_size
    if (columns := context.params["columns"]) is not None:
        options["columns"] = columns.split(",")
    conditions = context.params["where"] or ()
    if not all("=" in condition for condition in conditions):
        raise TickpackError("--where takes a column and a value, as in --where Model=GPT-4")
    return options | {"where": dict(condition.split("=", 1) for condition in conditions)}


def traced_workload(context: typer.Context, trace: str) -> "Workload":
    from dataclasses import replace

    from tickpack.llm.sim import read_trace

    workload, rate_scale = read_trace(trace, **trace_options(context)), context.params["rate_scale"]
    return workload if rate_scale is None else replace(workload, turns=None).faster(rate_scale)


def chosen_workload(context: typer.Context, trace: str | None, longest_sequence: int, num_prompts: int) -> "Workload":
    """The trace, or else made-up traffic, of so many requests unless the options say."""
    from tickpack.llm.sim.workload import closed_loop_spread, synthetic

    chosen = given(context, *SYNTHETIC)
    if trace:
        for name in chosen:
            raise TickpackError(f"{flag(name)} is for made-up traffic, and cannot go with a trace")
        return traced_workload(context, trace)
    if not {"input_len", "output_len"} <= chosen.keys():
        raise TickpackError(
            "give a trace (try `demo`), or --input-len, --output-len and --request-rate or --concurrency"
        )
    clients = chosen.get("concurrency", 0)
    chosen.setdefault("num_prompts", 10 * clients if clients > 0 else num_prompts)
    chosen["input_len"] = _, longest_input = length_range("--input-len", chosen["input_len"])
    chosen["output_len"] = shortest, longest = length_range("--output-len", chosen["output_len"])
    spread = min(closed_loop_spread(longest), longest_sequence - longest_input - longest)
    if clients > 1 and shortest == longest and "output_spread" not in chosen and spread > 0:
        chosen["output_spread"] = spread
        notice(
            f"Outputs vary by up to {spread} tokens, so that clients drift apart; --output-spread 0 makes them equal."
        )
    return synthetic(**chosen).faster(given(context, "rate_scale").get("rate_scale", 1))
