"""A program: bundles of slots for one machine, and where each slot came from."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tickpack.common.errors import TickpackError
from tickpack.common.files import MEGABYTE, read_json, write_text
from tickpack.vliw.machine.assembly import format_bundle
from tickpack.vliw.machine.description import DEFAULT_MACHINE, Machine
from tickpack.vliw.machine.instructions import DEBUG, Slot

MAX_FILE_BYTES = 256 * MEGABYTE
MAX_WORKSPACE = 1 << 28

Bundle = dict[str, list[Slot]]


class Origin(NamedTuple):
    """The source of one slot."""

    file: str
    line: int
    group: int = -1
    """The group of elements that it works on, or -1 for shared set-up."""
    overhead: str = ""
    """Empty for the author's own work, else what the compiler added it for, such as 'constant' or 'address'."""


class ProgramError(TickpackError):
    """A program that is malformed, or that does something which the machine forbids."""


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """Bundles for a machine, with an `Origin` in `origins` wherever `bundles` has a slot. Do not change either."""

    bundles: list[Bundle]
    machine: Machine = DEFAULT_MACHINE
    origins: list[dict[str, list[Origin]]] | None = None
    workspace: int = 0
    """The words that it needs after its buffers. They start as junk."""

    @classmethod
    def from_bundles(cls, bundles: Any, machine: Machine = DEFAULT_MACHINE) -> "Program":
        """Copy bundles whose slots are tuples or lists. Only the form is checked; the simulator checks the rest."""
        if not isinstance(bundles, list | tuple):
            raise ProgramError(f"a program is a list of bundles, not {type(bundles).__name__}")
        copied = [_copy_bundle(index, bundle) for index, bundle in enumerate(bundles)]
        match copied[0].get(DEBUG) if copied else None:
            case [("comment", "workspace", int(words))] if 0 <= words <= MAX_WORKSPACE:
                del copied[0][DEBUG]
                return cls(copied, machine, workspace=words)
        return cls(copied, machine)

    @classmethod
    def load(cls, path: str | Path, machine: Machine = DEFAULT_MACHINE) -> "Program":
        """Read a JSON list of bundles."""
        try:
            return cls.from_bundles(read_json(path, MAX_FILE_BYTES), machine)
        except ProgramError as error:
            raise ProgramError(f"{path}: {error}") from None

    def save(self, path: str | Path) -> None:
        """Write a JSON list of bundles, one to a line."""
        write_text(path, "[\n" + ",\n".join(map(json.dumps, self.to_bundles())) + "\n]\n")

    def to_bundles(self) -> list[Bundle]:
        """A workspace is noted in a debug comment in the first bundle, which simulators pass over."""
        bundles = [{engine: list(slots) for engine, slots in bundle.items()} for bundle in self.bundles]
        if self.workspace:
            bundles[0][DEBUG] = [("comment", "workspace", self.workspace)]
        return bundles

    def slots(self) -> Iterator[tuple[int, str, int, Slot]]:
        """Each slot, after its bundle's index, its engine and its position there, in the order that writes land."""
        for index, bundle in enumerate(self.bundles):
            for engine, slots in bundle.items():
                for position, slot in enumerate(slots):
                    yield index, engine, position, slot

    def assembly(self) -> str:
        """Readable text: one slot a line, under its bundle's index."""
        return "".join(format_bundle(index, bundle, self.machine.lanes) for index, bundle in enumerate(self.bundles))

    def __len__(self) -> int:
        return len(self.bundles)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and (self.bundles, self.machine) == (other.bundles, other.machine)

    def __repr__(self) -> str:
        return f"<Program of {len(self):,} bundles for the {self.machine.name} machine>"


def _copy_bundle(index: int, bundle: Any) -> Bundle:
    if not isinstance(bundle, Mapping):
        raise ProgramError(f"bundle {index} must map engines to lists of slots, but is {type(bundle).__name__}")
    for engine, slots in bundle.items():
        if not isinstance(slots, list | tuple) or not all(map(_is_slot, slots)):
            raise ProgramError(f"bundle {index}, {engine!s:.40}: expected a list of [operation, operand, ...] slots")
    return {engine: list(map(tuple, slots)) for engine, slots in bundle.items()}


def _is_slot(slot: Sequence[Any]) -> bool:
    return isinstance(slot, list | tuple) and len(slot) > 0 and isinstance(slot[0], str)
