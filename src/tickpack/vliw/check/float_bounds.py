"""How far a kernel's floats may be from NumPy's: the bounds that the manual states, and no more."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.lang.eager_loops import Eager
from tickpack.vliw.lang.legalise import bits
from tickpack.vliw.lang.making import constant

ULPS = {"exp": 2, "log": 2, "log1p": 4, "tanh": 3, "power": 8}
"""The most units in the last place by which each is off the true value."""

_REORDERED = {"sum", "mean", "cumsum", "prod", "matmul", "dot", "convolve", "correlate", "var", "std", "norm"}
_REORDERED |= {f"{ufunc}.{method}" for ufunc in ("add", "multiply") for method in ("reduce", "accumulate")}
_EPSILON, _TINY, _HUGE = 2.0**-23, 2.0**-126, 2.0**127


def as_the_kernel_rounds(
    name: str, function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any], numpys: Any
) -> NDArray[Any] | None:
    """The kernel's result of a call that may differ from NumPy's, if it is within bounds; else None.

    What follows is then compared bit for bit, so no tolerance has to be carried through the rest of the kernel.
    """
    if name == "astype" and arguments[0].dtype == np.float32 and numpys.dtype.kind in "iu":
        ours = _eagerly(lambda x: x.astype(numpys.dtype), arguments[:1], {}, numpys.dtype)
        least, most = np.iinfo(numpys.dtype).min, np.iinfo(numpys.dtype).max
        return np.asarray(np.where((least <= arguments[0]) & (arguments[0] < float(most + 1)), numpys, ours))
    if (name not in ULPS and name not in _REORDERED) or getattr(numpys, "dtype", None) != np.float32:
        return None
    ours = _eagerly(function, arguments, options, numpys.dtype)
    wide = [each.astype(np.float64) if isinstance(each, np.ndarray) else each for each in arguments]
    wide_options = {key: each for key, each in options.items() if key != "dtype"}
    true = function(*wide, **wide_options)
    if name in ULPS:
        is_near = (abs(ours - true) <= ULPS[name] * np.spacing(abs(np.float32(true)))) | (ours == numpys)
        return ours if np.all(is_near | (np.isnan(ours) & np.isnan(true))) else None
    terms = max(each.size for each in wide if isinstance(each, np.ndarray))
    sizes = [np.abs(each) if isinstance(each, np.ndarray | list) else each for each in wide]
    scale = 4 * np.max(sizes[0]) ** 2 if name in ("var", "std") else function(*sizes, **wide_options)
    bound = terms * (_EPSILON * scale + _TINY)
    is_near = abs(ours - true) <= (np.sqrt(bound) if name == "std" else bound)
    can_overflow = ~(terms * scale < _HUGE)
    if name == "prod" or name.startswith("multiply"):  # in some order, even if not in the end
        greatest, least = (function(pick(sizes[0], 1), *sizes[1:], **wide_options) for pick in (np.maximum, np.minimum))
        can_overflow = can_overflow | ~(greatest < _HUGE) | (least < _TINY)
    return ours if np.all(is_near | can_overflow) else None


def _eagerly(function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any], dtype: Any) -> Any:
    def compute() -> Any:
        value = function(*(constant(each) if isinstance(each, np.ndarray) else each for each in arguments), **options)
        words = np.stack([each.words[0] for each in bits.to_bits(value.numbers())], axis=1)
        return (
            (words.view(dtype) if dtype.itemsize >= 4 else words.astype(dtype))
            .ravel()[: value.size]
            .reshape(value.shape)
        )

    eager = Eager((), np.zeros((1, 0), np.uint32))
    eager.has_typed_buffers = True
    return eager.call(compute)
