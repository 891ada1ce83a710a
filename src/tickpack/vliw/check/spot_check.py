"""Every build's last check: the program against eager mode on a few inputs, if that takes no longer than the build."""

import io
import time
import warnings
from collections.abc import Mapping
from contextlib import redirect_stdout

from tickpack.common.errors import TickpackError
from tickpack.vliw.check.differential import compare_on, first_wrong_pass
from tickpack.vliw.check.inputs import Sampler
from tickpack.vliw.ir.frequency import frequencies
from tickpack.vliw.ir.graph import Graph, Node
from tickpack.vliw.lang.definition import Instance
from tickpack.vliw.machine import Program
from tickpack.vliw.sim.simulation import MAX_CYCLES

_MOST_CASES = 5  # a random one, and one of each extreme kind

# Rough times, in seconds. An operation of eager mode is paid once for all cases, the rest for each.
_OPERATION, _COMPUTED_WORD, _MEMORY_WORD, _CYCLE = 8e-6, 1e-9, 3e-8, 4e-8


class WrongBuildError(TickpackError):
    """The program does not do what the kernel does."""


def spot_check(instance: Instance, program: Program, cycles: int, graphs: Mapping[str, Graph], seconds: float) -> int:
    """Returns on how many inputs the two agreed. That is 0 if none can be drawn and run in about `seconds`."""
    deadline = time.monotonic() + seconds
    # The kernel has already printed and warned once, when it was traced.
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        graph = graphs.get("trace") or instance.trace()
        count = _affordable_cases(graph, cycles, deadline - time.monotonic())
        try:
            cases = list(Sampler(instance, graph=graph).batches(count, deadline)) if count else []
        except TickpackError:  # only the author knows valid inputs, or the data keep a loop going
            return 0
    verdict = compare_on(instance, program, cases)
    if verdict.mismatch is None:
        return verdict.cases
    culprit = first_wrong_pass(instance, graphs, verdict.mismatch) if graphs else "the layout"
    hint = ". Does the kernel do something else each time that it is called?" if culprit == "trace" else ""
    raise WrongBuildError(f"the build is wrong, first in {culprit}: {verdict.mismatch.description}{hint}")


def _affordable_cases(graph: Graph, cycles: int, seconds: float) -> int:
    executed = frequencies(graph)
    words = sum(node.length * times for node, times in executed.items() if isinstance(node, Node) and node.args)
    each_case = words * _COMPUTED_WORD + graph.memory_size * _MEMORY_WORD + cycles * _CYCLE
    count = int((seconds - sum(executed.values()) * _OPERATION) / each_case)
    return max(min(count, _MOST_CASES), 0) if cycles < MAX_CYCLES else 0
