"""Which format each matrix of a checkpoint has. Every quantizer writes that down in its own way."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fnmatch import translate

from tickpack.common.errors import TickpackError
from tickpack.llm.architecture.config import Config
from tickpack.llm.architecture.formats import BF16, FORMATS, Format

# What comes before `layers.` in the names of a language model's modules.
ROOTS = ("model.", "model.language_model.", "language_model.model.", "backbone.", "")
ROOT = re.compile(rf"^({'|'.join(map(re.escape, ROOTS))}|language_model\.)(?=layers\.|lm_head)")
FP8_FLAGS = ("fp8", "fp8_per_tensor")
MODELOPT_FORMATS = {
    "fp8": "fp8",
    "fp8_per_channel_per_token": "fp8",
    "fp8_pb_wo": "fp8-block",
    "int8": "int8",
    "nvfp4": "nvfp4",
    "w4a16_nvfp4": "nvfp4-a16",
}


class Modules:
    """A set of modules, given by names, globs and `re:` expressions. A name also stands for all that is inside it."""

    def __init__(self, patterns: Iterable[object], source: str = "") -> None:
        self._names: set[str] = set()
        expressions = []
        for pattern in map(str, patterns):
            if pattern.startswith("re:"):
                expressions.append(pattern.removeprefix("re:"))
            elif "*" in pattern:
                expressions += [translate(ROOT.sub("", pattern) + inside) for inside in ("", ".*")]
            else:
                self._names.add(ROOT.sub("", pattern))
        try:
            self._expression = re.compile("|".join(f"(?:{each})" for each in expressions)) if expressions else None
        except re.error as error:
            raise TickpackError(f"{source}: a pattern of modules is not valid: {error.msg}") from None

    def __contains__(self, path: str) -> bool:
        """`path` is like `layers.3.self_attn.q_proj`."""
        words = path.split(".")
        runs = (".".join(words[start:end]) for end in range(1, len(words) + 1) for start in range(end))
        if not self._names.isdisjoint(runs):
            return True
        return self._expression is not None and any(self._expression.match(root + path) for root in ROOTS)


Rules = list[tuple[Modules, Format]]  # the first that has a module decides its format
EVERY_LAYER = Modules(["layers"])  # which leaves out the embeddings and the output head
ROUTED_EXPERTS = Modules(["experts"])


@dataclass(frozen=True)
class Quantization:
    rules: Rules
    fp8_cache: bool = False  # whether the checkpoint asks for one
    on_load: bool = False  # the checkpoint has 16 bits, and vLLM is asked to quantize them

    @property
    def formats(self) -> set[str]:
        return {format_.name for _, format_ in self.rules} - {BF16.name}

    def format_of(self, path: str) -> Format:
        return next((format_ for modules, format_ in self.rules if path in modules), BF16)


def read_quantization(config: Config, modelopt: Config, flag: str = "") -> Quantization:
    """`modelopt` is `hf_quant_config.json`, which may be empty, and `flag` is vLLM's --quantization."""
    own = config.section("quantization_config", "compression_config")
    settings = Config((modelopt.section("quantization").values or modelopt.values) | own.values, config.source)
    if not settings.values:
        if flag and flag not in FP8_FLAGS:
            raise TickpackError(f"{config.source} is not quantized, so --quantization takes only fp8, not {flag!r}")
        return Quantization([(EVERY_LAYER, FORMATS["fp8"])], on_load=True) if flag else Quantization([])
    method = settings.word("quant_method") or ("modelopt" if settings.word("quant_algo") else "")
    if method not in METHODS:
        raise config.refusal(f"the quantization {method!r:.60}" if method else "a quantization with no quant_method")
    if settings.section("sparsity_config").word("format") not in ("", "dense"):
        raise config.refusal("sparse weights (sparsity_config)")
    rules = _listed_layers(settings)
    if config.word("expert_dtype") == "fp4":
        rules.append((ROUTED_EXPERTS, FORMATS["mxfp4"]))
    quantization = Quantization(rules + METHODS[method](settings), _asks_for_fp8_cache(settings))
    repeats_fp8 = flag in FP8_FLAGS and quantization.formats in ({"fp8"}, {"fp8-block"})
    if flag and not repeats_fp8 and METHODS.get(flag) is not METHODS[method]:
        raise TickpackError(f"{config.source} is already quantized, by {method}: leave out --quantization {flag}")
    return quantization


def _asks_for_fp8_cache(settings: Config) -> bool:
    algorithm = settings.word("kv_cache_quant_algo")
    if algorithm not in ("", "none", "fp8"):
        raise settings.refusal(f"the kv_cache_quant_algo {algorithm.upper()!r:.60}")
    return algorithm == "fp8" or bool(settings.values.get("kv_cache_scheme"))


