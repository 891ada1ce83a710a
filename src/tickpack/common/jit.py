"""Numba's `njit`, with a cache that is never stale and never in the way. Every part compiles through it."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from tickpack.common.caches import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])


def cached_njit(**options: Any) -> Callable[[Function], Function]:
    """Use in place of `numba.njit(cache=True, ...)`.

    Numba notices edits to the function's own file alone, though callees and constants are compiled in. So the cache is
    named after the text of every module of the package that the file imports, directly or not.
    """

    def decorate(function: Function) -> Function:
        function.__qualname__ += "_" + _fingerprint(function.__module__, Path(function.__code__.co_filename))
        dispatcher = numba.njit(**options)(function)
        if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            _enable_caching(dispatcher)
        return cast(Function, dispatcher)

    return decorate


def _enable_caching(dispatcher: Any) -> None:
    """In Numba's own places if one is writable (NUMBA_CACHE_DIR, `__pycache__`, the home), else in ours, else not."""
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        if folder := cache_folder("numba"):
            config: Any = numba.config
            configured, config.CACHE_DIR = config.CACHE_DIR, str(folder)
            try:
                dispatcher.enable_caching()
            finally:
                config.CACHE_DIR = configured


@cache
def _fingerprint(module: str, file: Path) -> str:
    package = file.parents[module.count(".") - 1 + (file.stem == "__init__")]
    files = [file]
    for importer in files:  # grows as it is read
        files += [imported for imported in _imported_files(importer, package) if imported not in files]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


@cache
def _imported_files(file: Path, package: Path) -> list[Path]:
    """The files behind each `from package.a import b`, where `b` may be a module too."""
    statement = rf"^from {package.name}\b([\w.]*) import (\([^)]*\)|.*)"
    stems = []
    for module, names in re.findall(statement, file.read_text(encoding="utf-8"), re.MULTILINE):
        stem = package.joinpath(*module.split("."))
        stems += [stem, *(stem / name for name in re.findall(r"\w+", names) if stem.is_dir())]
    return [path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()]
