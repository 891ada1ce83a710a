"""Which blocks outlive a run, and how much scratch a run needs."""

from dataclasses import dataclass, field
from itertools import accumulate

from tickpack.vliw.ir.words import Block, Body, Loop, Run, Trips, runs


@dataclass(eq=False)
class Region:
    """A run in its place in the program."""

    run: Run
    loops: tuple[Loop, ...]
    before_loop: Run | None = None  # the run that leads into its innermost loop, unless that is a conditional
    live_in: dict[Block, None] = field(default_factory=dict)  # ordered sets, so that builds repeat
    live_out: dict[Block, None] = field(default_factory=dict)

    @property
    def whole_loop(self) -> Loop | None:
        """The loop whose whole body this run is."""
        return self.loops[-1] if self.loops and len(self.loops[-1].body) == 1 else None

    def peak(self, run: Run | None = None) -> int:
        """The most words that are live at once if the run, or this other order of it, is done in order."""
        ops = self.run if run is None else run
        first, last = dict.fromkeys(self.live_in, 0), {}
        for position, op in enumerate(ops):
            for block in op.blocks():
                first.setdefault(block, position)
                last[block] = position
        change = [0] * (len(ops) + 2)
        for block, position in first.items():
            change[position] += block.size
            change[len(ops) + 1 if block in self.live_out else last.get(block, 0) + 1] -= block.size
        return max(accumulate(change))


def regions(body: Body) -> list[Region]:
    found = [Region(run, loops) for run, loops in runs(body)]
    extent: dict[Loop, tuple[int, int]] = {}
    for index, region in enumerate(found):
        for loop in region.loops:
            extent[loop] = extent.get(loop, (index, index))[0], index
            region.before_loop = None if loop.trips is Trips.IF else found[extent[loop][0] - 1].run

    first: dict[Block, int] = {}
    last: dict[Block, int] = {}
    for index, region in enumerate(found):
        control = [op for loop in region.loops for op in loop.control]
        for op in (*region.run, *control):
            for block in op.blocks():
                first.setdefault(block, index)
                last[block] = index

    for block, start in first.items():
        end = last[block]
        if start == end:
            continue
        # A block that enters or leaves a loop must survive all of its iterations.
        entered = next((loop for loop in found[end].loops if extent[loop][0] > start), None)
        left = next((loop for loop in found[start].loops if extent[loop][1] < end), None)
        for index in range(extent[left][0] if left else start + 1, (extent[entered][1] if entered else end) + 1):
            found[index].live_in[block] = None
        for index in range(extent[left][0] if left else start, extent[entered][1] + 1 if entered else end):
            found[index].live_out[block] = None
    return found
