"""A quick use of every part, which `make oldest` runs on the oldest releases that pyproject.toml allows."""

import json

import numpy as np
import pytest

ON_H100 = ("--model", "meta-llama/Llama-3.1-8B", "--gpu", "h100")


@pytest.mark.parametrize("command", ["", "vliw run", "llm simulate", "trees fit"])
def test_help(tickpack, command):
    assert "Example: tickpack" in tickpack(*command.split(), "--help").stdout


def test_vliw(tickpack, tmp_path):
    assert json.loads(tickpack("vliw", "run", "crc32", "--json").stdout)["correct"]
    tickpack("vliw", "profile", "fir", "length=64", "--html", "profile.html")
    tickpack("vliw", "explore", "fir", "length=64", "--sweep", "lanes=4,8", "--jobs", 2, "--html", "sweep.html")
    assert "<svg" in (tmp_path / "sweep.html").read_text(encoding="utf-8")
    assert "Missing argument" in tickpack("vliw", "run", ok=False).stderr


@pytest.mark.parametrize("kernel", ["forest", "softmax"])
def test_native(tickpack, kernel):
    assert json.loads(tickpack("vliw", "run", kernel, "--target", "native", "--json").stdout)["correct"]


def test_llm(tickpack, tmp_path):
    rows = [f"2026-01-02 03:04:{second:02}.5,{100 + second},20" for second in range(60)]
    (tmp_path / "trace.csv").write_text("\n".join(["timestamp,input_tokens,output_tokens", *rows]))
    simulated = tickpack("llm", "simulate", "trace.csv", *ON_H100, "--html", "page.html", "--json")
    assert json.loads(simulated.stdout)["finished"] == 60
    assert json.loads(tickpack("llm", "plan", "trace.csv", *ON_H100, "--json").stdout)["best"]["gpus"] == 1

    steps = np.random.default_rng(0).integers(1, [2000, 64, 50_000], (200, 3)) + np.array([0, 0, 64])
    table, header = np.c_[steps, 5 + steps @ [0.02, 0.05, 1e-4]], "prefill_tokens,decodes,decode_context,time_ms"
    np.savetxt(tmp_path / "steps.csv", table, "%g", ",", header=header, comments="")
    assert json.loads(tickpack("llm", "calibrate", "steps.csv", "--json").stdout)["error"] < 0.05


def test_trees(tickpack, tmp_path):
    from tickpack.trees import ExtraTreesRegressor

    X = np.random.default_rng(0).normal(size=(300, 3))
    rows = [f"{a};{b};{'yes' if a > 0 else 'no'}" for a, b, _ in X]
    (tmp_path / "table.csv").write_text("\n".join(["a;b;answer", *rows]))
    fitted = tickpack("trees", "fit", "table.csv", "--target", "answer", "-o", "model", "--json")
    assert json.loads(fitted.stdout)["score"] > 0.9
    assert tickpack("trees", "predict", "model", "table.csv").stdout.count("yes") == (X[:, 0] > 0).sum()

    model = ExtraTreesRegressor(5, random_state=0).fit(X, X[:, 0])
    assert np.allclose(model.predict(X), X[:, 0])
    assert np.allclose(model.estimators_[0].predict(X), X[:, 0])
