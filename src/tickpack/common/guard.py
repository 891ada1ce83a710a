"""Keeps a command from overwriting its own inputs, whichever option names them and whichever library reads them.

The rule: a file that the command line names is written at most once, and never after it has been read. Files that
tickpack keeps for itself, such as tuning records and caches, are not named there, and may be updated.
"""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tickpack.common.errors import TickpackError

_named: set[str] = set()
_read: set[str] = set()
_written: set[str] = set()


def guard_named_files(arguments: Iterable[str]) -> None:
    """Apply the rule from now on. An argument is `FILE`, `--option=FILE`, `NAME=FILE` or `FILE:NAME`."""
    for argument in arguments:
        values = [argument, *(argument[match.end() :] for match in re.finditer("=", argument))]
        _named.update(os.path.realpath(name) for value in values for name in (value, value.rpartition(":")[0]))
    if any(map(os.path.isfile, _named)):  # the hook hears every audit event, so do without it if nothing is at stake
        sys.addaudithook(_note_read)


def _note_read(event: str, details: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(details[0], int) and not details[2] & os.O_WRONLY:
        _read.add(os.fsdecode(details[0]))


def check_outputs(outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse outputs that cannot or must not be written. Every write is checked anyway: call this before long work.

    `inputs` are the files that have yet to be read.
    """
    unread, taken = [path for path in inputs if path], set(_written)
    for output in map(Path, filter(None, outputs)):
        place = os.path.realpath(output)
        if output.is_dir() or not Path(place).parent.is_dir():
            raise TickpackError(f"cannot write {output}: it must be a file in a folder that exists")
        if place in taken:
            raise TickpackError(f"writing {output} would overwrite another output")
        taken.add(place)
        sources = [*unread, *(_files_read() if place in _named else ())]
        if output.is_file() and any(os.path.isfile(path) and output.samefile(path) for path in sources):  # noqa: PTH113
            raise TickpackError(f"writing {output} would overwrite an input; choose another name")


def note_written(path: str | Path) -> None:
    _written.update(_named & {os.path.realpath(path)})


def _files_read() -> list[str]:
    """With imported modules, whose source is not opened when their bytecode is fresh."""
    modules = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    return [*_read, *filter(None, modules)]
