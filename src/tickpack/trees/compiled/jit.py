"""How the hot loops are compiled. None of them allocates, so they run without Numba's reference counts."""

from typing import Any

from numba.extending import register_jitable

from tickpack.common.jit import Function, cached_njit

Array = Any  # Numba types its arrays when it compiles

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def entry(function: Function) -> Function:
    """A loop that Python calls."""
    return cached_njit(nogil=True, **_OPTIONS)(function)


def inner(function: Function) -> Function:
    """A function that only compiled code calls, inlined there so that vectors stay in registers.

    `njit` would compile it again for each constant argument, which the inlining takes care of.
    """
    return register_jitable(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
