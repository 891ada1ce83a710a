"""Where compiled code may be kept between runs."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_USER = os.getuid() if hasattr(os, "getuid") else None


def cache_folder(name: str) -> Path | None:
    """A writable folder in the user's cache, else among the temporary files; None if neither can be had.

    What is kept there gets executed, so a folder that anybody else could write to is passed over.
    """
    places: list[Callable[[], Path]] = [
        lambda: Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tickpack"),
        lambda: Path(tempfile.gettempdir(), f"tickpack-{_USER}"),
    ]
    for place in places:
        with suppress(OSError, RuntimeError):  # the second is for a user without a home
            root = place()
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _is_private(root):
                (root / name).mkdir(exist_ok=True)
                if os.access(root / name, os.W_OK):
                    return root / name
    return None


def _is_private(folder: Path) -> bool:
    found = folder.lstat()
    return stat.S_ISDIR(found.st_mode) and found.st_uid == _USER and not found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
