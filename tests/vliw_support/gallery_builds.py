"""Gallery programs at their default shapes with nothing stored, compiled once for all the tests that need them."""

from functools import cache

from tickpack.vliw import gallery


@cache
def default_program(name):
    return gallery.kernels()[name].build({}, records=False).program
