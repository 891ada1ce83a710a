"""Control flow that stays in the program: `repeat`, `while_loop` and `cond`."""

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tickpack.vliw.lang import arithmetic
from tickpack.vliw.lang.backend import State, current
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.limits import MAX_REPEATS, MOST_SETTLING_ITERATIONS
from tickpack.vliw.lang.state import BufferForm, check_types, counter, fitted, flatten, rebuild
from tickpack.vliw.lang.unfinished import among_unfinished, only_elements
from tickpack.vliw.lang.values import Value, as_value


class _Bundle:
    """How the user holds a state: as nothing, as one value, or as a tuple or a list of them."""

    def __init__(self, like: Any, source: str) -> None:
        self.kind, self.source = type(like) if isinstance(like, tuple | list) else None, source
        self.width = len(like) if self.kind else int(like is not None)

    def items(self, values: Any) -> list[Any]:
        if self.kind and not (isinstance(values, tuple | list) and len(values) == self.width):
            raise KernelError(f"{self.source} must return the next state, a tuple of {self.width} values")
        if not self.kind and (isinstance(values, tuple) or (values is not None) != self.width):
            raise KernelError(f"{self.source} must return {'the next state, one value' if self.width else 'nothing'}")
        return list(values) if self.kind else [values][: self.width]

    def held(self, items: Sequence[Any]) -> Any:
        return (list if self.kind is list else tuple)(items) if self.kind else items[0] if self.width else None

    def arguments(self, items: Sequence[Any]) -> list[Any]:
        return [self.held(items)] if self.kind or self.width else []


def repeat(n: Any, body: Callable[..., Any], state: Any = None) -> Any:
    """`for i in range(n): state = body(i, state)`, and then the state. `n` may be a kernel value of one element.

    `body` takes `(state)` or `(i, state)`, where `i` is a single word; with no state it takes `()` or `(i)`. The state
    is a value or a buffer, or a tuple of them. The body may read and write buffers.
    """
    most = MAX_REPEATS if isinstance(n, Value) else operator.index(n)
    if most > MAX_REPEATS:
        raise KernelError(f"{most:,} iterations are past repeat's limit of {MAX_REPEATS:,}")
    bundle, counts = _Bundle(state, "repeat's body"), _takes_counter(body, state is not None)

    def iterate(iteration: Any, packed: State[Any]) -> list[Any]:
        return bundle.items(body(*[counter(iteration, most)] * counts, *bundle.arguments(rebuild(packed))))

    def step(iteration: Any, packed: State[Any]) -> State[Any]:
        following = current().call(lambda: flatten(iterate(iteration, packed)))
        check_types(packed, following)
        return following

    def fitted_step(iteration: Any, packed: State[Any]) -> State[Any]:
        return current().call(lambda: fitted(iterate(iteration, packed), packed.forms))

    first = flatten(bundle.items(state), is_first=True)
    if not isinstance(n, Value):
        return bundle.held(rebuild(current().repeat(max(most, 0), step, first)))
    first = _settled(first, lambda packed: step(current().constant(0), packed))
    return bundle.held(rebuild(current().repeat_up_to(_as_count(n), fitted_step, first)))


def while_loop(condition: Callable[..., Any], body: Callable[..., Any], state: Any = None) -> Any:
    """`while condition(state): state = body(state)`, and then the state.

    If the condition is an array, each element loops until its own condition is 0 and then keeps its state. An element
    that has finished never faults. Such a body may read buffers, but not write them.
    """
    bundle, backend = _Bundle(state, "while_loop's body"), current()

    def test(items: Sequence[Any]) -> Value:
        return _truth(condition(*bundle.arguments(items)))

    def step(packed: State[Any], settle: Callable[[list[Any]], State[Any]]) -> State[Any]:
        *items, going = rebuild(packed)
        if going.size == 1:
            items = bundle.items(body(*bundle.arguments(items)))
            return settle([*items, test(items)])
        spread = (_broadcast(going, item) for item in (*items, going))
        masks = {each.size: flatten([each]).parts[0] for each in spread}
        with only_elements(going):
            new = backend.masked(masks, lambda: bundle.items(_without_writes(body, bundle.arguments(items))))
            kept = [arithmetic.where(going, changed, old) for changed, old in zip(new, items, strict=True)]
            return settle([*kept, going & backend.masked(masks, lambda: test(list(map(as_value, kept))))])

    def free_step(packed: State[Any]) -> State[Any]:
        following = backend.call(lambda: step(packed, flatten))
        check_types(packed, following)
        return following

    items = rebuild(flatten(bundle.items(state)))
    first = _settled(flatten([*items, among_unfinished(test(items))]), free_step)
    last = backend.loop_while(
        lambda packed: backend.call(lambda: step(packed, lambda new: fitted(new, packed.forms))), first
    )
    return bundle.held(rebuild(last)[:-1])


