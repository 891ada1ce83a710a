"""Measured closed-loop runs of vLLM, each with the workload and the flags that it was run with."""

import gzip
import json
from dataclasses import dataclass, replace
from functools import cache

import pandas as pd

from tickpack.llm.architecture.layout import Layout
from tickpack.llm.architecture.model import Model
from tickpack.llm.architecture.reading import read_model
from tickpack.llm.sim import deploy, synthetic
from tickpack.llm.timing.compose import step_model
from tickpack.llm.timing.gpus import Gpu, load_gpu

REQUESTS_A_CLIENT = 10
# The config of each model and precision, and ModelOpt's algorithm where the collection lacks the quantized one.
CHECKPOINTS = {
    ("Llama-3.1-70B", "fp8"): ["nvidia/Llama-3.1-70B-Instruct-FP8"],
    ("Llama-3.1-70B", "fp4"): ["meta-llama/Meta-Llama-3.1-70B", "NVFP4"],
    ("gpt-oss-120b", "fp4"): ["openai/gpt-oss-120b"],
    ("MiniMax-M2.5", "fp8"): ["MiniMaxAI/MiniMax-M2.5"],
    ("MiniMax-M2.5", "fp4"): ["nvidia/MiniMax-M2.5-NVFP4"],
    ("Kimi-K2.5", "int4"): ["moonshotai/Kimi-K2.5"],
    ("Kimi-K2.5", "fp4"): ["nvidia/Kimi-K2.5-NVFP4"],
    ("Qwen3-32B", "bf16"): ["Qwen/Qwen3-32B"],
    ("Qwen3-32B", "fp8"): ["Qwen/Qwen3-32B-FP8"],
}
GPUSTACK_PAGES = {
    "deepseek-r1/h200.md": ("deepseek-ai/DeepSeek-R1", "h200", 8),
    "deepseek-v3.2/h200.md": ("deepseek-ai/DeepSeek-V3.2", "h200", 8),
    "gpt-oss-120b/a100.md": ("openai/gpt-oss-120b", "a100", 1),
    "qwen3-32b/a100.md": ("Qwen/Qwen3-32B", "a100", 1),
    "qwen3-235b-a22b/a100.md": ("Qwen/Qwen3-235B-A22B", "a100", 8),
    "qwen3-235b-a22b/h100.md": ("Qwen/Qwen3-235B-A22B", "h100", 8),
}
CLOUDRIFT_MODELS = {
    "nvidia/Kimi-K2.5-NVFP4": ("nvidia/Kimi-K2.5-NVFP4", None, "b200"),
    "deepseek-ai/DeepSeek-V4-Flash": ("deepseek-ai/DeepSeek-V4-Flash", None, "h200"),
    "nvidia/DeepSeek-V4-Pro-NVFP4": ("nvidia/DeepSeek-V4-Pro-NVFP4", None, "b200"),
    "Qwen/Qwen3.6-27B-FP8": ("Qwen/Qwen3.5-27B", "FP8_PB_WO", "rtx-pro-6000"),  # Qwen3.6 keeps Qwen3.5's shapes
    "Qwen/Qwen3.6-35B-A3B-FP8": ("Qwen/Qwen3.5-35B-A3B", "FP8_PB_WO", "rtx-pro-6000"),
    "Qwen/Qwen3.6-35B-A3B": ("Qwen/Qwen3.5-35B-A3B", None, "rtx-pro-6000"),
}


@dataclass(frozen=True)
class Run:
    name: str
    precision: str
    model: Model
    gpu: Gpu
    layout: Layout
    input_len: int
    output_len: int
    clients: int
    ttft: float  # seconds
    tpot: float

    @property
    def pair(self):
        return self.name, self.gpu.name

    @property
    def setup(self):
        """Runs that differ only in vLLM's version or their date share one simulation."""
        return replace(self, ttft=0, tpot=0)

    def workload(self):
        """InferenceX draws both lengths from 80% to 100%. Qwen3-32B's source gives only means: 10% either way."""
        low, high = (0.9, 1.1) if self.name == "Qwen3-32B" else (0.8, 1)
        lengths = [(int(low * length), int(high * length)) for length in (self.input_len, self.output_len)]
        return synthetic(*lengths, REQUESTS_A_CLIENT * self.clients, concurrency=self.clients)

    def deployment(self, serving):
        options = {"enable_prefix_caching": False, "max_model_len": 2 * (self.input_len + self.output_len)}
        is_blackwell = self.gpu.like == "b200"
        if self.name in ("Llama-3.1-70B", "gpt-oss-120b", "Kimi-K2.5"):
            options["max_num_seqs"] = 512 if is_blackwell and self.name != "Kimi-K2.5" else self.clients
        if self.name == "MiniMax-M2.5" and is_blackwell:
            options["max_num_batched_tokens"] = 2 * self.input_len
        if self.precision == "int4":
            options["gpu_memory_utilization"] = 0.95
        times = step_model(self.model, self.gpu, self.layout, serving)
        return deploy(self.model, self.gpu, step_model=times, **vars(self.layout), **options)


