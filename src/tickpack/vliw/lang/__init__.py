"""The kernel language: array code in plain Python, run at once or traced into a graph."""

from tickpack.vliw.lang.buffers import Consumed, In, InOut, Out
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.helpers import (
    constant,
    full,
    multiply_high,
    rotate_left,
    rotate_right,
    signed_abs,
    signed_less,
    signed_maximum,
    signed_minimum,
    signed_shift_right,
    zeros,
)
from tickpack.vliw.lang.loops import repeat
from tickpack.vliw.lang.values import Value, arange, assume, concatenate, maximum, minimum, stack, where

__all__ = [
    "Consumed",
    "In",
    "InOut",
    "KernelError",
    "Out",
    "Value",
    "arange",
    "assume",
    "concatenate",
    "constant",
    "full",
    "maximum",
    "minimum",
    "multiply_high",
    "repeat",
    "rotate_left",
    "rotate_right",
    "signed_abs",
    "signed_less",
    "signed_maximum",
    "signed_minimum",
    "signed_shift_right",
    "stack",
    "where",
    "zeros",
]
