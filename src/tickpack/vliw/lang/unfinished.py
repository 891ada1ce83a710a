"""A `while_loop` in an element-wise one leaves out the elements that have finished, for which it might never end."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_going: ContextVar[Any] = ContextVar("going", default=None)


@contextmanager
def only_elements(going: Any) -> Iterator[None]:
    token = _going.set(going if going.size > 1 else _going.get())
    try:
        yield
    finally:
        _going.reset(token)


def among_unfinished(condition: Any) -> Any:
    outer = _going.get()
    return condition & outer if outer is not None and outer.shape == condition.shape else condition
