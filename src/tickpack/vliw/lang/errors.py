"""Errors that name the line of the user's kernel."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.vliw.ir.graph import Line

_OUR_FOLDER, _NUMPYS_FOLDER = str(Path(__file__).parent), str(Path(np.__file__).parent) + os.sep


class KernelError(TickpackError):
    """A kernel that is wrongly written, or an input that breaks one of its requirements."""

    def __init__(self, message: str, line: Line | None = None) -> None:
        self.line = line or user_line()
        super().__init__(f"{self.line.file}:{self.line.number}: {message}" if self.line.file else message)

    def __reduce__(self) -> tuple[type, tuple[str, Line]]:
        return KernelError, (str(self), Line())


def user_line(our_folder: str = _OUR_FOLDER) -> Line:
    """The innermost line now running that is not in our folder, or in NumPy's."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith((our_folder, _NUMPYS_FOLDER)):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


@contextmanager
def blaming(file: str) -> Iterator[None]:
    """Turn whatever the user's code raises into a `KernelError` at the last line that ran in `file`."""
    try:
        yield
    except TickpackError:
        raise
    except (Exception, SystemExit) as error:
        numbers = [n for frame, n in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
        line = Line(file, numbers[-1]) if numbers else Line()
        raise KernelError(f"{type(error).__name__}: {' '.join(str(error).split())}", line) from error
