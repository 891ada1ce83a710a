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
NVFP4 = {"quantization": {"quant_algo": "NVFP4"}}
# The config of each model and precision, and for Llama in FP4 the ModelOpt file that the collection lacks.
CHECKPOINTS = {
    ("Llama-3.1-70B", "fp8"): ("nvidia/Llama-3.1-70B-Instruct-FP8", None),
    ("Llama-3.1-70B", "fp4"): ("meta-llama/Meta-Llama-3.1-70B", NVFP4),
    ("gpt-oss-120b", "fp4"): ("openai/gpt-oss-120b", None),
    ("MiniMax-M2.5", "fp8"): ("MiniMaxAI/MiniMax-M2.5", None),
    ("MiniMax-M2.5", "fp4"): ("nvidia/MiniMax-M2.5-NVFP4", None),
    ("Kimi-K2.5", "int4"): ("moonshotai/Kimi-K2.5", None),
    ("Kimi-K2.5", "fp4"): ("nvidia/Kimi-K2.5-NVFP4", None),
    ("Qwen3-32B", "bf16"): ("Qwen/Qwen3-32B", None),
    ("Qwen3-32B", "fp8"): ("Qwen/Qwen3-32B-FP8", None),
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
    """Every distinct run without a split into prefill and decode, but for two kinds whose records are unusable.

    Rows with data parallelism mostly repeat rows without it, and those of Qwen3-235B give no consistent layout.
    """
    table = pd.read_csv(folder / "measured/runs/closed_loop.csv.gz").query("mode == 'agg' and attention_dp_size == 1")
    columns = "model_path precision system tp_size moe_ep_size isl osl batch_size silicon_ttft_ms silicon_tpot_ms"
    rows = table[columns.split()].to_numpy().tolist()
    for row in pd.read_csv(folder / "measured/H100_fixed_concurrency.csv").to_numpy().tolist():
        rows.append([*row[:2], "h100", row[2], 1, *row[3:]])
    runs = []
    for path, precision, system, size, owners, *lengths, ttft, tpot in rows:
        name, gpu = path.split("/")[1], load_gpu(system.removesuffix("_sxm"))
        fp8_cache = name == "Llama-3.1-70B" or (gpu.like == "b200" and precision != "int4")
        model = replace(checkpoint(folder, name, precision), fp8_cache=fp8_cache)
        layout = Layout(int(size), enable_expert_parallel=owners > 1)
        runs.append(
            Run(name, precision, model, gpu, layout, *map(int, lengths), round(ttft, 1) / 1e3, round(tpot, 2) / 1e3)
        )
    return list(dict.fromkeys(runs))


@cache
def checkpoint(folder, name, precision):
    source, modelopt = CHECKPOINTS[name, precision]
    with gzip.open(folder / "model_configs.jsonl.gz") as lines:
        entry = next(entry for entry in map(json.loads, lines) if entry["model"] == source)
    return read_model(name, entry["config"], modelopt or entry.get("hf_quant_config"))
