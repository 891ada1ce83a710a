"""What was learned from one GPU's kernel profiles. `scripts/build_llm_presets.py` writes these files."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from tickpack.llm.timing.correction import Correction, Floats
from tickpack.llm.timing.kernels import KERNELS

FOLDER = Path(__file__).with_name("presets")


@dataclass
class Preset:
    corrections: dict[str, Correction] = field(default_factory=dict)
    # For each kernel: its relative error on held-out step sizes, and on held-out model shapes.
    errors: dict[str, Floats] = field(default_factory=dict)
    shapes: dict[str, Floats] = field(default_factory=dict)  # the model shapes that were measured, one a row
    skew: Floats = field(default_factory=lambda: np.array([[1.0], [0.0], [0.0]]))  # sequences, then see StepModel
    padding: float = 0.0  # a layer's seconds per decode, prefill token and query value

    def save(self, path: Path) -> None:
        arrays = {"skew": self.skew, "padding": np.array(self.padding)}
        for kernel, correction in self.corrections.items():
            arrays[kernel] = correction.log_ratios.astype(np.float16)
            arrays[f"{kernel}/errors"], arrays[f"{kernel}/shapes"] = self.errors[kernel], self.shapes[kernel]
            arrays |= {
                f"{kernel}/{size}": axis for size, axis in zip(KERNELS[kernel].sizes, correction.axes, strict=True)
            }
        np.savez_compressed(path, allow_pickle=False, **arrays)


@cache
def load_preset(gpu: str) -> Preset:
    with np.load(FOLDER / f"{gpu}.npz") as arrays:
        preset = Preset(skew=arrays["skew"], padding=float(arrays["padding"]))
        for kernel in KERNELS.keys() & arrays.keys():
            axes = [arrays[f"{kernel}/{size}"] for size in KERNELS[kernel].sizes]
            preset.corrections[kernel] = Correction(axes, arrays[kernel].astype(float))
            preset.errors[kernel], preset.shapes[kernel] = arrays[f"{kernel}/errors"], arrays[f"{kernel}/shapes"]
    return preset
