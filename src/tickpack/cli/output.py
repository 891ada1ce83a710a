"""What every command prints with: results on stdout, progress and notices on stderr."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")]
ClusterOption = Annotated[
    str | None, typer.Option("--cluster", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
]


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def notice(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def progress(description: str) -> Iterator[Callable[[float, float], None]]:
    """Yield `report(done, total)`, which draws a bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = *Progress.get_default_columns()[:-1], TimeElapsedColumn()  # much of the work has no known total
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
