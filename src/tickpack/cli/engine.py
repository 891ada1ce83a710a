"""`tickpack llm serve`."""

import typer

app = typer.Typer()
