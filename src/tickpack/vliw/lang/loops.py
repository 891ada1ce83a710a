"""`repeat`: a sequential loop that stays a loop in the program."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

from tickpack.vliw.lang.backend import State, current
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.limits import MAX_REPEATS
from tickpack.vliw.lang.state import check_types, counter, flatten, rebuild


def repeat(n: int, body: Callable[..., Any], state: Any = None) -> Any:
    """`for i in range(n): state = body(i, state)`, and then the state.

    `body` takes `(state)` or `(i, state)`, where `i` is a single word; with no state it takes `()` or `(i)`. The state
    is a value or a buffer, or a tuple of them. The body may read and write buffers.
    """
    count = operator.index(n)
    if count > MAX_REPEATS:
        raise KernelError(f"{count:,} iterations are past repeat's limit of {MAX_REPEATS:,}")
    several = isinstance(state, tuple | list)
    width = len(state) if several else int(state is not None)
    counts = _takes_counter(body, state is not None)

    def pack(values: Any) -> State[Any]:
        if several and not (isinstance(values, tuple | list) and len(values) == width):
            raise KernelError(f"repeat's body must return the next state, a tuple of {width} values")
        if not several and (isinstance(values, tuple) or (values is None) != (state is None)):
            raise KernelError(f"repeat's body must return {'the next state, one value' if width else 'nothing'}")
        return flatten(values if several else [values][:width])

    def unpack(packed: State[Any]) -> Any:
        values = tuple(rebuild(packed))
        return (list(values) if isinstance(state, list) else values) if several else values[0] if width else None

    def step(iteration: Any, packed: State[Any]) -> State[Any]:
        def iterate() -> State[Any]:
            following = pack(body(*[counter(iteration, count)] * counts, *[unpack(packed)] * (state is not None)))
            check_types(packed, following)
            return following

        return current().call(iterate)

    return unpack(current().repeat(max(count, 0), step, pack(state)))


def _takes_counter(body: Callable[..., Any], has_state: bool) -> bool:
    signature = inspect.signature(body)
    for counts in (False, True):
        try:
            signature.bind(*[None] * (counts + has_state))
        except TypeError:
            continue
        return counts
    raise KernelError(f"repeat's body must take {'(state) or (i, state)' if has_state else '() or (i)'}")
