"""Reading users' files within a size limit, and writing ours whole or not at all."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tickpack.common.errors import TickpackError

KILOBYTE, MEGABYTE = 1 << 10, 1 << 20


def read_bytes(path: str | Path, limit: int) -> bytes:
    """The file's contents, refused if they are more than `limit` bytes."""
    with Path(path).open("rb") as stream:
        content = stream.read(limit + 1)
    if len(content) > limit:
        size = f"{limit / MEGABYTE:g} MB" if limit >= MEGABYTE else f"{limit / KILOBYTE:g} kB"
        raise TickpackError(f"{path} is larger than the limit of {size}")
    return content


def read_json(path: str | Path, limit: int) -> Any:
    content = read_bytes(path, limit)
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}, near {error.doc[max(error.pos - 10, 0) :][:30]!r}"
        cause = f"{error.msg} ({place})" if error.doc.strip() else "it is empty"
        raise TickpackError(f"{path} is not valid JSON: {cause}") from None
    except (ValueError, RecursionError) as error:
        raise TickpackError(f"{path} is not valid JSON: {error}") from None


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` only if the block succeeds."""
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # a pipe or a device, such as /dev/stdout, cannot be replaced
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise TickpackError(f"cannot write {path}: there is no folder {target.parent}")
    temporary = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
