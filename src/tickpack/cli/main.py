"""The entry point: joins the command groups, and turns bad input into one line on stderr."""

import atexit
import gc
import io
import signal
import sys

import typer

from tickpack.cli import engine, llm, trees, vliw
from tickpack.cli.output import notice
from tickpack.common.errors import TickpackError
from tickpack.common.guard import guard_named_files

app = typer.Typer(
    help="Pack work into fixed capacity, tick by tick, and prove the result in a simulator.",
    epilog="Example: tickpack vliw run tree-hash",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
llm.app.add_typer(engine.app)
app.add_typer(vliw.app, name="vliw")
app.add_typer(llm.app, name="llm")
app.add_typer(trees.app, name="trees")


class Terminated(BaseException):
    """SIGTERM, as an exception: temporary files are removed as the stack unwinds."""


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a second one ends the process at once
    raise Terminated


def main() -> None:
    # Importing Numba makes a million objects that never die. Scanning them, then and at exit, takes a sixth of a run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' names may not fit the terminal's encoding
    guard_named_files(sys.argv[1:])
    signal.signal(signal.SIGTERM, _terminate)
    try:
        app(prog_name="tickpack")
    except Terminated:
        sys.exit(128 + signal.SIGTERM)
    except TickpackError as error:
        notice(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        notice(f"error: {error.strerror or error}" + (f": {error.filename}" if error.filename else ""))
        sys.exit(1)
    except MemoryError:
        notice("error: this needs more memory than the machine has")
        sys.exit(1)