def _left_alone(settings: Config, *keys: str) -> tuple[Modules, Format]:
    return Modules([name for key in keys for name in settings.get(list, key) or []], settings.source), BF16


def _fp8(settings: Config) -> Rules:
    format_ = FORMATS["fp8-block" if settings.get(list, "weight_block_size") else "fp8"]
    return [_left_alone(settings, "modules_to_not_convert", "ignored_layers"), (EVERY_LAYER, format_)]


def _mxfp4(settings: Config) -> Rules:
    return [_left_alone(settings, "modules_to_not_convert"), (ROUTED_EXPERTS, FORMATS["mxfp4"])]


def _integers(settings: Config) -> Rules:
    """AWQ, GPTQ and AutoRound. GPTQ's `dynamic` marks an expression to leave alone with `-:`."""
    bits, group = settings.size("bits", "w_bit"), settings.get(int, "group_size", "q_group_size")
    skipped = [f"re:{key.removeprefix('-:')}" for key in settings.section("dynamic").values if key.startswith("-:")]
    quantized = Modules(["layers", "lm_head"]) if settings.flag("lm_head") else EVERY_LAYER
    unconverted = _left_alone(settings, "modules_to_not_convert")
    return [
        unconverted,
        (Modules(skipped, settings.source), BF16),
        (quantized, _format(settings, "int", bits, 16, group)),
    ]


def _compressed_tensors(settings: Config) -> Rules:
    named: Rules = []
    linear: Rules = []  # for the modules that no group names
    groups = settings.section("config_groups")
    for group in map(groups.section, groups.values):
        weights, activations = group.section("weights"), group.section("input_activations")
        if not weights.values:
            continue
        bits = weights.size("num_bits"), activations.count("num_bits") or 16
        format_ = _format(settings, weights.word("type") or "int", *bits, weights.get(int, "group_size"))
        if format_.name == "fp8" and weights.word("strategy") == "block":
            format_ = FORMATS["fp8-block"]
        targets = group.get(list, "targets") or ["Linear"]
        named.append((Modules(targets, settings.source), format_))
        if "Linear" in targets:
            linear.append((EVERY_LAYER, format_))
    return [_left_alone(settings, "ignore"), *named, *linear]


def _modelopt(settings: Config) -> Rules:
    left_alone = _left_alone(settings, "exclude_modules", "ignore")
    is_mixed = settings.word("quant_algo") == "mixed_precision"
    return [] if is_mixed else [left_alone, (EVERY_LAYER, _modelopt_format(settings))]


def _listed_layers(settings: Config) -> Rules:
    """ModelOpt's mixed precision, which may lie over another quantization."""
    layers = settings.section("quantized_layers")
    formats = {name: _modelopt_format(layers.section(name)) for name in layers.values}
    return [
        (Modules(name for name in formats if formats[name] == format_), format_)
        for format_ in dict.fromkeys(formats.values())
    ]


def _modelopt_format(settings: Config) -> Format:
    if (algorithm := settings.word("quant_algo")) not in MODELOPT_FORMATS:
        raise settings.refusal(f"the quant_algo {algorithm.upper()!r:.60}")
    return FORMATS[MODELOPT_FORMATS[algorithm]]


def _format(settings: Config, kind: str, bits: int, activation_bits: int, group: int | None) -> Format:
    """`group` weights share a scale of 16 bits; -1 or None is one scale for a whole row."""
    match kind, bits, activation_bits:
        case "float", 8, 8:
            return FORMATS["fp8"]
        case "int", 8, 8:
            return FORMATS["int8"]
        case "float", 4, _ if group == 32:
            return FORMATS["mxfp4"]
        case "float", 4, _:
            return FORMATS["nvfp4" if activation_bits == 4 else "nvfp4-a16"]
        case "int" | "float", 4 | 8, _:
            scales = 16 / group if group and group > 0 else 0
            return replace(FORMATS["int4" if bits == 4 else "w8a16"], bits=bits + scales)
    raise settings.refusal(f"a quantization to {bits}-bit {kind:.20} weights")


METHODS: dict[str, Callable[[Config], Rules]] = {
    **dict.fromkeys(("fp8", "fbgemm_fp8"), _fp8),
    **dict.fromkeys(("modelopt", "modelopt_fp4"), _modelopt),
    **dict.fromkeys(("compressed-tensors", "compressed_tensors"), _compressed_tensors),
    **dict.fromkeys(("awq", "awq_marlin", "gptq", "gptq_marlin", "auto-round"), _integers),
    "mxfp4": _mxfp4,
}
