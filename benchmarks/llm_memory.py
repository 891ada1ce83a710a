"""The predicted KV cache against vLLM's start-up logs: python benchmarks/llm_memory.py kv_cache_sizes_h100.csv.gz

Logs of pipeline parallelism and of float32 are left out, since neither is modelled.
"""

import argparse
import json
from pathlib import Path

import pandas as pd

from tickpack.llm.architecture.layout import Layout
from tickpack.llm.architecture.reading import read_model
from tickpack.llm.scheduler import Settings
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.memory import GIB, memory

CONFIGS = json.loads(Path(__file__).with_suffix(".json").read_text())  # by a part of the model's name
EIGHT_BITS = {"quant_method": "fp8"}  # int8 takes the same room
QUANTIZATIONS = {
    "fp8": EIGHT_BITS,
    "compressed-tensors": EIGHT_BITS,
    "gptq_marlin": {"quant_method": "gptq", "bits": 4, "group_size": 128},
    "mxfp4": {"quant_method": "mxfp4"},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    logs = pd.read_csv(parser.parse_args().logs).query("pp == 1 and dtype != 'torch.float32'")
    errors = []
    for log in logs.itertuples():
        config = next(config for part, config in CONFIGS.items() if part in log.model)
        model = read_model(log.model, config | {"quantization_config": QUANTIZATIONS.get(log.quantization)})
        used = memory(model, load_gpu("h100"), Layout(log.tp), log.gpu_memory_utilization, Settings())
        logged = {
            "weights": log.weights_memory_gib,
            "activations": log.activation_memory_gib,
            "non_torch": log.non_torch_forward_gib,
            "cuda_graphs": log.cuda_graph_actual_gib,
            "kv_cache": log.kv_cache_memory_gib,
        }
        errors.append(
            {"model": log.model, "tp": log.tp} | {part: getattr(used, part) / GIB - gib for part, gib in logged.items()}
        )
    table = pd.DataFrame(errors).round(2)
    print("Predicted less logged, in GiB a GPU. These logs' version does not take CUDA graphs from the cache.")
    print(table.drop_duplicates().to_string(index=False))
    print(f"{len(table)} logs: the cache is {table.kv_cache.min():+} to {table.kv_cache.max():+} GiB off.")


if __name__ == "__main__":
    main()
