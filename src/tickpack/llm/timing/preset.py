"""What was learned from one GPU's kernel profiles. `scripts/build_llm_presets.py` writes these files."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from tickpack.llm.timing.correction import Correction, Floats
from tickpack.llm.timing.kernels import KERNELS

FOLDER = Path(__file__).with_name("presets")
RESOLUTION = 1 / 512  # of a stored log ratio


@dataclass
class Preset:
    corrections: dict[str, Correction] = field(default_factory=dict)
    skew: Floats = field(default_factory=lambda: np.array([[1.0], [0.0], [0.0]]))  # sequences, then see StepModel
    padding: float = 0.0  # a layer's seconds per decode, prefill token and query value

    @property
    def is_of_whole_layers(self) -> bool:
        """Whether the profiles timed every kernel of real layers inside vLLM, and not a few kernels by themselves."""
        return "norm" in self.corrections

    def save(self, path: Path) -> None:
        arrays = {"skew": self.skew, "padding": np.array(self.padding)}
        for kernel, correction in self.corrections.items():
            arrays[kernel] = np.round(correction.log_ratios / RESOLUTION).astype(np.int16)
            arrays[f"{kernel}/axes"] = np.concatenate(correction.axes)
        np.savez_compressed(path, allow_pickle=False, **arrays)


@cache
def load_preset(gpu: str) -> Preset:
    with np.load(FOLDER / f"{gpu}.npz") as arrays:
        preset = Preset(skew=arrays["skew"], padding=float(arrays["padding"]))
        for kernel in KERNELS.keys() & arrays.keys():
            log_ratios = arrays[kernel] * RESOLUTION
            axes = np.split(arrays[f"{kernel}/axes"], np.cumsum(log_ratios.shape[:-1]))
            preset.corrections[kernel] = Correction(axes, log_ratios)
    return preset
