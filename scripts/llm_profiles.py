"""Reading published kernel profiles as rows of a kernel's sizes, then its seconds."""

from collections import defaultdict

import numpy as np
import pandas as pd
import yaml

from tickpack.llm.architecture.layers.attention import Attention
from tickpack.llm.architecture.layers.ends import OutputHead
from tickpack.llm.architecture.layers.experts import Experts
from tickpack.llm.architecture.layers.mlp import Mlp
from tickpack.llm.architecture.layout import Layout
from tickpack.llm.timing import models
from tickpack.llm.timing.kernels import KERNELS, MICROSECOND
from tickpack.llm.timing.preset import Preset

FORMATS = {
    "bfloat16": "bf16",
    "fp8": "fp8",
    "fp8_block": "fp8-block",
    "nvfp4": "nvfp4",
    "int4_wo": "int4",
    "w4a16_mxfp4": "mxfp4",
    "w4a8_mxfp4_mxfp8": "mxfp4",  # vLLM's choice on a B200 for the shapes that it was measured with
}
CACHES = {"bfloat16": "", "fp8": "fp8 "}
EXPERT_LOADS = "power_law_1.01"  # the milder of the two skewed distributions of tokens over experts
UNGATED_WIDTHS = (1856, 5120)  # Nemotron's experts, which have two matrices where the others have three
# It reaches a fifth of the bandwidth that the other fp8 kernels do at every size, as if timed before its autotuning.
UNTRUSTED_KERNEL = "vllm_modeloptfp8moe_flashinfer_cutlass_flashinferexperts"
HOST_BOUND_FACTOR = 3


def rows(*columns):
    return np.column_stack(np.broadcast_arrays(*columns)).astype(float)


def read_aiconfigurator(profiles, gpu):
    """Kernels timed one at a time."""

    def table(name):
        paths = [*profiles.glob(f"kernels/{gpu}*/{name}.csv.gz"), *profiles.glob(f"{gpu.upper()}_kernels/{name}_perf*")]
        frames = [pd.read_csv(path) if path.suffix == ".gz" else pd.read_parquet(path) for path in paths]
        return frames[0].eval("seconds = latency / 1e3") if frames else None

    found = matmuls(table("gemm")) | experts(table("moe"))
    found |= attention(table("context_attention"), table("generation_attention"))
    found |= latent_attention(table("mla_generation_module"), table("generation_mla"))
    found |= collectives(table("custom_allreduce"), table("nccl"))
    return found | ({} if (gdn := table("gdn")) is None else delta_rule(gdn)), Preset()


def matmuls(table):
    """Block-scaled fp8 was timed without CUDA graphs, so that small sizes show only the host's time.

    There, the plain fp8 kernel's time stands in for it.
    """
    table = table.pivot_table(index=["m", "n", "k"], columns="gemm_dtype", values="seconds")
    if "fp8_block" in table:
        is_host_bound = ~(table.fp8_block > HOST_BOUND_FACTOR * table.fp8_block.quantile(0.25))
        table["fp8_block"] = table.fp8_block.mask(is_host_bound, table.fp8)
    return {f"{FORMATS[dtype]} matmul": table[dtype].dropna().reset_index().to_numpy(float) for dtype in table}


def experts(table):
    table = table[(table.distribution == EXPERT_LOADS) & ~table.inter_size.isin(UNGATED_WIDTHS)]
    table = table.query(
        "moe_tp_size * moe_ep_size <= 16 and moe_dtype in @FORMATS and kernel_source != @UNTRUSTED_KERNEL"
    )
    return {
        f"{name} experts": rows(
            own.num_tokens * own.topk / own.num_experts,
            own.num_experts / own.moe_ep_size,
            own.hidden_size,
            own.inter_size / own.moe_tp_size,
            own.moe_ep_size,
            own.seconds,
        )
        for name, own in table.groupby(table.moe_dtype.map(FORMATS))
    }


def attention(prefills, decodes):
    found = {}
    for phase, table in [("prefill", prefills.query("batch_size == 1")), ("decode", decodes)]:
        table = table.query("window_size == 0") if "window_size" in table else table
        for dtype, own in table.groupby("kv_cache_dtype"):
            batch = own.isl if phase == "prefill" else own.batch_size
            shape = own.num_heads, own.num_key_value_heads, own.head_dim
            found[f"{CACHES[dtype]}{phase} attention"] = rows(batch, own.step, *shape, own.seconds)
    return found


def latent_attention(modules, kernels):
    """A whole module's time with next to no context is that of its projections, which are priced by themselves."""
    if modules is not None:
        kernels = modules.query("gemm_type == 'bfloat16'")
        projections = kernels.groupby(["kv_cache_dtype", "num_heads", "batch_size"]).seconds.transform("min")
        kernels = kernels.assign(
            seconds=kernels.seconds - projections + KERNELS["latent attention"].launch * MICROSECOND
        )
    return {
        f"{CACHES[dtype]}latent attention": rows(own.batch_size, own.step, own.num_heads, own.seconds)
        for dtype, own in kernels.groupby("kv_cache_dtype")
    }