def cond(flag: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    """`if_true(*operands) if flag else if_false(*operands)`. The other costs nothing, and cannot fault."""
    if not isinstance(flag, Value):
        return (if_true if flag else if_false)(*operands)
    if flag.size != 1:
        raise KernelError(f"cond's flag must be one element, not {flag.size:,}: choose element by element with where")
    taken, bundles = _truth(flag).reshape(()), list[_Bundle]()

    def branch(function: Callable[..., Any], when: Value, default: State[Any] | None) -> State[Any]:
        def run() -> State[Any]:
            bundles.append(_Bundle(result := function(*operands), "cond"))
            return flatten([as_value(item)[...] for item in bundles[-1].items(result)])

        return current().conditional(flatten([when]).parts[0], lambda: current().call(run), default)

    one = branch(if_true, taken, None)
    other = branch(if_false, taken == 0, one)
    if (bool(bundles[0].kind), bundles[0].width) != (bool(bundles[1].kind), bundles[1].width):
        raise KernelError("cond's two functions must return as many values")
    if one.forms == other.forms:
        return bundles[0].held(rebuild(other))
    return bundles[0].held([arithmetic.where(taken, *pair) for pair in zip(rebuild(one), rebuild(other), strict=True)])


def _settled(state: State[Any], step: Callable[[State[Any]], State[Any]]) -> State[Any]:
    """The state in the shapes and types that it will have, since a loop that may not run has no first iterations."""
    for _ in range(MOST_SETTLING_ITERATIONS):
        forms = list(current().dry_run(lambda: step(state)).forms)  # noqa: B023
        for place, (old, new) in enumerate(zip(state.forms, forms, strict=True)):
            if isinstance(new, BufferForm):
                if isinstance(old, BufferForm) and old != new:
                    raise KernelError("buffers can change places only in a repeat whose count is a Python number")
                forms[place] = old
        if tuple(forms) == state.forms:
            return state
        state = fitted(rebuild(state), forms)
    raise KernelError("the shape of the loop's state keeps changing")


def _truth(operand: Any) -> Value:
    return as_value(operand) != 0


def _broadcast(going: Value, item: Value) -> Value:
    try:
        return going.broadcast_to(np.broadcast_shapes(going.shape, item.shape))
    except ValueError:
        raise KernelError(f"while_loop's condition has the shape {going.shape}, and its state {item.shape}") from None


def _without_writes(body: Callable[..., Any], arguments: list[Any]) -> Any:
    before, result = current().stores, body(*arguments)
    if current().stores != before:
        raise KernelError("a while_loop whose condition is an array cannot write buffers: carry the words in its state")
    return result


def _as_count(n: Value) -> Any:
    if n.size != 1 or n.dtype.kind == "f":
        raise KernelError(f"repeat's count must be one integer, not {n.size:,} of type {n.dtype}")
    if n.dtype.kind == "i":
        n = arithmetic.maximum(n, 0)
    if n.dtype.itemsize > 4:
        n = arithmetic.minimum(n, MAX_REPEATS + 1)
    return flatten([n.astype(np.uint32)]).parts[0]


def _takes_counter(body: Callable[..., Any], has_state: bool) -> bool:
    signature = inspect.signature(body)
    for counts in (False, True):
        try:
            signature.bind(*[None] * (counts + has_state))
        except TypeError:
            continue
        return counts
    raise KernelError(f"repeat's body must take {'(state) or (i, state)' if has_state else '() or (i)'}")
