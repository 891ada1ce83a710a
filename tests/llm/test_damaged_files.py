"""Whatever happens to a user's file, it gives a sound result or a clear error."""

import contextlib
import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickpack.cli.durations import parse_duration
from tickpack.common.errors import TickpackError
from tickpack.llm.scenario import play, read_scenarios
from tickpack.llm.sim import Deployment, deploy, read_trace, simulate, synthetic
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.measurements import read_steps
from tickpack.llm.timing.models import load_model
from tickpack.llm.timing.storage import load_step_model

LLAMA, H100 = load_model("meta-llama/Llama-3.1-8B"), load_gpu("h100")
TRAFFIC = synthetic(100, 5, 3, request_rate=10)
STEP_MODEL = json.loads(gzip.decompress((Path(__file__).with_name("data") / "step_model_v1.json.gz").read_bytes()))
PATCHES = st.binary(max_size=3) | st.sampled_from(
    [b"null", b"[]", b"{}", b"-1", b"0", b"0.5", b"1e99", b"99999999", b"true", b'"', b",", b"\n", b"NaN"]
)


def check_simulation(workload, deployment):
    summary = simulate(workload, deployment).summary()
    assert summary["finished"] + summary["rejected"] == len(workload)
    json.dumps(summary, allow_nan=False)


def check_trace(path):
    check_simulation(read_trace(path), deploy(LLAMA, H100))


def check_steps(path):
    steps, seconds = read_steps(path)
    assert all(step.decodes or step.prefills for step in steps)
    assert np.isfinite(seconds).all()


def check_scenarios(path):
    assert all(play(scenario)["outcome"] == "drained" for scenario in read_scenarios(path))


FILES = {
    "csv trace": (b"time,isl,osl,priority\n0.5,600,3,0\n1.25,20,2,1\n2,30,1,0\n", check_trace),
    "json trace": (b'{"timestamp":15,"input_length":600,"output_length":3,"hash_ids":[1,2]}\n' * 2, check_trace),
    "steps": (b"prefill_tokens,decodes,decode_context,prefills,time_ms\n64,2,90.5,2,11.5\n0,1,7,0,9\n", check_steps),
    "scenario": (
        b'{"config":{"watermark":0.1,"num_blocks":9},"requests":[{"prompt_len":40,"max_tokens":3,"abort_step":2},'
        b'{"prompt_token_ids":[1,2],"max_tokens":2,"arrival_step":1}]}',
        check_scenarios,
    ),
    "gpu": (
        b'{"name":"a","memory_gib":48,"memory_gb_per_s":900,"bf16_tflops":150,"fp8_tflops":9,"like":"h100"}',
        lambda path: check_simulation(TRAFFIC, deploy(LLAMA, load_gpu(str(path)))),
    ),
    "config": (
        b'{"model_type":"llama","num_hidden_layers":2,"hidden_size":64,"intermediate_size":96,"num_attention_heads":4,'
        b'"num_key_value_heads":2,"vocab_size":99,"max_position_embeddings":512}',
        lambda path: check_simulation(TRAFFIC, deploy(load_model(str(path)), H100)),
    ),
    "step model": (
        json.dumps({"defaults": {"block_size": 8}} | {key: STEP_MODEL[key] for key in sorted(STEP_MODEL)}).encode(),
        lambda path: check_simulation(TRAFFIC, Deployment.of(load_step_model(path))),
    ),
}


@pytest.mark.parametrize("kind", FILES)
@settings(max_examples=30)
@given(data=st.data(), length=st.integers(0, 4), patch=PATCHES)
def test_a_damaged_file_works_or_is_refused_cleanly(tmp_path_factory, kind, data, length, patch):
    (content, check), path = FILES[kind], tmp_path_factory.getbasetemp() / "damaged"
    value_starts = [place + 1 for place, byte in enumerate(content[:400]) if byte in b":,[\n"]
    start = data.draw(st.sampled_from(value_starts) | st.integers(0, 400))
    path.write_bytes(content[:start] + patch + content[start + length :])
    with contextlib.suppress(TickpackError):
        check(path)


@pytest.mark.parametrize("kind", FILES)
def test_the_undamaged_file_works(tmp_path, kind):
    content, check = FILES[kind]
    (tmp_path / "file").write_bytes(content)
    check(tmp_path / "file")


@pytest.mark.parametrize(("row", "cause"), [("1.313,2,90,5", "whole number"), ("0,2,,5", "decode_context")])
def test_a_doubtful_measurement_is_named_by_its_line(tmp_path, row, cause):
    (tmp_path / "steps.csv").write_text(f"prefill_tokens,decodes,decode_context,time_ms\n8,0,,5.5\n{row}\n")
    with pytest.raises(TickpackError, match=f"line 3: .*{cause}"):
        read_steps(tmp_path / "steps.csv")


@given(st.text("0123456789.,-e msuh", max_size=8))
def test_a_duration_is_a_time_or_is_refused(text):
    with contextlib.suppress(TickpackError):
        assert parse_duration(text) >= 0
