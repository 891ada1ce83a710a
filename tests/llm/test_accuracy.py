"""Real vLLM runs. The bounds are today's errors, rounded up: tighten them when the model improves."""

from pathlib import Path

import numpy as np
import pytest

from tickpack.common.tables import read_table
from tickpack.llm.sim import deploy, read_trace, simulate
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.models import load_model

DATA = Path(__file__).with_name("data")
ONE_GPU = ("RTX4090_Llama-3.1-8B", "meta-llama/Llama-3.1-8B", "rtx-4090")
TWO_GPUS = ("RTXPRO6000_Qwen3-32B", "Qwen/Qwen3-32B", "rtx-pro-6000")
NOT_REGAINED = pytest.mark.xfail(strict=True, raises=AssertionError, reason="the error is now up to 1.6%")
CACHE_TOO_SMALL = pytest.mark.xfail(
    strict=True, raises=AssertionError, reason="we set memory aside for CUDA graphs, and this run's vLLM did not"
)


@pytest.mark.parametrize(
    ("run", "options", "bounds"),
    [
        (ONE_GPU, {"max_num_seqs": 256, "num_blocks": 2588}, [0.02, 0.015, 0.015]),
        (TWO_GPUS, {"max_num_seqs": 128, "tensor_parallel_size": 2}, [0.01, 0.02, 0.02]),
        # What 0.1.0 reached, whose design these two runs guided.
        pytest.param(ONE_GPU, {"max_num_seqs": 256, "num_blocks": 2588}, [0.003, 0.003, 0.002], marks=NOT_REGAINED),
        pytest.param(ONE_GPU, {"max_num_seqs": 256}, [0.006, 0.003, 0.006], marks=CACHE_TOO_SMALL),
        pytest.param(
            TWO_GPUS, {"max_num_seqs": 128, "tensor_parallel_size": 2}, [0.003, 0.009, 0.008], marks=NOT_REGAINED
        ),
    ],
)
def test_the_error_has_not_grown(run, options, bounds):
    name, model, gpu = run
    path = DATA / f"{name}.jsonl.gz"
    workload, table = read_trace(path, block_size=16), read_table(path)
    ttft, e2e = table.numbers("ttft_ms"), table.numbers("e2e_ms")
    measured = [ttft.mean(), np.percentile(ttft, 99), ((e2e - ttft) / (workload.output_tokens - 1)).mean()]
    summary = simulate(
        workload, deploy(load_model(model), load_gpu(gpu), max_num_batched_tokens=2048, **options)
    ).summary()
    predicted = np.array([summary["ttft_ms"]["mean"], summary["ttft_ms"]["p99"], summary["tpot_ms"]["mean"]])
    np.testing.assert_array_less(np.abs(predicted / measured - 1), bounds)
