"""`tickpack vliw`."""

import typer

from tickpack.cli.vliw import listing, run, verify

app = typer.Typer(help="Compile, simulate, verify and profile kernels for a VLIW SIMD machine.", no_args_is_help=True)
app.command()(run.run)
app.command()(verify.verify)
app.command("list")(listing.list_kernels)
