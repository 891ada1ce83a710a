"""Rebuild the GPU presets from kernel profiles: python scripts/build_llm_presets.py PROFILES

PROFILES holds `kernels/GPU/`, `H100_kernels/` and `GPU_model/tpN/` folders; src/tickpack/llm/timing/presets/CREDITS.md
says whose they are. No measured serving run is read.
"""

import argparse
from pathlib import Path

import numpy as np
from llm_profiles import read_aiconfigurator, read_servingsim

from tickpack.llm.timing import gpus
from tickpack.llm.timing.correction import learn
from tickpack.llm.timing.kernels import KERNELS
from tickpack.llm.timing.preset import FOLDER

DENSE_ROWS, SMOOTHING = 5000, 4  # a dense profile has rows to spare, so each leaf averages out the noise of a few
HELD_OUT = 4  # every fourth step size, or shape
MOST_LEVELS = {"tokens": 200, "outputs": 30, "inputs": 30, "experts": 0, "width": 12, "GPUs that own experts": 3}
USUAL_MOST_LEVELS = 24
STEPS_AN_OCTAVE = {"GPUs that own experts": 0.5, "experts": 1}


def axis(name, values):
    """The sizes that were measured, or a geometric series where those are too many to tabulate."""
    levels = np.unique(values)
    if len(levels) <= max(MOST_LEVELS.get(name, USUAL_MOST_LEVELS), 1):
        return levels
    return np.geomspace(
        levels[0], levels[-1], round(np.log2(levels[-1] / levels[0]) * STEPS_AN_OCTAVE.get(name, 2)) + 1
    )


def fit(kernel, places, ratios):
    axes = [axis(name, values) for name, values in zip(kernel.sizes, places.T, strict=True)]
    return learn(list(places.T), ratios, axes, min_samples_leaf=SMOOTHING if len(ratios) > DENSE_ROWS else 1)


def held_out_error(kernel, places, ratios, columns):
    """The mean relative error on whole groups of rows that the forest did not see."""
    held = np.unique(columns, axis=0, return_inverse=True)[1] % HELD_OUT == 1
    if not held.any():
        return np.nan
    return np.abs(fit(kernel, places[~held], ratios[~held])(*places[held].T) / ratios[held] - 1).mean()


def build(gpu, profiles, score):
    measurements, preset = (read_servingsim if gpu.name.startswith("rtx") else read_aiconfigurator)(profiles, gpu.name)
    for name, table in measurements.items():
        kernel, sizes = KERNELS[name], table[:, :-1]
        places, ratios = np.column_stack(kernel.coordinates(*sizes.T)), table[:, -1] / kernel.baseline(gpu, *sizes.T)
        preset.corrections[name] = fit(kernel, places, ratios)
        line = f"{gpu.name:13}{name:22}{len(table):6} rows, median ratio {np.median(ratios):4.2f}"
        if score:
            groups = sizes[:, :1], sizes[:, kernel.step_sizes :]
            errors = [held_out_error(kernel, places, ratios, columns) for columns in groups]
            line += ", held-out step sizes {:5.1%}, shapes {:5.1%}".format(*errors)
        print(line, flush=True)
    return preset


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profiles", type=Path)
    parser.add_argument("--output", type=Path, default=FOLDER)
    parser.add_argument("--gpu", choices=gpus.PROFILED, action="append")
    parser.add_argument("--score", action="store_true", help="print each kernel's error on held-out rows")
    arguments = parser.parse_args()
    for name in arguments.gpu or gpus.PROFILED:
        build(gpus.BUILT_IN[name], arguments.profiles, arguments.score).save(arguments.output / f"{name}.npz")


if __name__ == "__main__":
    main()
