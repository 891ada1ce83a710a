"""`tickpack llm`."""

import typer

app = typer.Typer(help="Schedule, simulate, plan and serve LLM requests.", no_args_is_help=True)
