"""`tickpack vliw`."""

import typer

from tickpack.cli.vliw import listing, profile, run, simulate, sweeps, tune, verify

app = typer.Typer(
    help="Compile, simulate and profile kernels for a VLIW SIMD machine.",
    epilog="Example: tickpack vliw run fir length=4096",
    no_args_is_help=True,
)
app.command()(run.run)
app.command()(verify.verify)
app.command("list")(listing.list_kernels)
app.command()(simulate.simulate)
app.command()(profile.profile)
app.command()(profile.diff)
app.command()(sweeps.ladder)
app.command()(sweeps.explore)
app.command()(tune.tune)