def read_runs(folder):
    """Every distinct run without a split into prefill and decode, but for those whose layout is not known.

    The rows of Qwen3-235B give no consistent one, and data-parallel rows before vLLM 0.19 repeat other rows.
    """
    table = pd.read_csv(folder / "measured/runs/closed_loop.csv.gz").query("mode == 'agg' and attention_dp_size >= 1")
    table = table.query("attention_dp_size == 1 or backend_version == '0.19.0'")
    runs = []
    for row in table.itertuples():
        ranks = int(row.attention_dp_size)
        layout = Layout(int(row.tp_size) // ranks, ranks, row.moe_ep_size > 1)
        traffic = row.isl, row.osl, ranks * int(row.batch_size), row.silicon_ttft_ms, row.silicon_tpot_ms
        runs.append(_run(folder, row.model_path, row.precision, row.system.removesuffix("_sxm"), layout, *traffic))
    table = pd.read_csv(folder / "measured/H100_fixed_concurrency.csv")
    for path, precision, size, *traffic in table.itertuples(index=False):
        runs.append(_run(folder, path, precision, "h100", Layout(size), *traffic))
    return list(dict.fromkeys(runs))


def _run(folder, path, precision, gpu_name, layout, input_len, output_len, clients, ttft_ms, tpot_ms):
    name, gpu = path.split("/")[1], load_gpu(gpu_name)
    fp8_cache = name == "Llama-3.1-70B" or (gpu.like == "b200" and precision != "int4")
    model = replace(checkpoint(folder, *CHECKPOINTS[name, precision]), fp8_cache=fp8_cache)
    latencies = round(ttft_ms, 1) / 1e3, round(tpot_ms, 2) / 1e3  # copies of a run are rounded differently
    return Run(name, precision, model, gpu, layout, input_len, output_len, clients, *latencies)


@cache
def checkpoint(folder, name, quant_algo=None):
    with gzip.open(folder / "model_configs.jsonl.gz") as lines:
        entry = next(entry for entry in map(json.loads, lines) if entry["model"] == name)
    return read_model(name, entry["config"], {"quant_algo": quant_algo} if quant_algo else entry.get("hf_quant_config"))


def read_benchmarks(folder):
    """`vllm bench serve` runs from two other sources, each a name, a workload, a deployment, its duration and p99 gap.

    They are the untuned runs with long random prompts, of the models whose config is at hand.
    """
    table = pd.read_csv(folder / "measured/runs/gpustack_bench.csv.gz").query("input_tokens > 900 * requests")
    for row in table[table.page.isin(GPUSTACK_PAGES)].groupby("page").head(3).itertuples():  # later ones are tuned
        name, gpu, gpus = GPUSTACK_PAGES[row.page]
        options = {"max_num_batched_tokens": 2048, "max_num_seqs": 256} if gpu == "a100" else {}  # vLLM's defaults
        lengths = row.input_tokens // row.requests, row.output_tokens // row.requests
        deployment = deploy(checkpoint(folder, name), load_gpu(gpu), gpus, max_model_len=33_000, **options)
        workload = synthetic(*lengths, row.requests, concurrency=row.requests)
        yield f"{name} on {gpu}", workload, deployment, row.duration_s, row.p99_itl_ms
    table = pd.read_csv(folder / "measured/runs/cloudrift_bench.csv.gz")
    for row in table[table.model.isin(CLOUDRIFT_MODELS)].itertuples():
        name, quant_algo, gpu = CLOUDRIFT_MODELS[row.model]
        options = {"max_model_len": 33_000, "max_num_seqs": row.max_concurrent_requests}
        sizes = row.tensor_parallel_size, row.gpu_memory_utilization
        deployment = deploy(checkpoint(folder, name, quant_algo), load_gpu(gpu), *sizes, **options)
        lengths = row.random_input_len, row.random_output_len
        workload = synthetic(*lengths, row.successful_requests, concurrency=row.max_concurrency)
        yield f"{row.model} on {gpu}", workload, deployment, row.benchmark_duration_s, row.p99_itl_ms
