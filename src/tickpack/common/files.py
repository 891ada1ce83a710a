"""Reading users' files within a size limit, and writing ours whole or not at all."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tickpack.common.errors import TickpackError
from tickpack.common.guard import check_outputs, note_written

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
    """Yield a temporary path that takes the place of `path` only if the block succeeds. Every write goes through it."""
    check_outputs([path])
    target = Path(path).resolve()
    temporary = target.with_name(f".{os.urandom(4).hex()}.{target.name[-50:]}")
    try:
        if Path(path).exists() and not Path(path).is_file():
            yield Path(path)  # a pipe or a device, such as /dev/stdout, cannot be replaced
            return
        old = target.stat() if target.exists() else None
        temporary.touch(0o600 if old else 0o666, exist_ok=False)
        yield temporary
        if old:
            with suppress(OSError, AttributeError):  # only root may give a file away, and Windows has no owners
                os.chown(temporary, old.st_uid, old.st_gid)
            temporary.chmod(stat.S_IMODE(old.st_mode))
        temporary.replace(target)
        note_written(target)
    except OSError as error:
        if error.filename not in (None, temporary, str(temporary)):
            raise
        raise OSError(error.errno, f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
