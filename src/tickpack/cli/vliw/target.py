"""From a command's arguments to a kernel, its build, or somebody's own program."""

from __future__ import annotations

import copy
import difflib
import runpy
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tickpack.cli.output import notice, progress
from tickpack.common.errors import TickpackError

if TYPE_CHECKING:
    from tickpack.vliw import Kernel, Machine, Program
    from tickpack.vliw.ir.arrays import Rows
    from tickpack.vliw.lang.definition import Instance
    from tickpack.vliw.pipeline import Build


class Target(NamedTuple):
    """A kernel at one shape, compiled."""

    name: str
    kernel: Kernel
    instance: Instance
    build: Build

    @property
    def program(self) -> Program:
        return self.build.program

    @property
    def title(self) -> str:
        return title(self.name, self.instance.shape, self.kernel.hand_laid_out)


def title(name: str, shape: Mapping[str, Any], hand_laid_out: bool = False) -> str:
    sizes = "".join(f" {key}={value}" for key, value in shape.items())
    return f"{name}{sizes}{' (hand-laid-out)' if hand_laid_out else ''}"


def users_code() -> AbstractContextManager[Any]:
    """What a user's file prints goes to stderr, which leaves stdout to the results."""
    return redirect_stdout(sys.stderr)


def load_kernel(name: str, workspace: int | None = None) -> Kernel:
    """A gallery kernel, `FILE.py:FUNCTION`, or `FILE.py` if it has only one kernel. `workspace` replaces its limit."""
    kernel = _find_kernel(name)
    if workspace is not None:
        kernel = copy.copy(kernel)
        kernel.workspace = workspace
    return kernel


def _find_kernel(name: str) -> Kernel:
    from tickpack.vliw import Kernel, gallery

    file, _, function = name.rpartition(":") if ".py:" in name else (name, "", "")
    if not file.endswith(".py"):
        kernels = gallery.kernels()
        if found := kernels.get(name.lower().replace("_", "-")):
            return found
        close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, kernels, n=1))
        raise TickpackError(
            f"no kernel {name!r:.60}: give FILE.py:FUNCTION or a name from `tickpack vliw list`.{close}"
        )
    kernels = {key: value for key, value in _run_file(file).items() if isinstance(value, Kernel)}
    if function in kernels or (not function and len(kernels) == 1):
        return kernels[function or next(iter(kernels))]
    problem = f"has no @kernel function {function!r:.60}" if function else "needs :FUNCTION after it"
    raise TickpackError(f"{file} {problem}; its kernels are: {', '.join(kernels) or 'none'}")


def _run_file(file: str) -> dict[str, Any]:
    from tickpack.vliw.lang.errors import blaming

    if not Path(file).is_file():
        raise TickpackError(f"there is no file {file}")
    sys.path.insert(0, str(Path(file).resolve().parent))  # as for a script, so that it can import its neighbours
    with users_code(), blaming(file):
        return runpy.run_path(file)


def build_target(
    name: str,
    shape: Mapping[str, Any],
    machine: Machine,
    disable: Iterable[str] | None = None,
    no_records: bool = False,
    kernel: Kernel | None = None,
    compare: bool = True,
) -> Target:
    """Compile the kernel of this name, unless it is already loaded as `kernel`, and print the build's notices."""
    from tickpack.vliw.options import Options

    kernel = kernel or load_kernel(name)
    with users_code(), progress("Compiling"):
        instance = kernel.bind(shape)
        build = kernel.build(shape, machine, Options(disabled=frozenset(disable or ())), not no_records, compare)
    if not build.program.bundles:
        notice(f"{name} changes no memory. To write a buffer, assign to a slice of it: x[:] = value")
    for message in build.notices:
        notice(message)
    return Target(name, kernel, instance, build)


def sample_memory(instance: Instance, seed: int = 0) -> Rows:
    """One random memory image that meets the kernel's requirements, fit for anybody's program."""
    from tickpack.vliw.check.inputs import Sampler

    with users_code():
        memory: Rows = Sampler(instance, seed, scramble_outputs=False).draw(1).starts[0]
    return memory


def load_program(file: str, machine: Machine, shape: Mapping[str, Any]) -> Program:
    """A JSON list of bundles, or a Python file whose `KernelBuilder` builds for `height`, `rounds` and `batch`."""
    from tickpack.vliw import Program
    from tickpack.vliw.lang.errors import blaming

    if not file.endswith(".py"):
        return Program.load(file, machine)
    if not {"height", "rounds", "batch"} <= shape.keys():
        raise TickpackError(f"{file} needs a shape with height, rounds and batch")
    make_builder = _run_file(file).get("KernelBuilder")
    if make_builder is None:
        raise TickpackError(f"{file} has no KernelBuilder")
    with users_code(), blaming(file):
        builder = make_builder()
        builder.build_kernel(shape["height"], 2 ** (shape["height"] + 1) - 1, shape["batch"], shape["rounds"])
        return Program.from_bundles(builder.instrs, machine)
