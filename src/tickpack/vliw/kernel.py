"""`@kernel`: call it, or compile it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, update_wrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from tickpack.vliw.ir.graph import Graph
from tickpack.vliw.lang.definition import Definition, Inputs, Shape, Sizes
from tickpack.vliw.machine import DEFAULT_MACHINE, Machine, Program, load_machine

if TYPE_CHECKING:
    from tickpack.vliw.pipeline import Build, Options


class Baseline(NamedTuple):
    """The cycles of a known starting program, at one shape on the default machine."""

    shape: Shape
    cycles: int

    def holds_for(self, shape: Shape, machine: Machine) -> bool:
        return (shape, machine) == (self.shape, DEFAULT_MACHINE)


class Kernel(Definition):
    """A shape gives each buffer's length and each parameter, by name; or the arguments of `sizes`, if there is one."""

    baseline: Baseline | None = None

    def trace(self, shape: Shape) -> Graph:
        return self.bind(shape).trace()

    def build(
        self, shape: Shape, machine: Machine = DEFAULT_MACHINE, options: Options | None = None, records: bool = True
    ) -> Build:
        """The program with all that the compiler knows of it. `records` lets it replay a stored tuning record."""
        from tickpack.vliw.pipeline import Options, compile_graph  # eager mode need not wait for Numba

        return compile_graph(self.trace(shape), machine, options or Options())

    def compile(self, /, machine: Machine | str | Path = DEFAULT_MACHINE, **shape: Any) -> Program:
        """`machine` may be the name of a shipped one, or a TOML file."""
        return self.build(shape, machine if isinstance(machine, Machine) else load_machine(machine)).program

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(*, sizes: Sizes | None = None, inputs: Inputs | None = None) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None, /, *, sizes: Sizes | None = None, inputs: Inputs | None = None
) -> Any:
    """Make a function a kernel.

    `sizes(**shape)` returns each buffer's length, so that a shape can be told in the problem's own terms and have
    defaults. `inputs(rng, **shape)` returns arrays for one test case, by buffer; the tester draws those left out.
    """
    if function is None:
        return partial(kernel, sizes=sizes, inputs=inputs)
    return update_wrapper(Kernel(function, sizes, inputs), function, updated=())
