"""The formats that a checkpoint's weights are stored in. Each has a kernel for matrices and one for routed experts."""

from dataclasses import dataclass
from typing import Literal

Arithmetic = Literal["bf16", "fp8", "int8", "fp4"]


@dataclass(frozen=True)
class Format:
    name: str
    bits: float  # for each weight, with its share of the scales
    arithmetic: Arithmetic = "bf16"  # a GPU that lacks it unpacks the weights and multiplies in 16 bits
    like: str | None = None  # the format whose kernel profiles stand in where this one has none
    block: int = 1  # a GPU's slice of an expert must be whole blocks that share a scale
    padding: tuple[int, int] = (1, 1)  # vLLM rounds an expert's hidden and inner widths up to multiples of these


FORMATS = {
    format_.name: format_
    for format_ in [
        Format("bf16", 16),  # and float16
        Format("fp8", 8, "fp8", like="bf16"),
        Format("fp8-block", 8, "fp8", like="fp8", block=128),
        Format("int8", 8, "int8", like="fp8"),
        Format("w8a16", 8, like="bf16"),  # 8-bit weights of either kind, with 16-bit activations
        Format("int4", 4.125, like="bf16"),
        Format("mxfp4", 4.25, like="int4", padding=(256, 128)),
        Format("nvfp4", 4.5, "fp4", like="int4"),
        Format("nvfp4-a16", 4.5, like="int4"),
    ]
}
BF16 = FORMATS["bf16"]
