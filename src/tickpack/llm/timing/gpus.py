"""GPUs, by the figures on their data sheets."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from tickpack.common.errors import TickpackError
from tickpack.common.files import MEGABYTE, read_json
from tickpack.llm.architecture.formats import Arithmetic

PROFILED = ("h100", "h200", "b200", "a100", "l40s", "rtx-pro-6000", "rtx-4090")
DECORATION = re.compile(r"[-_ ]|nvidia|geforce|sxm\d?|hbm3e?|(80|141) ?gb")  # as in "NVIDIA H100 80GB HBM3"


@dataclass(frozen=True)
class Gpu:
    __pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}  # noqa: RUF012

    name: str
    memory_gib: float  # as CUDA reports it
    memory_gb_per_s: float
    bf16_tflops: float  # dense, with 32-bit accumulation
    fp8_tflops: float | None = None
    link_gb_per_s: float = 32  # to another GPU, in one direction
    nvlink: bool = False
    like: str = "rtx-pro-6000"  # the profiled GPU whose corrections apply
    fp4_tflops: float | None = None
    int8_tops: float | None = None  # if it differs from fp8's

    def __post_init__(self) -> None:
        figures = (self.memory_gib, self.memory_gb_per_s, self.link_gb_per_s, *map(self.tflops, get_args(Arithmetic)))
        if not all(0.001 <= figure <= 1e6 for figure in figures):
            raise TickpackError(f"the figures of the GPU {self.name!r} must be from 0.001 to a million")
        if self.like not in PROFILED:
            raise TickpackError(f"`like` must be one of {', '.join(PROFILED)}, not {self.like!r}")

    def tflops(self, arithmetic: Arithmetic) -> float:
        """Without that arithmetic, vLLM unpacks the weights and multiplies in 16 bits."""
        peaks = {"fp8": self.fp8_tflops, "int8": self.int8_tops or self.fp8_tflops, "fp4": self.fp4_tflops}
        return peaks.get(arithmetic) or self.bf16_tflops

    @property
    def calibrated(self) -> bool:
        return self == BUILT_IN[self.like]


BUILT_IN = {
    gpu.name: gpu
    for gpu in [
        Gpu("h100", 79.2, 3350, 989, 1979, 450, nvlink=True, like="h100"),
        Gpu("h200", 139.8, 4800, 989, 1979, 450, nvlink=True, like="h200"),
        Gpu("b200", 178.4, 7700, 2250, 4500, 900, nvlink=True, like="b200", fp4_tflops=9000),
        Gpu("a100", 79.2, 2039, 312, None, 300, nvlink=True, like="a100", int8_tops=624),
        Gpu("l40s", 44.4, 864, 362, 733, 32, like="l40s"),
        Gpu("rtx-pro-6000", 95.0, 1597, 500, 1000, 64, fp4_tflops=2000),
        Gpu("rtx-4090", 23.52, 1008, 165.2, 330.3, 32, like="rtx-4090"),
        Gpu("b300", 267.7, 7700, 2250, 4500, 900, nvlink=True, like="b200", fp4_tflops=13500),
        Gpu("h100-pcie", 79.2, 2000, 756, 1513, 64, like="h100"),
        Gpu("rtx-5090", 31.4, 1792, 209.5, 419, 64, fp4_tflops=1676),
        Gpu("a10g", 22.0, 600, 70, None, 32, like="a100", int8_tops=140),
        Gpu("a100-40gb", 39.4, 1555, 312, None, 300, nvlink=True, like="a100", int8_tops=624),
        Gpu("l4", 22.0, 300, 121, 242, 32, like="l40s"),
    ]
}


def load_gpu(name: str) -> Gpu:
    """A built-in GPU, or a JSON file with the fields of `Gpu`."""
    by_letters = {known.replace("-", ""): gpu for known, gpu in BUILT_IN.items()}
    if gpu := by_letters.get(DECORATION.sub("", name.lower())):
        return gpu
    if not Path(name).is_file():
        raise TickpackError(f"the GPU {name!r} is not one of {', '.join(BUILT_IN)}, nor a data-sheet file")
    from tickpack.llm.validation import validate

    return validate(Gpu, read_json(name, MEGABYTE), name)
