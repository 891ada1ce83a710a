"""The kernel language in plain NumPy, with no code of tickpack's: a second oracle for random kernels.

NumPy does all the indexing, broadcasting and arithmetic. `Words` adds only the manual's table "Unlike NumPy",
for buffers of bare words. Typed buffers are NumPy's own arrays.
"""

import inspect

import numpy as np

In = InOut = Out = Consumed = list  # annotations, which may take a type

_REDUCERS = {
    "+": np.add,
    "^": np.bitwise_xor,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "min": np.minimum,
    "max": np.maximum,
}


class Words(np.ndarray):
    """A `uint32` array on which nothing widens, a comparison is 0 or 1, and a read is a snapshot."""

    def __array_ufunc__(self, ufunc, method, *operands, out=None, **keywords):
        return constant(getattr(ufunc, method)(*map(_plain, operands), **keywords))

    def __getitem__(self, key):
        return constant(np.asarray(self)[key])

    def __setitem__(self, key, value):
        value, target = _plain(value), np.asarray(self)
        target[key] = value.reshape(()) if value.size == 1 else value

    def reduce(self, op, axis=None):
        return _REDUCERS[op].reduce(self, axis=axis)

    def broadcast_to(self, shape):
        return constant(np.broadcast_to(self, shape))

    def get(self, indices, default):
        return where(indices < len(self), self[minimum(indices, len(self) - 1)], default)


def _plain(words):
    return np.asarray(words).astype(np.uint32)


def _signed(words):
    return _plain(words).astype(np.int32).astype(np.int64)


def kernel(sizes):
    return lambda function: function


def constant(words):
    return _plain(words).view(Words)


def arange(length):
    return constant(np.arange(length))


def zeros(shape):
    return constant(np.zeros(shape))


def concatenate(parts):
    return constant(np.concatenate([_plain(part) for part in parts]))


def stack(parts, axis):
    return constant(np.stack([_plain(part) for part in parts], axis))


def where(condition, a, b):
    return constant(np.where(_plain(condition), _plain(a), _plain(b)))


def minimum(a, b):
    return np.minimum(constant(a), b)


def maximum(a, b):
    return np.maximum(constant(a), b)


def signed_less(a, b):
    return constant(_signed(a) < _signed(b))


def signed_minimum(a, b):
    return constant(np.minimum(_signed(a), _signed(b)))


def signed_maximum(a, b):
    return constant(np.maximum(_signed(a), _signed(b)))


def signed_abs(x):
    return constant(np.abs(_signed(x)))


def signed_shift_right(x, bits):
    return constant(_signed(x) >> _plain(bits))


def rotate_right(x, bits):
    twice = _plain(x).astype(np.uint64) * np.uint64(2**32 + 1)
    return constant(twice >> _plain(bits) % np.uint32(32))


def rotate_left(x, bits):
    return rotate_right(x, -_signed(bits))


def repeat(count, body, state=None):
    has_state = state is not None
    takes_counter = len(inspect.signature(body).parameters) > has_state
    for iteration in range(count):
        state = body(*[constant(iteration)] * takes_counter, *[_carried(state)] if has_state else [])
    return _carried(state) if has_state else None


def while_loop(condition, body, state):
    while (going := condition(state)).any():
        state = tuple(where(going, *pair) for pair in zip(body(state), state, strict=True))
    return state


def cond(flag, if_true, if_false, *operands):
    return (if_true if flag else if_false)(*operands)


def _carried(state):
    if isinstance(state, tuple):
        return tuple(map(_carried, state))
    return constant(state) if isinstance(state, int) else state
