import csv
import json

import pytest

from tickpack.llm.sim.traces import DEMO

ON_H100 = ("--model", "meta-llama/Llama-3.1-8B", "--gpu", "h100")


def test_simulate_writes_a_summary_a_table_and_a_page_in_which_names_stay_text(tickpack, tmp_path):
    sheet = {"name": "<script>alert(1)</script>", "memory_gib": 80, "memory_gb_per_s": 3000, "bf16_tflops": 900}
    (tmp_path / "gpu.json").write_text(json.dumps(sheet))
    outputs = ("--csv", "rows.csv", "--html", "page.html", "--json")
    done = tickpack("llm", "simulate", "demo", *ON_H100, "--gpu", "gpu.json", "--max-model-len", 4096, *outputs)
    summary, page = json.loads(done.stdout), (tmp_path / "page.html").read_text(encoding="utf-8")
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    finished = [float(row["ttft_ms"]) for row in rows if row["status"] == "finished"]
    assert (len(rows), len(finished)) == (2000, summary["finished"])
    assert summary["rejected"] == sum("max_model_len" in row["cause"] for row in rows) > 0
    assert summary["ttft_ms"]["mean"] == pytest.approx(sum(finished) / len(finished), abs=1e-3)
    assert all(list(summary[f"{name}_ms"]) == ["mean", "p50", "p90", "p99"] for name in ("ttft", "tpot", "itl", "e2e"))
    assert page.count("<svg") == 5
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page


def test_the_plans_arguments_reproduce_its_winner_for_any_number_of_workers(tickpack, tmp_path):
    (tmp_path / "trace.csv").write_text("\n".join(DEMO.read_text().splitlines()[:101]))
    question = ("trace.csv", *ON_H100, "--rate-scale", 100, "--quantization", "fp8", "--ttft-p99", "400ms", "--json")
    alone, shared = (json.loads(tickpack("llm", "plan", *question, "--jobs", jobs).stdout) for jobs in (1, 2))
    assert alone == shared
    best = alone["best"]
    summary = json.loads(tickpack("llm", "simulate", "trace.csv", *ON_H100, *best["arguments"], "--json").stdout)
    assert summary["gpus"] == best["gpus"] > 1
    assert (summary["ttft_ms"]["p99"], summary["itl_ms"]["p99"]) == pytest.approx(
        (best["ttft_p99_ms"], best["itl_p99_ms"])
    )
    assert best["vllm_serve"].startswith("vllm serve meta-llama/Llama-3.1-8B --tensor-parallel-size")
    assert best["pessimistic"]["ttft_p99_ms"] > best["ttft_p99_ms"]


def test_a_calibrated_model_simulates_without_a_gpu(tickpack, tmp_path):
    rows = [f"{new};{decodes};100;{20 + new / 10 + decodes}" for new in (0, 50, 100, 200) for decodes in range(1, 9)]
    (tmp_path / "steps.csv").write_text("\n".join(["Prefill tokens;Decodes;Decode context;Time ms", *rows]))
    tickpack("llm", "calibrate", "steps.csv", "--output", "mine.json")
    traffic = ("--input-len", 100, "--output-len", 10, "--num-prompts", 3, "--concurrency", 1, "-tp", 4)
    summary = json.loads(tickpack("llm", "simulate", "--step-model", "mine.json", *traffic, "--json").stdout)
    assert (summary["ttft_ms"]["mean"], summary["tpot_ms"]["mean"]) == pytest.approx((30, 21), rel=0.05)


def test_lengths_are_drawn_from_their_ranges(tickpack, tmp_path):
    traffic = ("--input-len", "8:10", "--output-len", "100:101", "--concurrency", 9)
    tickpack("llm", "simulate", *ON_H100, *traffic, "--csv", "rows.csv")
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    assert {row["input_tokens"] for row in rows} == {"8", "9", "10"}
    assert {row["output_tokens"] for row in rows} == {"100", "101"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("simulate", *ON_H100, "--input-len", "9:8", "--output-len", 1, "--concurrency", 1), "high end of the input"),
        (("simulate", *ON_H100, "--input-len", "8-9", "--output-len", 1, "--concurrency", 1), "LOW:HIGH"),
        (("simulate", *ON_H100), "give a trace"),
        (("simulate", "demo", *ON_H100, "--concurrency", 4), "cannot go with a trace"),
        (("simulate", "demo", *ON_H100, "--csv", "out", "--html", "./out"), "would overwrite another output"),
        (("plan", "demo", *ON_H100, "--itl-p99", "100"), "with its unit"),
        (("plan", "demo", *ON_H100, "--gpu", "l4", "--price", "h100=2"), "one --price for each"),
    ],
)
def test_bad_options_are_named(tickpack, arguments, cause):
    assert cause in tickpack("llm", *arguments, ok=False).stderr
