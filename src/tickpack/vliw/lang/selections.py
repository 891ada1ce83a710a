"""`x[mask]`, whose length is not known, as in `x[x < 0] *= 2`. Every element is worked on, and the mask picks last."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tickpack.vliw.lang.arithmetic import where
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.operators import Deferred
from tickpack.vliw.lang.values import Value

_UNKNOWN_LENGTH = (
    "the length of x[mask] is not known, so it can only meet single numbers and the same mask's selections, be written "
    "under that mask, or be summed if it holds integers: use where(mask, a, b)"
)


class Selection(Deferred, NDArrayOperatorsMixin):
    def __init__(self, elements: Value, mask: Value) -> None:
        self._elements, self._mask, self.dtype = elements, mask, elements.dtype

    def under(self, mask: Value) -> Value:
        """All the elements, picked or not, if this is the mask that picked them."""
        own, other = self._mask.words(), mask.words()
        are_equal = own is other or (current().peek(own) is not None and np.array_equal(own, other))
        if mask.shape != self._mask.shape or not are_equal:
            self._refuse()
        return self._elements

    def _spread_mask(self) -> Value:
        return self._mask[(..., *[None] * (self._elements.ndim - self._mask.ndim))]

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any
    ) -> Selection:
        whole = [each.under(self._mask) if isinstance(each, Selection) else each for each in operands]
        shapes = {np.shape(each) for each, given in zip(whole, operands, strict=True) if isinstance(given, Selection)}
        others = [each for each in operands if not isinstance(each, Selection)]
        if method != "__call__" or ufunc.signature or ufunc.nout > 1 or len(shapes) > 1 or any(map(np.ndim, others)):
            self._refuse()
        if ufunc in (np.floor_divide, np.remainder) and isinstance(operands[1], Selection):
            whole[1] = where(self._spread_mask(), whole[1], 1)
        result = ufunc(*whole, **options)
        return Selection(self._elements.fitted_in_place(result) if out else result, self._mask)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self.sum(**options) if function is np.sum and len(arguments) == 1 else self._refuse()

    def astype(self, dtype: Any) -> Selection:
        return Selection(self._elements.astype(dtype), self._mask)

    def sum(self, *, dtype: Any = None) -> Value:
        if self.dtype.kind == "f":
            self._refuse()
        return (self._elements * self._spread_mask()).sum(dtype=dtype)

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise KernelError(_UNKNOWN_LENGTH)

    __array__ = __bool__ = __len__ = __iter__ = __getitem__ = __setitem__ = min = max = mean = _refuse
