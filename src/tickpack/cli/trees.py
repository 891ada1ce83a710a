"""`tickpack trees`."""

import typer

app = typer.Typer(help="Fit and use Extremely Randomized Trees.", no_args_is_help=True)
