"""The class that the original harness imports. A whole `perf_takehome.py` is one line:

from tickpack.vliw.gallery.tree_hash.harness import KernelBuilder
"""

from dataclasses import dataclass, field

from tickpack.common.errors import TickpackError
from tickpack.vliw.gallery.tree_hash.plain import tree_hash_values
from tickpack.vliw.machine import Bundle


@dataclass
class DebugInfo:
    scratch_map: dict[int, tuple[str, int]] = field(default_factory=dict)
    """Empty: the allocator reuses every address for many values, so none has one name."""


class KernelBuilder:
    """A subclass can set `kernel` to another with the same shape."""

    kernel = tree_hash_values

    def __init__(self) -> None:
        self.instrs: list[Bundle] = []

    def build_kernel(self, forest_height: int, n_nodes: int, batch_size: int, rounds: int) -> None:
        if n_nodes != 2 ** (forest_height + 1) - 1:
            raise TickpackError(f"a perfect tree of height {forest_height} does not have {n_nodes} nodes")
        self.instrs = self.kernel.compile(height=forest_height, rounds=rounds, batch=batch_size).to_bundles()

    def debug_info(self) -> DebugInfo:
        return DebugInfo()
