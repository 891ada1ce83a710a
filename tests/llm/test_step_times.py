import gzip
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickpack.common.errors import TickpackError
from tickpack.llm.sim import deploy, simulate, synthetic
from tickpack.llm.timing import gpus, models
from tickpack.llm.timing.calibrate import calibrate
from tickpack.llm.timing.compose import physical_limits, step_model
from tickpack.llm.timing.step_model import Step
from tickpack.llm.timing.storage import load_step_model, save_step_model

LLAMA, H100 = models.load_model("meta-llama/Llama-3.1-8B"), gpus.load_gpu("H100")


@dataclass
class Dense:
    """A built-in model's sizes, written down afresh."""

    name: str
    layers: int
    hidden: int
    intermediate: int
    queries: int
    keys: int
    vocabulary: int


DENSE = [
    Dense("meta-llama/Llama-3.1-8B", 32, 4096, 14336, 4096, 1024, 128256),
    Dense("meta-llama/Llama-3.1-70B", 80, 8192, 28672, 8192, 1024, 128256),
    Dense("Qwen/Qwen3-32B", 64, 5120, 25600, 8192, 1024, 151936),
]


def least_seconds(model, gpu, count, step, fp8=False):
    """The FLOP and bandwidth limits, with the weights and the cache both in 16 bits or both in fp8."""
    weights = model.layers * model.hidden * (2 * model.queries + 2 * model.keys + 3 * model.intermediate)
    tokens = step.decodes + sum(new for new, _ in step.prefills)
    pairs = step.context + sum(new * (cached + new / 2) for new, cached in step.prefills)
    flops = 2 * weights * tokens + 4 * pairs * model.queries * model.layers
    cache = 2 * model.keys * model.layers * (step.context + sum(cached for _, cached in step.prefills))
    read = (weights + cache) * (1 if fp8 else 2) + 2 * model.vocabulary * model.hidden
    return max(flops / ((fp8 and gpu.fp8_tflops) or gpu.bf16_tflops) / 1e12, read / gpu.memory_gb_per_s / 1e9) / count


def random_steps(count, seed):
    random = np.random.default_rng(seed)
    for _ in range(count):
        decodes, context = int(2 ** random.uniform(0, 7)), int(2 ** random.uniform(4, 12))
        prefills = [(int(2 ** random.uniform(3, 10)), int(random.integers(2000))) for _ in range(random.integers(3))]
        yield Step(decodes, decodes * context, context, prefills)


@given(
    st.sampled_from(DENSE),
    st.sampled_from(list(gpus.BUILT_IN)),
    st.sampled_from([1, 8]),
    st.booleans(),
    st.integers(0, 3000),
    st.integers(1, 500_000),
    st.lists(st.tuples(st.integers(1, 200_000), st.integers(0, 500_000)), max_size=3),
)
def test_no_step_beats_the_gpus_physical_limit(model, gpu, count, fp8, decodes, context, prefills):
    gpu, decodes = gpus.load_gpu(gpu), decodes if prefills else decodes + 1
    loaded = models.load_model(model.name, *["fp8", "fp8"] * fp8)
    step = Step(decodes, decodes * context, context, prefills)
    assert step_model(loaded, gpu, count).seconds(*step) >= least_seconds(model, gpu, count, step, fp8) * (1 - 1e-9)


def test_a_data_sheet_gpu_is_marked_and_has_a_wider_error_bar(tmp_path):
    sheet = {"name": "mine", "memory_gib": 48, "memory_gb_per_s": 900, "bf16_tflops": 150}
    (tmp_path / "gpu.json").write_text(json.dumps(sheet))
    mine, known = step_model(LLAMA, gpus.load_gpu(str(tmp_path / "gpu.json"))), step_model(LLAMA, H100)
    assert (mine.calibrated, known.calibrated) == (False, True)
    assert mine.error > 2 * known.error
    (tmp_path / "gpu.json").write_text(json.dumps(sheet | {"speed": 1}))
    with pytest.raises(TickpackError, match="speed: there is no such field"):
        gpus.load_gpu(str(tmp_path / "gpu.json"))


