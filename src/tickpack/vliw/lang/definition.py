"""A kernel as its author wrote it: its arguments, the shapes that it takes, and its two ways to run."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.ir.graph import Buffer, Graph, Line, Role
from tickpack.vliw.lang.backend import Backend
from tickpack.vliw.lang.buffers import BY_ROLE
from tickpack.vliw.lang.eager import Eager
from tickpack.vliw.lang.errors import KernelError, blaming
from tickpack.vliw.lang.limits import MAX_MEMORY_WORDS
from tickpack.vliw.lang.tracing import Tracer
from tickpack.vliw.lang.values import Value

Shape = Mapping[str, Any]
Sizes = Callable[..., Mapping[str, Any]]
Inputs = Callable[..., Mapping[str, Any]]

_REQUIRED = inspect.Parameter.empty


class Attempt(NamedTuple):
    ends: Rows
    valid: NDArray[np.bool_]
    error: KernelError | None
    """The first requirement that a row broke."""


class Instance(NamedTuple):
    """A kernel with its buffers laid out and its parameters known."""

    definition: "Definition"
    shape: Shape
    buffers: tuple[Buffer, ...]
    parameters: Mapping[str, Any]

    @property
    def memory_size(self) -> int:
        return sum(buffer.length for buffer in self.buffers)

    def trace(self) -> Graph:
        tracer = Tracer(self.buffers)
        self._play(tracer)
        return tracer.finish(self.definition.line)

    def run(self, memories: Rows) -> Rows:
        """Run eagerly on each row of `memories`, and return the memories at the end."""
        eager = Eager(self.buffers, memories)
        self._play(eager)
        return eager.finish(self.definition.line)

    def attempt(self, memories: Rows) -> Attempt:
        """As `run`, but a row that breaks a requirement of the kernel is only marked."""
        eager = Eager(self.buffers, memories, tolerant=True)
        try:
            self._play(eager)
            return Attempt(eager.finish(self.definition.line), eager.valid, eager.error)
        except KernelError as error:
            if error is not eager.error:
                raise
            return Attempt(memories, eager.valid, error)

    def _play(self, backend: Backend[Any]) -> None:
        definition = self.definition
        arguments = (BY_ROLE[buffer.role](buffer) for buffer in self.buffers)  # made once the back end is current
        with blaming(definition.line.file):
            returned = backend.call(lambda: definition.function(*arguments, **self.parameters))
        if returned is not None:
            raise KernelError(f"{definition.name} must write its results to a buffer, not return them", definition.line)


class Definition:
    def __init__(self, function: Callable[..., None], sizes: Sizes | None = None, inputs: Inputs | None = None) -> None:
        self.function, self.sizes, self.inputs = function, sizes, inputs
        self.name = function.__name__
        code = inspect.unwrap(function).__code__
        self.line = Line(code.co_filename, code.co_firstlineno)
        arguments = inspect.signature(function).parameters.values()
        self.parameters = {a.name: a.default for a in arguments if a.kind is a.KEYWORD_ONLY}
        self.roles = {a.name: self._role(a) for a in arguments if a.kind is not a.KEYWORD_ONLY}
        named = [*arguments, *(inspect.signature(sizes).parameters.values() if sizes else ())]
        self._whole_numbers = {a.name for a in named if a.annotation in (int, "int")}
        if not self.roles:
            raise KernelError(f"{self.name} has no buffers", self.line)

    def _role(self, argument: inspect.Parameter) -> Role:
        annotation = argument.annotation
        name = annotation.rpartition(".")[2] if isinstance(annotation, str) else getattr(annotation, "__name__", "")
        for role in BY_ROLE:
            if role.value == name and argument.kind <= argument.POSITIONAL_OR_KEYWORD:
                return role
        raise KernelError(
            f"annotate {argument.name} as In, InOut, Out or Consumed, or put it after a * to make it a parameter",
            self.line,
        )

    @property
    def defaults(self) -> dict[str, Any]:
        """Each name that a shape has, with its default, or `inspect.Parameter.empty`."""
        if self.sizes is None:
            return dict.fromkeys(self.roles, _REQUIRED) | self.parameters
        named = {name: argument.default for name, argument in inspect.signature(self.sizes).parameters.items()}
        return named | {name: default for name, default in self.parameters.items() if name not in named}

    def bind(self, shape: Shape) -> Instance:
        """Check a shape, and fill in its defaults."""
        shape = self._completed(shape, self.defaults)
        lengths: Shape = shape
        if self.sizes is not None:
            with blaming(self.line.file):
                lengths = self.sizes(**{name: shape[name] for name in inspect.signature(self.sizes).parameters})
        return self.lay_out(lengths, {name: shape[name] for name in self.parameters}, shape)

    def lay_out(self, lengths: Mapping[str, Any], parameters: Mapping[str, Any], shape: Shape) -> Instance:
        buffers, address = [], 0
        for name, role in self.roles.items():
            length = lengths.get(name)
            if isinstance(length, bool) or not isinstance(length, int | np.integer) or length < 1:
                raise TickpackError(f"the length of {name} must be a whole number, 1 or more, not {length!r:.40}")
            buffers.append(Buffer(name, role, address, operator.index(length)))
            address += buffers[-1].length
        if address > MAX_MEMORY_WORDS:
            raise TickpackError(f"the buffers of {self.name} are past the limit of {MAX_MEMORY_WORDS:,} words in all")
        return Instance(self, shape, tuple(buffers), parameters)

    def _completed(self, given: Shape, defaults: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := [name for name in given if name not in defaults]:
            raise TickpackError(f"{self.name} has no {unknown[0]!r:.40}: it takes {', '.join(defaults) or 'nothing'}")
        completed = {**defaults, **given}
        if missing := [name for name, value in completed.items() if value is _REQUIRED]:
            raise TickpackError(f"{self.name} needs {' '.join(f'{name}=N' for name in missing)}")
        for name, value in given.items():
            if name in self._whole_numbers and not isinstance(value, int | np.integer):
                raise TickpackError(f"{name} must be a whole number, not {value!r:.40}")
        return completed

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        """Run at once on arrays, and leave the results in the `Out` and `InOut` ones."""
        if any(isinstance(argument, Value) for argument in (*arguments, *keywords.values())):
            return self.function(*arguments, **keywords)  # one kernel calls another
        if len(arguments) > len(self.roles):
            raise TickpackError(f"{self.name} takes {len(self.roles)} buffers; parameters are given by name")
        given = dict(zip(self.roles, arguments, strict=False)) | keywords
        if missing := [name for name in self.roles if name not in given]:
            raise TickpackError(f"{self.name} needs an array for {missing[0]}")
        arrays = {name: given.pop(name) for name in self.roles}
        results = [name for name, role in self.roles.items() if role in (Role.OUT, Role.INOUT)]
        for name in results:
            _check_writable(name, arrays[name])
        contents = {
            name: np.zeros(np.size(array), np.uint32) if self.roles[name] is Role.OUT else as_words(name, array)
            for name, array in arrays.items()
        }
        lengths = {name: len(words) for name, words in contents.items()}
        instance = self.lay_out(lengths, self._completed(given, self.parameters), {})
        memory = instance.run(np.concatenate(list(contents.values()))[np.newaxis])[0]
        for buffer in instance.buffers:
            if buffer.name in results:
                _copy_back(arrays[buffer.name], memory[buffer.address : buffer.address + buffer.length])
        return None


def as_words(name: str, values: Any) -> Rows:
    """An array of integers as flat words. Negative ones become two's complement."""
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iub":
        raise TickpackError(f"{name} must hold 32-bit integers, not {array.dtype}")
    if array.size and array.itemsize > 4 and not -(2**31) <= int(array.min()) <= int(array.max()) < 2**32:
        raise TickpackError(f"{name} holds numbers from {array.min()} to {array.max()}, which do not fit in 32 bits")
    return array.astype(np.uint32).ravel()


def _check_writable(name: str, array: Any) -> None:
    if isinstance(array, np.ndarray) and array.dtype.kind in "iu" and array.itemsize >= 4 and array.flags.writeable:
        return
    if not isinstance(array, list) or np.ndim(array) != 1:
        raise TickpackError(f"{name} gets results, so it must be a writable NumPy array of 32- or 64-bit integers")


def _copy_back(target: Sequence[int] | Any, words: Rows) -> None:
    if isinstance(target, list):
        target[:] = words.tolist()
    else:
        np.copyto(np.asarray(target), words.reshape(np.shape(target)), casting="unsafe")
