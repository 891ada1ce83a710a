"""The arguments that the vliw commands share."""

import ast
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from tickpack.common.errors import TickpackError

KernelArgument = Annotated[
    str, typer.Argument(metavar="KERNEL", help="A name from `tickpack vliw list`, or FILE.py:FUNCTION.")
]
ShapeArguments = Annotated[
    list[str] | None, typer.Argument(metavar="NAME=VALUE", help="Buffer lengths and parameters.")
]
MachineOption = Annotated[
    str, typer.Option("--machine", metavar="MACHINE", help="default, narrow, dsp, or a TOML file.")
]
DisableOption = Annotated[
    list[str] | None, typer.Option("--disable", metavar="PASS", help="Switch a pass off; may be repeated.")
]
WorkspaceOption = Annotated[
    int | None, typer.Option("--workspace", min=0, metavar="WORDS", help="The most memory to use after the buffers.")
]
NoRecordsFlag = Annotated[bool, typer.Option("--no-records", help="Build with no stored tuning record.")]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="Seed of the random inputs.")]
JobsOption = Annotated[
    int | None, typer.Option("--jobs", min=1, help="How many builds at once; one a core by default.")
]
MemoryOption = Annotated[
    Path | None, typer.Option("--memory", metavar="IMAGE.json", help="The memory to start from: a list of words.")
]
InputsOption = Annotated[
    str | None, typer.Option("--kernel", metavar="NAME", help="Run a program on a random input of this kernel.")
]


def parse_assignments(words: Iterable[str] | None) -> dict[str, str]:
    assignments: dict[str, str] = {}
    for word in words or ():
        name, _, value = word.partition("=")
        if not name or not value:
            raise TickpackError(f"expected NAME=VALUE, not {word!r:.60}")
        if name in assignments:
            raise TickpackError(f"{name} is given twice")
        assignments[name] = value
    return assignments


def parse_shape(words: Iterable[str] | None) -> dict[str, Any]:
    """Each value is a Python literal that JSON can hold, or else text."""
    shape: dict[str, Any] = parse_assignments(words)
    for name, text in shape.items():
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = int(text) if text.isdecimal() else ast.literal_eval(text)
            json.dumps(value, allow_nan=False)
            shape[name] = value
    return shape