def test_a_simulation_says_when_it_extrapolates():
    def notes(input_len):
        result = simulate(synthetic(input_len, 5, 2, request_rate=0.1), deploy(LLAMA, gpus.load_gpu("rtx-pro-6000")))
        return " ".join(result.summary()["step_times"]["extrapolation"])

    assert notes(1000) == ""
    assert "over 2,048 tokens" in notes(20_000)
    assert "2 requests pass a context of 16,384" in notes(20_000)


def test_calibration_learns_unseen_steps_and_survives_saving(tmp_path):
    truth = step_model(LLAMA, gpus.load_gpu("rtx-4090"))
    steps, unseen = list(random_steps(400, 0)), list(random_steps(200, 1))
    noise = np.random.default_rng(0).normal(1, 0.02, len(steps))
    save_step_model(calibrate(steps, [truth.seconds(*step) for step in steps] * noise, "mine"), tmp_path / "mine.json")
    fitted = load_step_model(tmp_path / "mine.json")
    error = np.mean([abs(fitted.seconds(*step) / truth.seconds(*step) - 1) for step in unseen])
    assert error < 0.025
    assert error < fitted.error < 0.05


@pytest.mark.parametrize("count", [30, 400])
@pytest.mark.parametrize("factor", [2000, 1e-3])
def test_one_stray_step_does_not_spoil_the_fit(count, factor):
    truth, steps = step_model(LLAMA, H100), list(random_steps(count, 0))
    seconds = [truth.seconds(*step) for step in steps]
    fitted = calibrate([steps[0], *steps], [seconds[0] * factor, *seconds], "mine")
    assert fitted.caveats == ["1 of the measured steps left out, being over 10 times off the trend"]
    assert fitted.seconds(*steps[0]) == calibrate(steps, seconds, "mine").seconds(*steps[0])


def test_the_fewest_steps_may_include_a_stray_one():
    steps = [Step(1 + number % 2, 100, 100, []) for number in range(20)]
    assert calibrate(steps, [5.0] + [0.01] * 19, "mine").seconds(*steps[0]) == pytest.approx(0.01, rel=0.01)


def test_decodes_are_not_free_for_having_been_measured_only_beside_prefills():
    sizes = np.random.default_rng(0).integers(1, (2048, 256, 4096), (100, 3)).tolist()
    steps = [Step(decodes, decodes * context, context, [(new, 0)]) for new, decodes, context in sizes]
    fitted = calibrate(steps, [0.008 + step.prefills[0][0] * 5e-5 + step.context * 2e-8 for step in steps], "mine")
    assert fitted.seconds(50, 50_000, 1000, []) == pytest.approx(0.009, rel=0.1)
    assert fitted.caveats == ["no step of decodes alone was measured"]


def test_an_instruct_model_has_the_shape_of_its_base():
    name = "meta-llama/Llama-3.1-8B-Instruct"
    assert models.load_model(name) == replace(LLAMA, name=name)


def test_impossible_measurements_do_not_make_a_model_beat_the_limit():
    steps = list(random_steps(40, 0))
    fitted = calibrate(steps, [1e-4] * len(steps), "too fast", physical_limits(LLAMA, H100))
    assert all(fitted.seconds(*step) >= least_seconds(DENSE[0], H100, 1, step) * (1 - 1e-9) for step in steps)


def test_format_version_1_keeps_opening_and_a_later_one_is_refused(tmp_path):
    content = json.loads(gzip.decompress((Path(__file__).with_name("data") / "step_model_v1.json.gz").read_bytes()))
    path = tmp_path / "model.json"
    path.write_text(json.dumps(content))
    assert load_step_model(path).seconds(10, 10_000, 1000, [(90, 0)]) == pytest.approx(
        0.01 + 100 * 1e-4 + 10_000 * 1e-7
    )
    for change, cause in [
        ({"version": 3}, "format version 3"),
        ({"tables": {}}, "damaged"),
        ({"format": 1}, "not a step"),
    ]:
        path.write_text(json.dumps(content | change))
        with pytest.raises(TickpackError, match=cause):
            load_step_model(path)
