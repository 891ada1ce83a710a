"""`tickpack vliw`."""

import typer

app = typer.Typer(help="Compile, simulate, verify and profile kernels for a VLIW SIMD machine.", no_args_is_help=True)
