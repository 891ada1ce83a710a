"""Rebuild the GPU presets from kernel profiles: python scripts/build_llm_presets.py PROFILES

PROFILES holds `H100_kernels/` and `GPU_model/tpN/` folders; src/tickpack/llm/timing/presets/CREDITS.md says whose
they are. No measured serving run is read.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from tickpack.llm.timing import gpus, models
from tickpack.llm.timing.compose import BORROWED_ERROR
from tickpack.llm.timing.correction import learn
from tickpack.llm.timing.kernels import KERNELS
from tickpack.llm.timing.preset import FOLDER, Preset

PREFIXES = {"rtx-4090": "RTX4090", "rtx-pro-6000": "RTXPRO6000"}
FOLDS = 4


def rows(*columns):
    """A kernel's measurements: its sizes, then seconds."""
    return np.column_stack(np.broadcast_arrays(*columns)).astype(float)


def read_h100(folder):
    found = {}
    matmuls = pd.read_parquet(folder / "gemm_perf.parquet").query("n >= 256 and k >= 256")
    for kernel, dtype in [("matmul", "bfloat16"), ("fp8 matmul", "fp8")]:
        table = matmuls[matmuls.gemm_dtype == dtype]
        found[kernel] = rows(table.m, table.n, table.k, table.latency / 1e3)
    usual = "head_dim == 128 and window_size == 0 and kv_cache_dtype == 'bfloat16' and num_key_value_heads <= 8"
    for kernel, name in [("prefill attention", "context"), ("decode attention", "generation")]:
        table = pd.read_parquet(folder / f"{name}_attention_perf.parquet").query(usual)
        table = table[table.batch_size == 1] if name == "context" else table
        batch = table.isl if name == "context" else table.batch_size
        found[kernel] = rows(
            batch, table.step, table.num_heads * 128, table.num_key_value_heads * 128, table.latency / 1e3
        )
    table = pd.read_parquet(folder / "custom_allreduce_perf.parquet").query("backend == 'vllm_graph'")
    found["all-reduce"] = rows(table.message_size, table.num_gpus, table.latency / 1e3)
    return found, Preset()


