"""`tickpack llm serve`, `profile` and `validate`: the commands that run a real model."""

import gc
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from tickpack.cli import llm_options as options
from tickpack.cli.output import JsonFlag, notice, print_json, progress
from tickpack.common.errors import TickpackError
from tickpack.common.guard import check_outputs

if TYPE_CHECKING:
    from tickpack.llm.engine import Engine
    from tickpack.llm.timing.step_model import StepModel

EXAMPLE = "HuggingFaceTB/SmolLM2-135M-Instruct"
ModelName = Annotated[str, Argument(help="A Llama, Mistral, Qwen2 or Qwen3 model: a Hugging Face name or a folder.")]
Dtype = Annotated[str, Option(help="float32, which matches transformers token for token, or bfloat16, the faster.")]
Device = Annotated[str | None, Option(help="cuda, cpu, or cpu-torch for plain torch. [default: the best at hand]")]
Budget = Annotated[int | None, Option(help="The token budget of a step. [default: 256, or 2048 on a GPU]")]
Seats = Annotated[int | None, Option(help="The most requests that run at once. [default: 128]")]

app = typer.Typer()


@app.command(epilog=f"Example: tickpack llm serve {EXAMPLE} --dtype bfloat16")
def serve(
    context: typer.Context,
    model: ModelName,
    host: Annotated[str, Option(help="Any but a loopback address needs an API key.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    api_key: Annotated[str | None, Option(envvar="TICKPACK_API_KEY", help="The key that clients must send.")] = None,
    served_model_name: Annotated[str | None, Option(help="The name that clients use. [default: MODEL]")] = None,
    max_queue: Annotated[int, Option(min=0, help="How many requests may wait; more get 429.")] = 1024,
    dtype: Dtype = "float32",
    device: Device = None,
    policy: options.PolicyName = None,
    step_model: Annotated[Path | None, Option(help="From `llm profile`; the slo policy needs it.")] = None,
    ttft_p99: options.TtftLimit = "2s",
    itl_p99: options.ItlLimit = "100ms",
    max_num_batched_tokens: Budget = None,
    max_num_seqs: Seats = None,
    max_model_len: options.MaxModelLen = None,
    block_size: options.BlockSize = None,
    num_blocks: options.NumBlocks = None,
    enable_prefix_caching: options.EnablePrefixCaching = None,
    long_prefill_token_threshold: options.LongPrefillTokenThreshold = None,
) -> None:
    """Serve a model behind an OpenAI-compatible endpoint. The two limits steer only the slo policy."""
    from tickpack.llm.engine.server.serving import Server, reserve_port
    from tickpack.llm.engine.step_times import with_margin
    from tickpack.llm.scheduler.loading import load_policy

    times, limits = _step_model(step_model), options.limits(ttft_p99, itl_p99)
    chosen = load_policy(policy or "fcfs", *((times.seconds, with_margin(limits, times)) if times else ()))
    with reserve_port(host, port, api_key) as listener:
        engine = _engine(context, times)
        engine.reset(chosen)
        server = Server(engine, listener, served_model_name or model, api_key, max_queue)
        server.drain_on_signals(notice)
        notice(f"Serving {engine.name} at {server.url}")
        server.run()


@app.command(epilog=f"Example: tickpack llm profile {EXAMPLE} --dtype bfloat16 --output smol.json")
def profile(
    context: typer.Context,
    model: ModelName,
    output: Annotated[Path, Option("--output", "-o", help="Where to write the model.")] = Path("step-model.json"),
    seconds: Annotated[float, Option(help="How long to measure for.")] = 60,
    dtype: Dtype = "float32",
    device: Device = None,
    max_num_batched_tokens: Budget = None,
    max_num_seqs: Seats = None,
    max_model_len: options.MaxModelLen = None,
    block_size: options.BlockSize = None,
    num_blocks: options.NumBlocks = None,
    as_json: JsonFlag = False,
) -> None:
    """Time the engine's steps on this machine, and fit a model for `simulate --step-model`."""
    check_outputs([output])
    from tickpack.llm import measure
    from tickpack.llm.measure.noise import OtherLoad, noise_notes
    from tickpack.llm.timing.storage import save_step_model

    engine = _engine(context)
    others = OtherLoad()
    with progress("Measuring") as report:
        fitted = measure.profile(engine, seconds, report)
    save_step_model(fitted, output)
    if as_json:
        figures = {"steps": engine.steps, "error": fitted.error, "measured": fitted.measured}
        print_json({"output": str(output), **figures, "other_load": others.share()})
    else:
        print(
            f"Timed {engine.steps:,} steps of {engine.name}; the mean error on a held-out fifth is {fitted.error:.1%}."
        )
        print(*noise_notes(others.share()), f"Wrote {output}.", sep="\n")


@app.command(
    epilog=f"Example: tickpack llm validate demo --model {EXAMPLE} --dtype bfloat16 --step-model smol.json "
    "--num-prompts 100 --load 0.5 --html validation.html"
)
def validate(
    context: typer.Context,
    trace: Annotated[str, Argument(help=options.TRACE_HELP)],
    model: Annotated[str, Option(help="A Hugging Face name or a folder.")],
    step_model: Annotated[Path | None, Option(help="From `llm profile`. [default: profile first]")] = None,
    num_prompts: Annotated[int | None, Option(min=1, help="Replay only so many of the trace's first rows.")] = None,
    load: Annotated[float | None, Option(help="Scale the arrivals to this share of what the engine can serve.")] = None,
    rate_scale: options.RateScale = None,
    trace_block_size: options.TraceBlockSize = None,
    time_unit: options.TimeUnit = None,
    columns: options.Columns = None,
    where: options.Where = None,
    policy: Annotated[list[str] | None, Option(help=f"{options.POLICY_HELP} Repeat it to compare.")] = None,
    ttft_p99: options.TtftLimit = "2s",
    itl_p99: options.ItlLimit = "100ms",
    dtype: Dtype = "float32",
    device: Device = None,
    max_num_batched_tokens: Budget = None,
    max_num_seqs: Seats = None,
    max_model_len: options.MaxModelLen = None,
    block_size: options.BlockSize = None,
    num_blocks: options.NumBlocks = None,
    enable_prefix_caching: options.EnablePrefixCaching = None,
    long_prefill_token_threshold: options.LongPrefillTokenThreshold = None,
    html: Annotated[Path | None, Option(help="Write an offline page that plots one against the other.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Replay a trace on the engine and in the simulator, and score one against the other."""
    if load is not None and (rate_scale is not None or not 0 < load <= 1000):
        raise TickpackError("--load must be above 0 and at most 1000, and cannot go with --rate-scale")
    check_outputs([html], [trace, step_model])
    limits, times = options.limits(ttft_p99, itl_p99), _step_model(step_model)
    workload = replace(options.traced_workload(context, trace), turns=None)
    from tickpack.common.files import write_text
    from tickpack.llm import measure
    from tickpack.llm.measure import views

    engine = _engine(context, times)
    if times is None:
        with progress("Measuring step times") as report:
            times = measure.profile(engine, progress=report)
    workload = measure.first_requests(workload, num_prompts) if num_prompts else workload
    workload = measure.at_load(engine, workload, times, load) if load else workload
    with progress("Replaying") as report:
        comparison = measure.compare(engine, workload, times, policy or ["fcfs"], limits, report)
    if html:
        write_text(html, views.comparison_page(comparison))
    if as_json:
        print_json(comparison.summary())
    else:
        print(views.comparison_text(comparison))


def _step_model(path: Path | None) -> "StepModel | None":
    from tickpack.llm.timing.storage import load_step_model

    return load_step_model(path) if path else None


def _engine(context: typer.Context, times: "StepModel | None" = None) -> "Engine":
    """The engine that the options describe. Those left out are as they were when `times` was measured."""
    from tickpack.llm.engine import Engine
    from tickpack.llm.engine.step_times import check_measured_on
    from tickpack.llm.scheduler import Settings

    names = Settings.__dataclass_fields__
    measured: dict[str, Any] = {name: value for name, value in times.defaults.items() if name in names} if times else {}
    # The libraries make a million lasting objects. Each search for garbage among them would stall a step for long.
    gc.disable()
    with progress("Loading the model"):
        engine = Engine(**measured | options.given(context, "model", "dtype", "device", *names))
    gc.freeze()
    gc.enable()
    if times:
        check_measured_on(engine, times)
    return engine
