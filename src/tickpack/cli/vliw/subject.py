"""What `profile` and `diff` look at: a kernel's build or anybody's program, and a memory image to run it on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tickpack.cli.vliw.target import build_target, load_kernel, load_program, sample_memory, users_code
from tickpack.common.errors import TickpackError
from tickpack.common.files import read_bytes

if TYPE_CHECKING:
    from tickpack.vliw import Machine
    from tickpack.vliw.lang.definition import Instance
    from tickpack.vliw.report import Profile
    from tickpack.vliw.sim.images import Words

_OTHER_INPUTS = 15

TARGET_HELP = "A kernel, as for `run`; a JSON list of bundles; or a Python file with a KernelBuilder."


def is_program(target: str) -> bool:
    from tickpack.vliw.machine.program import MAX_FILE_BYTES

    path = Path(target)
    if path.suffix == ".py":
        return path.is_file() and b"KernelBuilder" in read_bytes(path, MAX_FILE_BYTES)
    return path.suffix.lower() == ".json"


def profile_target(
    target: str,
    shape: Mapping[str, Any],
    machine: Machine,
    *,
    memory_file: Path | None,
    inputs_kernel: str | None,
    disable: Iterable[str] | None,
    workspace: int | None,
    no_records: bool,
    seed: int,
) -> Profile:
    from tickpack.vliw.report import profile
    from tickpack.vliw.sim import load_image

    memory = None if memory_file is None else load_image(memory_file)
    if not is_program(target):
        built = build_target(target, shape, machine, disable, no_records, load_kernel(target, workspace))
        if memory is None:
            memory = sample_memory(built.instance, seed)
        elif len(memory) - built.instance.memory_size not in (0, built.program.workspace):
            raise TickpackError(
                f"{memory_file} has {len(memory):,} words, but {built.title} takes {built.instance.memory_size:,}"
            )
        title = built.title + "".join(f", without {name}" for name in disable or ())
        found = profile(built.program, memory, title, built.build)
        return _with_range(found, built.instance, seed) if built.build.branches else found
    if inputs_kernel is not None:
        with users_code():
            instance = load_kernel(inputs_kernel).bind(shape)
        shape, memory = instance.shape, sample_memory(instance, seed) if memory is None else memory
    elif memory is None:
        raise TickpackError(f"{target} needs memory to run on: give --memory IMAGE.json or --kernel NAME")
    return profile(load_program(target, machine, {**_header_shape(memory), **shape}), memory, target)


def _with_range(found: Profile, instance: Instance, seed: int) -> Profile:
    """Add the cycles of the profiled input and of a few drawn ones."""
    from tickpack.vliw.check.differential import CycleRange, compare

    cycles = [found.summary.cycles]
    with users_code(), suppress(TickpackError):  # the user's own input may be the only one to be had
        cycles += compare(instance, found.trace.table.program, _OTHER_INPUTS, seed + 1).all_cycles
    return replace(found, cycle_range=CycleRange.of(cycles))


def _header_shape(memory: Words) -> dict[str, int]:
    """The shape to give a KernelBuilder, if the image starts with the header that the original harness writes."""
    rounds, nodes, batch, height = [*memory[:4].tolist(), 0, 0, 0, 0][:4]
    fits = nodes + 1 == 2 << min(height, 32) and nodes + 2 * batch < len(memory)
    return {"height": height, "rounds": rounds, "batch": batch} if fits else {}
