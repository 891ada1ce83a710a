"""`@lays_out`: a hand-laid-out program for a kernel whose plain source says what it must compute."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from typing import TYPE_CHECKING

from tickpack.vliw.expert.assembler import Assembler
from tickpack.vliw.ir.words import Code
from tickpack.vliw.kernel import Kernel
from tickpack.vliw.lang.definition import Shape
from tickpack.vliw.lang.errors import blaming
from tickpack.vliw.machine import DEFAULT_MACHINE, Machine

if TYPE_CHECKING:
    from tickpack.vliw.options import Options
    from tickpack.vliw.pipeline import Build


class HandLaidKernel(Kernel):
    """Calling it, and every check of its results, runs the plain kernel."""

    hand_laid_out = True

    def __init__(self, plain: Kernel, layout: Callable[..., None]) -> None:
        super().__init__(plain.function, plain.sizes, plain.inputs)
        self.layout, self.name, self.baseline = layout, layout.__name__, plain.baseline

    def code(self, shape: Shape, machine: Machine = DEFAULT_MACHINE) -> Code:
        instance = self.bind(shape)
        assembler = Assembler(instance.buffers, machine)
        with blaming(self.layout.__code__.co_filename):
            self.layout(assembler, *instance.buffers, **instance.parameters)
        return assembler.finish()

    def build_afresh(self, shape: Shape, machine: Machine, options: Options) -> Build:
        from tickpack.vliw.pipeline import compile_code

        return compile_code(self.code(shape, machine), machine, options)


def lays_out(plain: Kernel) -> Callable[[Callable[..., None]], HandLaidKernel]:
    """The decorated function takes an `Assembler`, then the buffers and parameters of `plain`."""

    def decorate(layout: Callable[..., None]) -> HandLaidKernel:
        kernel = HandLaidKernel(plain, layout)
        update_wrapper(kernel, layout, updated=())
        return kernel

    return decorate
