"""`@kernel`: call it, or compile it."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, overload

from tickpack.vliw.ir.graph import Graph
from tickpack.vliw.lang.definition import Definition, Inputs, Shape, Sizes


class Kernel(Definition):
    """A shape gives each buffer's length and each parameter, by name; or the arguments of `sizes`, if there is one."""

    def trace(self, shape: Shape) -> Graph:
        return self.bind(shape).trace()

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
