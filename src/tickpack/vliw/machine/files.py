"""Machine files: the shipped ones by name, and anybody's by path."""

import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tickpack.common.errors import TickpackError
from tickpack.common.files import KILOBYTE, read_bytes
from tickpack.vliw.machine.description import DEFAULT_MACHINE, Machine

_SHIPPED = Path(__file__).with_name("shipped")
_MAX_BYTES = 16 * KILOBYTE  # tomllib takes quadratic time and memory on a long dotted key


def load_machine(source: str | Path) -> Machine:
    """The shipped machine of this name (`default`, `narrow`, `dsp`), or the one in this TOML file."""
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.toml"))}
    path = shipped.get(source.lower(), Path(source)) if isinstance(source, str) else source
    if not path.exists() or path.is_dir():
        raise TickpackError(f"no machine {str(source)!r}: give a TOML file or one of {', '.join(shipped)}")
    content = read_bytes(path, _MAX_BYTES)
    try:
        settings = _settings(tomllib.loads(content.decode("utf-8-sig")))
        if not settings:
            raise TickpackError("the file sets nothing")
        name = str(settings.pop("name", path.stem))
        return replace(DEFAULT_MACHINE.with_settings(settings), name=name)
    except (ValueError, RecursionError) as error:
        raise TickpackError(f"{path}: {error}") from None


def _settings(document: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for dotted, value in _flatten(document, ""):
        key = dotted.lower().removesuffix(".default")
        if key in settings:
            raise TickpackError(f"{key} is given twice")
        settings[key] = value
    return settings


def _flatten(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
