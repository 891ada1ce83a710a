"""Which replica gets a request."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import cycle

from tickpack.llm.sim.replica import Replica
from tickpack.llm.sim.workload import Workload


class RoundRobin:
    watches_replicas = False

    def __init__(self, workload: Workload, replicas: Sequence[Replica]) -> None:
        self._workload, self._replicas = workload, replicas
        self._turns = cycle(range(len(replicas)))

    def choose(self, index: int) -> int:
        return next(self._turns)


class LeastLoaded(RoundRobin):
    """The one with the fewest unfinished requests."""

    watches_replicas = True

    def choose(self, index: int) -> int:
        loads = [replica.load for replica in self._replicas]
        return loads.index(min(loads))


class PrefixAware(LeastLoaded):
    """The one with the least to prefill before this request's first token, then the least loaded.

    Like a real router, it remembers where it sent each prefix and does not see evictions.
    """

    def __init__(self, workload: Workload, replicas: Sequence[Replica]) -> None:
        super().__init__(workload, replicas)
        self._homes: dict[Hashable, dict[int, int]] = defaultdict(dict)  # by key, how far it reaches on each replica

    def choose(self, index: int) -> int:
        prompt = self._workload.prompt(index)
        spans = list(zip(prompt.keys, prompt.ends, strict=True))
        cached = {
            home: min(end, reach, prompt.length) for key, end in spans for home, reach in self._homes[key].items()
        }
        costs = [
            (replica.backlog - cached.get(number, 0), replica.load) for number, replica in enumerate(self._replicas)
        ]
        chosen = costs.index(min(costs))
        for key, end in spans:
            self._homes[key][chosen] = max(end, self._homes[key].get(chosen, 0))
        return chosen


ROUTERS = {"round-robin": RoundRobin, "least-loaded": LeastLoaded, "prefix-aware": PrefixAware}