def collectives(all_reduce, nccl):
    """An all-reduce that took longer than a larger one was disturbed."""
    all_reduce = all_reduce.query("backend == 'vllm_graph'").sort_values("message_size", ascending=False)
    all_reduce = all_reduce.assign(seconds=all_reduce.groupby("num_gpus").seconds.cummin())
    halves = nccl.query("nccl_dtype == 'half' and op_name in ['all_gather', 'reduce_scatter']")
    halves = halves.pivot_table(index=["message_size", "num_gpus"], columns="op_name", values="seconds").dropna()
    return {
        "all-reduce": rows(all_reduce.message_size, all_reduce.num_gpus, all_reduce.seconds),
        "gather-scatter": halves.sum(axis=1).reset_index().to_numpy(float),
    }


def delta_rule(table):
    """The convolution and the recurrence together."""
    table = table.query("batch_size == 1 or phase == 'generation'").eval(
        "state = num_v_heads * head_k_dim * head_v_dim"
    )
    table = table.pivot_table(index=["num_tokens", "state"], columns=["phase", "kernel_source"], values="seconds")
    return {
        f"delta rule {name}": table[phase].dropna().sum(axis=1).reset_index().to_numpy(float)
        for name, phase in [("prefill", "context"), ("decode", "generation")]
    }


def read_servingsim(profiles, gpu):
    """Layers timed inside vLLM, for a few models."""
    found, paddings, skews = defaultdict(list), [], []
    for folder in sorted(profiles.glob(f"{gpu.replace('-', '').upper()}_*/tp*")):
        name = next(name for name in models.built_in() if name.endswith(folder.parent.name.split("_")[1]))
        model, layout = models.load_model(name), Layout(int(folder.name.removeprefix("tp")))
        kinds = {type(layer): layer for layer, _ in model.layers}
        mixed_batches, padding = read_mixed_batches(folder, kinds[Attention], layout)
        for kernel, measured in [*read_layers(folder, kinds, layout), *mixed_batches.items()]:
            found[kernel].append(measured)
        paddings.append(padding)
        if yaml.safe_load((folder.parent / "meta.yaml").read_text())["skew_fit"]["enabled"]:
            skews += map(pd.read_csv, folder.glob("skew.csv"))
    preset = Preset(padding=float(np.mean(paddings)))
    if skews:
        preset.skew = fit_skew(pd.concat(skews))
    return {kernel: np.vstack(parts) for kernel, parts in found.items()}, preset


def read_layers(folder, kinds, layout):
    dense, ends = (
        pd.read_csv(folder / f"{name}.csv").pivot_table(index=size, columns="layer", values="time_us") / 1e6
        for name, size in [("dense", "tokens"), ("per_sequence", "sequences")]
    )
    layer, [logits] = kinds[Attention], kinds[OutputHead].matrices(layout)
    matrices = layer.matrices(layout) + (kinds[Mlp].matrices(layout) if Mlp in kinds else [])
    for name, matrix in zip(["qkv_proj", "o_proj", "gate_up_proj", "down_proj"], matrices, strict=False):
        yield "bf16 matmul", rows(dense.index, matrix.outputs, matrix.inputs, dense[name])
    yield "bf16 matmul", rows(ends.index, logits.outputs, logits.inputs, ends.lm_head)
    yield "sampler", rows(ends.index, logits.outputs, ends.sampler)
    rotated = 2 * (layout.share(layer.heads) + layout.share(layer.kv_heads)) * layer.head_dim
    yield "norm", rows(dense.index, 4 * layer.hidden, dense.layernorm)
    yield "rotary", rows(dense.index, rotated, dense.rotary_emb)
    if "qk_norm" in dense:
        yield "head norm", rows(dense.index, rotated, dense.qk_norm)
    if Mlp in kinds:
        yield "activation", rows(dense.index, kinds[Mlp].activations(layout), dense.act_fn)
    for path in folder.glob("moe.csv"):
        yield "bf16 experts", read_touched_experts(path, kinds[Experts])


def read_touched_experts(path, layer):
    """Each size of step was timed with several numbers of experts in use. Take the number that chance would give."""
    measured = []
    for tokens, own in pd.read_csv(path).groupby("tokens"):
        touched = layer.experts * (1 - (1 - layer.chosen / layer.experts) ** tokens)
        seconds = np.interp(touched, own.activated_experts, own.time_us) / 1e6
        measured.append([tokens * layer.chosen / layer.experts, layer.experts, layer.hidden, layer.width, 1, seconds])
    return np.array(measured)


def read_mixed_batches(folder, layer, layout):
    """Split mixed batches into the prefill alone, a cost of padding decodes to its length, and the rest."""
    shape = layout.share(layer.heads), layout.share(layer.kv_heads), layer.head_dim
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
        "prefill attention": rows(prefill.prefill_chunk, prefill.kv_prefill, *shape, prefill.seconds),
        "decode attention": rows(decode.n_decode, decode.kv_decode, *shape, decode.seconds),
        "mixed attention": rows(mixed.n_decode, mixed.kv_decode, *shape, mixed.extra.clip(lower=1e-6)),
    }
    return found, padding / (shape[0] * layer.head_dim)


def fit_skew(table):
    """For each batch size: how far unequal contexts move the time from that of their mean to that of the longest."""
    table = table.assign(moved=table.t_skew_us - table.t_mean_us, span=table.t_max_us - table.t_mean_us)
    shares = table.groupby(["regime", "n"]).apply(lambda group: (group.moved / group.span).median()).clip(0, 1)
    shares = shares.unstack("regime").ffill()
    return np.array([shares.index, shares.pure, shares.mixed])