def read_layers(folder, model, tp):
    found = {}
    dense = pd.read_csv(folder / "dense.csv").pivot_table(index="tokens", columns="layer", values="time_us") / 1e6
    ends = (
        pd.read_csv(folder / "per_sequence.csv").pivot_table(index="sequences", columns="layer", values="time_us") / 1e6
    )
    matmuls = [rows(dense.index, *shape, dense[name]) for name, shape in model.matrices(tp).items()]
    found["matmul"] = np.vstack([*matmuls, rows(ends.index, model.vocabulary // tp, model.hidden, ends.lm_head)])
    elementwise = 2 * dense.layernorm + dense.rotary_emb + dense.act_fn + dense.get("qk_norm", 0)
    elementwise += (dense.embedding + dense.final_layernorm) / model.layers
    found["elementwise"] = rows(dense.index, model.elementwise_width(tp), elementwise)
    found["sampler"] = rows(ends.index, model.vocabulary // tp, ends.sampler)
    return found


def read_attention(folder, widths):
    """Split mixed batches into the prefill alone, a cost of padding decodes to its length, and the rest."""
    table = pd.read_csv(folder / "attention.csv").eval("seconds = time_us / 1e6")
    prefill, decode = table.query("n_decode == 0"), table.query("prefill_chunk == 0")
    mixed = table.query("n_decode > 0").merge(prefill, on=["prefill_chunk", "kv_prefill"], suffixes=("", "_alone"))
    mixed = mixed.query("kv_prefill <= 2048").eval("extra = seconds - seconds_alone")
    short = mixed.query("kv_decode <= 256 and n_decode >= 16")
    centred = short.assign(pairs=short.n_decode * short.prefill_chunk).groupby(["n_decode", "kv_decode"])
    centred = centred[["pairs", "extra"]].transform(lambda column: column - column.mean())
    padding = (centred.pairs @ centred.extra) / (centred.pairs @ centred.pairs)
    mixed["extra"] -= padding * mixed.n_decode * mixed.prefill_chunk
    mixed = mixed.groupby(["n_decode", "kv_decode"], as_index=False).extra.mean()
    found = {
        "prefill attention": rows(prefill.prefill_chunk, prefill.kv_prefill, *widths, prefill.seconds),
        "decode attention": rows(decode.n_decode, decode.kv_decode, *widths, decode.seconds),
        "mixed attention": rows(mixed.n_decode, mixed.kv_decode, *widths, mixed.extra.clip(lower=1e-6)),
    }
    return found, padding / widths[0]


def fit_skew(table):
    """For each batch size: how far unequal contexts move the time from that of their mean to that of the longest."""
    table = table.assign(moved=table.t_skew_us - table.t_mean_us, span=table.t_max_us - table.t_mean_us)
    shares = table.groupby(["regime", "n"]).apply(lambda group: (group.moved / group.span).median()).clip(0, 1)
    shares = shares.unstack("regime").ffill()
    return np.array([shares.index, shares.pure, shares.mixed])


def read_rtx(profiles, prefix):
    found, paddings, skews = defaultdict(list), [], []
    for folder in sorted(profiles.glob(f"{prefix}_*/tp*")):
        model = next(m for m in models.BUILT_IN.values() if m.name.endswith(folder.parent.name.split("_")[1]))
        tp = int(folder.name.removeprefix("tp"))
        attention, padding = read_attention(folder, model.widths(tp))
        for kernel, measured in (read_layers(folder, model, tp) | attention).items():
            found[kernel].append(measured)
        paddings.append(padding)
        if yaml.safe_load((folder.parent / "meta.yaml").read_text())["skew_fit"]["enabled"]:
            skews += map(pd.read_csv, folder.glob("skew.csv"))
    preset = Preset(padding=float(np.mean(paddings)))
    if skews:
        preset.skew = fit_skew(pd.concat(skews))
    return {kernel: np.vstack(parts) for kernel, parts in found.items()}, preset


def fit(sizes, ratios):
    return learn(list(sizes.T), ratios, [np.unique(size) for size in sizes.T])


def held_out_error(sizes, ratios, groups):
    """The mean relative error on whole groups of rows that the forest did not see."""
    errors = []
    for fold in np.unique(groups % FOLDS):
        held = groups % FOLDS == fold
        errors.append(fit(sizes[~held], ratios[~held])(*sizes[held].T) / ratios[held] - 1)
    return np.abs(np.concatenate(errors)).mean()


def build(name, measurements, preset):
    ratios = {}
    for kernel, table in measurements.items():
        sizes = table[:, :-1]
        ratio = table[:, -1] / KERNELS[kernel].baseline(gpus.BUILT_IN[name], *sizes.T)
        shapes, shape_groups = np.unique(sizes[:, KERNELS[kernel].step_sizes :], axis=0, return_inverse=True)
        on_sizes = held_out_error(sizes, ratio, np.unique(sizes[:, 0], return_inverse=True)[1])
        on_shapes = held_out_error(sizes, ratio, shape_groups) if len(shapes) > 1 else BORROWED_ERROR
        preset.corrections[kernel], preset.shapes[kernel] = fit(sizes, ratio), shapes
        preset.errors[kernel] = np.array([on_sizes, max(on_sizes, on_shapes)])
        ratios[kernel] = sizes, ratio
        print(f"{name:13}{kernel:19}{len(table):6} rows, held-out sizes {on_sizes:5.1%}, shapes {on_shapes:5.1%}")
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profiles", type=Path)
    parser.add_argument("--output", type=Path, default=FOLDER)
    arguments = parser.parse_args()
    sources = {"h100": read_h100(arguments.profiles / "H100_kernels")}
    sources |= {name: read_rtx(arguments.profiles, prefix) for name, prefix in PREFIXES.items()}
    ratios = {name: build(name, *source) for name, source in sources.items()}
    for name, (_, preset) in sources.items():
        preset.save(arguments.output / f"{name}.npz")
        for other in [other for other in sources if other != name]:
            sizes, ratio = ratios[other]["matmul"]
            error = np.abs(preset.corrections["matmul"](*sizes.T) / ratio - 1).mean()
            print(f"{name}'s matmul correction, borrowed by {other}: {error:.1%}")


if __name__ == "__main__":
    main()
