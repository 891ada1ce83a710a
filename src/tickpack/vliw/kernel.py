"""`@kernel`: call it, or compile it."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial, update_wrapper
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from tickpack.common.errors import TickpackError
from tickpack.vliw.ir.graph import Graph
from tickpack.vliw.ir.remarks import collecting
from tickpack.vliw.lang.definition import Definition, Inputs, Shape, Sizes
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.machine import DEFAULT_MACHINE, FLOAT_OPERATIONS, Machine, Program, load_machine
from tickpack.vliw.opt.packing.stores import pack_buffers
from tickpack.vliw.options import Options
from tickpack.vliw.records import RecordKey, digest, load_record

if TYPE_CHECKING:
    from tickpack.vliw.native.call import NativeKernel
    from tickpack.vliw.pipeline import Build


class Baseline(NamedTuple):
    """The cycles of a known starting program, at one shape on the default machine."""

    shape: Shape
    cycles: int

    def holds_for(self, shape: Shape, machine: Machine) -> bool:
        return (shape, machine) == (self.shape, DEFAULT_MACHINE)


class Kernel(Definition):
    """A shape gives each buffer's length and each parameter, by name; or the arguments of `sizes`, if there is one."""

    baseline: Baseline | None = None
    hand_laid_out = False
    _native: NativeKernel | None = None
    workspace: int | None = None
    """The most words that its programs may use after their buffers, if there is a limit."""

    @property
    def has_float_buffers(self) -> bool:
        return any(dtype is not None and dtype.kind == "f" for dtype in self.dtypes.values())

    def trace(self, shape: Shape) -> Graph:
        """The kernel as written, in operations on words alone."""
        instance = self.bind(shape)
        return pack_buffers(instance.trace(), instance.buffers, [8 * each.dtype.itemsize for each in instance.storages])

    def build(
        self,
        shape: Shape,
        machine: Machine = DEFAULT_MACHINE,
        options: Options | None = None,
        records: bool = True,
        compare: bool = True,
    ) -> Build:
        """The program with all that the compiler knows of it. `records` lets it replay a stored tuning record.

        A caller that compares the program with eager mode itself can spare the build that, by `compare=False`.
        """
        from tickpack.vliw.check.spot_check import spot_check

        started = time.monotonic()
        build = self._replay_or_build(shape, machine, options, records)
        if not compare:
            return build
        seconds = time.monotonic() - started
        return replace(build, compared=spot_check(self.bind(shape), build.program, build.cycles, build.graphs, seconds))

    def _replay_or_build(self, shape: Shape, machine: Machine, options: Options | None, records: bool) -> Build:
        """A record whose program has changed may have lost its gain, so it competes with the next, or with none."""
        notices: list[str] = []
        builds: list[Build] = []
        is_default = options in (None, Options())
        for path in self.record_key(shape, machine).paths() if records and is_default else ():
            try:
                record = load_record(path)
                builds.append(replace(self.build_afresh(shape, machine, Options(tuning=record.tuning)), record=path))
            except (TickpackError, OSError) as error:
                notices.append(f"ignoring a tuning record: {error}")
                continue
            if digest(builds[-1].program) == record.digest:
                break
        else:
            builds.append(self.build_afresh(shape, machine, options or Options()))
        best = min(builds, key=lambda build: build.cycles)
        notices += [
            f"ignoring a stale tuning record: the kernel or the compiler has changed since {build.record}, "
            f"whose choices now take {build.cycles:,} cycles, against {best.cycles:,}"
            for build in builds[: [build is best for build in builds].index(True)]
        ]
        return replace(best, notices=tuple(notices))

    def build_afresh(self, shape: Shape, machine: Machine, options: Options) -> Build:
        from tickpack.vliw.pipeline import compile_graph  # eager mode need not wait for Numba

        graph = self.trace(shape)
        if not machine.float32:
            self._refuse_floats(graph, machine)
        with collecting() as remarks:
            build = compile_graph(graph, machine, replace(options, workspace=self.workspace))
        return replace(build, remarks=tuple(dict.fromkeys(remarks)))

    def _refuse_floats(self, graph: Graph, machine: Machine) -> None:
        lines = [node.line for node in graph.nodes() if node.op in FLOAT_OPERATIONS]
        if lines or self.has_float_buffers:
            advice = "use the dsp machine, or a machine file with float32 = true"
            raise KernelError(f"the {machine.name} machine has no float32: {advice}", [*lines, self.line][0])

    def record_key(self, shape: Shape, machine: Machine) -> RecordKey:
        return RecordKey(self.name, Path(self.line.file), self.bind(shape).shape, machine)

    def compile(self, /, machine: Machine | str | Path = DEFAULT_MACHINE, **shape: Any) -> Program:
        """`machine` may be the name of a shipped one, or a TOML file."""
        build = self.build(shape, machine if isinstance(machine, Machine) else load_machine(machine))
        for message in build.notices:
            warnings.warn(message, stacklevel=2)
        return build.program

    def native(self) -> NativeKernel:
        """The kernel as machine code for this CPU. It is called as eager mode is, and compiles on first use."""
        from tickpack.vliw.native.call import NativeKernel

        self._native = self._native or NativeKernel(self)
        return self._native

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *, sizes: Sizes | None = None, inputs: Inputs | None = None, workspace: int | None = None
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    sizes: Sizes | None = None,
    inputs: Inputs | None = None,
    workspace: int | None = None,
) -> Any:
    """Make a function a kernel.

    `sizes(**shape)` returns each buffer's length, so that a shape can be told in the problem's own terms and have
    defaults. `inputs(rng, **shape)` returns arrays for one test case, by buffer; the tester draws those left out.
    `workspace` is the most words that the program may use after its buffers.
    """
    if not (workspace is None or (isinstance(workspace, Integral) and workspace >= 0)):
        raise TickpackError(f"workspace must be a number of words, 0 or more, not {workspace!r:.40}")
    if function is None:
        return partial(kernel, sizes=sizes, inputs=inputs, workspace=workspace)
    made = Kernel(function, sizes, inputs)
    made.workspace = workspace
    return update_wrapper(made, function, updated=())
