"""This CPU, and the older ones with narrower vectors whose code it can run."""

from tickpack.vliw.native.host import Host, this_host

_SSE2 = frozenset(["64bit", "cmov", "sse", "sse2"])
_AVX2 = _SSE2 | {"sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2"}

HOSTS = [
    this_host(),
    *(Host(this_host().triple, "x86-64", features) for features in (_AVX2, _SSE2) if features < this_host().features),
]
