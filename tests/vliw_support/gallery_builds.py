"""Gallery programs at their default shapes with nothing stored, compiled once for all the tests that need them."""

from functools import cache

from tickpack.vliw import gallery


@cache
def default_program(name):
    kernel = gallery.kernels()[name]
    return kernel.build({}, gallery.machine_for(kernel), records=False).program
