"""`tickpack llm inspect`."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from tickpack.cli import llm_options as options
from tickpack.cli.output import JsonFlag, print_json
from tickpack.common.errors import TickpackError

app = typer.Typer()


@app.command(epilog="Example: tickpack llm inspect deepseek-ai/DeepSeek-V3 --gpu h200 -tp 8")
def inspect(
    context: typer.Context,
    model: Annotated[str, Argument(help=options.MODEL_HELP)],
    gpu: Annotated[str | None, Option(help=options.GPU_HELP)] = None,
    tensor_parallel_size: options.TensorParallelSize = None,
    data_parallel_size: options.DataParallelSize = None,
    enable_expert_parallel: options.EnableExpertParallel = None,
    quantization: options.Quantization = None,
    kv_cache_dtype: options.KvCacheDtype = None,
    gpu_memory_utilization: options.GpuMemoryUtilization = None,
    max_model_len: options.MaxModelLen = None,
    max_num_batched_tokens: options.MaxNumBatchedTokens = None,
    max_num_seqs: options.MaxNumSeqs = None,
    block_size: options.BlockSize = None,
    as_json: JsonFlag = False,
) -> None:
    """Show a model's layers and size, and with --gpu, where each GPU's memory goes."""
    from tickpack.llm.architecture.layout import Layout
    from tickpack.llm.report.inspection import describe_memory, describe_model, inspection_text
    from tickpack.llm.scheduler import Settings
    from tickpack.llm.timing.gpus import load_gpu
    from tickpack.llm.timing.memory import USUAL_UTILIZATION

    loaded = options.chosen_model(context, model)
    summary = describe_model(loaded)
    if gpu:
        layout = Layout(**options.given(context, *Layout.__dataclass_fields__))
        usual: dict[str, Any] = {"max_model_len": loaded.context, "block_size": loaded.block_size}
        settings = Settings(**usual | options.given(context, *Settings.__dataclass_fields__))
        utilization = USUAL_UTILIZATION if gpu_memory_utilization is None else gpu_memory_utilization
        summary |= describe_memory(loaded, load_gpu(gpu), layout, utilization, settings)
    elif unused := options.deployment_options(context):
        raise TickpackError(f"--{next(iter(unused)).replace('_', '-')} needs --gpu")
    if as_json:
        print_json(summary)
    else:
        print(inspection_text(summary))
