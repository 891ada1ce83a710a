"""A kernel as its author wrote it: its arguments, the shapes that it takes, and its two ways to run."""

import inspect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.ir.graph import Buffer, Graph, Line, Role
from tickpack.vliw.lang import plain
from tickpack.vliw.lang.backend import Backend
from tickpack.vliw.lang.buffers import BY_ROLE, Memory
from tickpack.vliw.lang.constants import buffer_type
from tickpack.vliw.lang.eager_loops import Eager
from tickpack.vliw.lang.errors import KernelError, blaming
from tickpack.vliw.lang.legalise.numbers import DType
from tickpack.vliw.lang.limits import MAX_MEMORY_WORDS
from tickpack.vliw.lang.storage import Storage, as_elements, pack, unpack
from tickpack.vliw.lang.traced_loops import Tracer
from tickpack.vliw.lang.updates import LOST_WRITE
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
    reached_limit: bool = False
    """Whether a row was given up because a loop went on too long."""


class Instance(NamedTuple):
    """A kernel with its buffers laid out and its parameters known."""

    definition: "Definition"
    shape: Shape
    storages: tuple[Storage, ...]
    parameters: Mapping[str, Any]

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        """In words, as they lie in the machine's memory."""
        return tuple(each.packed for each in self.storages)

    @property
    def unpacked(self) -> tuple[Buffer, ...]:
        """With a word for each narrow element."""
        return tuple(each.unpacked for each in self.storages)

    @property
    def memory_size(self) -> int:
        return sum(buffer.length for buffer in self.buffers)

    def trace(self, *, for_cpu: bool = False) -> Graph:
        """The graph over the `unpacked` buffers. `Kernel.trace` goes on to pack them."""
        tracer = Tracer(self.unpacked)
        tracer.for_cpu = for_cpu
        self._play(tracer)
        return tracer.finish(self.definition.line)

    def run(self, memories: Rows) -> Rows:
        """Run eagerly on each row of `memories`, and return the memories at the end."""
        eager = Eager(self.unpacked, unpack(self.storages, memories))
        self._play(eager)
        return pack(self.storages, eager.finish(self.definition.line), memories)

    def attempt(self, memories: Rows, deadline: float = math.inf) -> Attempt:
        """As `run`, but a row that breaks a requirement of the kernel is only marked."""
        eager = Eager(self.unpacked, unpack(self.storages, memories), tolerant=True)
        eager.deadline = deadline
        try:
            self._play(eager)
            ends = pack(self.storages, eager.finish(self.definition.line), memories)
        except KernelError as error:
            if error is not eager.error:
                raise
            ends = memories
        return Attempt(ends, eager.valid, eager.error, eager.reached_limit)

    def _play(self, backend: Backend[Any]) -> None:
        definition = self.definition
        backend.has_typed_buffers = any(each.declared is not None for each in self.storages)
        backend.has_bare_buffers = any(each.declared is None for each in self.storages)
        backend.elements_a_word = {each.unpacked: 4 // each.dtype.itemsize for each in self.storages if each.is_narrow}
        # These are made once the back end is current.
        arguments = (BY_ROLE[each.packed.role](Memory(each.unpacked, each.dtype)) for each in self.storages)
        with blaming(definition.line.file):
            returned = backend.call(lambda: definition.function(*arguments, **self.parameters))
        if returned is not None:
            raise KernelError(f"{definition.name} must write its results to a buffer, not return them", definition.line)
        for update in backend.unread_updates:
            if update.shows_elsewhere:
                raise KernelError(LOST_WRITE, update.line)


class Definition:
    def __init__(self, function: Callable[..., None], sizes: Sizes | None = None, inputs: Inputs | None = None) -> None:
        self.function, self.sizes, self.inputs = function, sizes, inputs
        self.name = function.__name__
        code = inspect.unwrap(function).__code__
        self.line = Line(code.co_filename, code.co_firstlineno)
        arguments = inspect.signature(function).parameters.values()
        self.parameters = {a.name: a.default for a in arguments if a.kind is a.KEYWORD_ONLY}
        annotations = {a.name: self._annotation(a) for a in arguments if a.kind is not a.KEYWORD_ONLY}
        self.roles = {name: role for name, (role, _) in annotations.items()}
        self.dtypes = {name: dtype for name, (_, dtype) in annotations.items()}
        """None for a buffer of bare words."""
        named = [*arguments, *(inspect.signature(sizes).parameters.values() if sizes else ())]
        self._whole_numbers = {a.name for a in named if a.annotation in (int, "int")}
        if not self.roles:
            raise KernelError(f"{self.name} has no buffers", self.line)

    def _annotation(self, argument: inspect.Parameter) -> tuple[Role, DType | None]:
        """An annotation may be text, as under `from __future__ import annotations`."""
        annotation = argument.annotation
        if isinstance(annotation, str):
            name, _, rest = annotation.partition("[")
            with blaming(self.line.file):
                named = [self._evaluated(rest[:-1])] if rest else []
        else:
            name, named = getattr(annotation, "__name__", ""), list(get_args(annotation))
        for role in BY_ROLE:
            if role.value == name.rpartition(".")[2] and argument.kind <= argument.POSITIONAL_OR_KEYWORD:
                return role, buffer_type(argument.name, named, self.line) if named else None
        raise KernelError(
            f"annotate {argument.name} as In, InOut, Out or Consumed, or put it after a * to make it a parameter",
            self.line,
        )

    def _evaluated(self, text: str) -> Any:
        function = inspect.unwrap(self.function)
        return eval(text, {"np": np, **function.__globals__}, dict(inspect.getclosurevars(function).nonlocals))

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
        storages, address, unpacked_address = [], 0, 0
        for name, role in self.roles.items():
            length = lengths.get(name)
            if isinstance(length, bool) or not isinstance(length, int | np.integer) or length < 1:
                raise TickpackError(f"the length of {name} must be a whole number, 1 or more, not {length!r:.40}")
            length, dtype = operator.index(length), self.dtypes[name]
            words = length if dtype is None else -(-length * dtype.itemsize // 4)
            unpacked = Buffer(name, role, unpacked_address, max(length, words))
            storages.append(Storage(Buffer(name, role, address, words), unpacked, length, dtype))
            address, unpacked_address = address + words, unpacked_address + unpacked.length
        if address > MAX_MEMORY_WORDS:
            raise TickpackError(f"the buffers of {self.name} are past the limit of {MAX_MEMORY_WORDS:,} words in all")
        return Instance(self, shape, tuple(storages), parameters)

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
        if plain.hook.get() or any(isinstance(argument, Value) for argument in (*arguments, *keywords.values())):
            return self.function(*arguments, **keywords)  # one kernel calls another
        return self.run_on_copies(*self.split_arguments(arguments, keywords), Instance.run)

    def split_arguments(self, arguments: Sequence[Any], keywords: Shape) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arrays of a call, in the order of the buffers, and its parameters."""
        if len(arguments) > len(self.roles):
            raise TickpackError(f"{self.name} takes {len(self.roles)} buffers; parameters are given by name")
        given = {**dict(zip(self.roles, arguments, strict=False)), **keywords}
        if missing := [name for name in self.roles if name not in given]:
            raise TickpackError(f"{self.name} needs an array for {missing[0]}")
        arrays = {name: given.pop(name) for name in self.roles}
        return arrays, self._completed(given, self.parameters)

    def run_on_copies(self, arrays: Shape, parameters: Shape, run: Callable[[Instance, Rows], Rows]) -> None:
        """Convert the arrays to one memory image, run on that, and copy the results back."""
        results = [name for name, role in self.roles.items() if role in (Role.OUT, Role.INOUT)]
        for name in results:
            _check_writable(name, arrays[name], self.dtypes[name])
        contents = {
            name: as_elements(
                name, np.zeros(np.size(array), bool) if self.roles[name] is Role.OUT else array, self.dtypes[name]
            )
            for name, array in arrays.items()
        }
        lengths = {name: len(elements) for name, elements in contents.items()}
        instance = self.lay_out(lengths, parameters, {})
        start = np.zeros((1, instance.memory_size), np.uint32)
        for each in instance.storages:
            each.elements(start)[0] = contents[each.name]
        end = run(instance, start)[0]
        for each in instance.storages:
            if each.name in results:
                _copy_back(arrays[each.name], each.elements(end))


def _check_writable(name: str, array: Any, dtype: DType | None) -> None:
    if isinstance(array, np.ndarray) and array.flags.writeable:
        if (array.dtype.kind in "iu" and array.itemsize >= 4) if dtype is None else np.can_cast(dtype, array.dtype):
            return
    elif isinstance(array, list) and np.ndim(array) == 1:
        return
    wanted = "32- or 64-bit integers" if dtype is None else dtype
    raise TickpackError(f"{name} gets results, so it must be a writable NumPy array of {wanted}")


def _copy_back(target: Sequence[int] | Any, elements: NDArray[Any]) -> None:
    if isinstance(target, list):
        target[:] = elements.tolist()
    else:
        np.copyto(np.asarray(target), elements.reshape(np.shape(target)), casting="unsafe")
