"""What replicas write down while they run."""

from array import array

import numpy as np

from tickpack.llm.sim.workload import Workload

# One entry for each plan, which ran for `steps` steps. `streams` requests saw each of them as a gap between tokens.
RUN_FIELDS = ("start", "first", "slope", "steps", "streams", "tokens", "running", "free_blocks")
RUN = np.dtype([(name, float) for name in RUN_FIELDS])
STALL = np.dtype([("seconds", float), ("streams", float)])  # a gap between tokens that spans several steps


class RequestRecords:
    """Columns in the workload's order. A time is NaN until it has happened."""

    def __init__(self, workload: Workload) -> None:
        self.arrival = array("d", workload.arrivals.astype(float).tobytes())
        self.scheduled, self.first_token, self.end = (array("d", [np.nan]) * len(workload) for _ in range(3))
        self.cached_tokens, self.preemptions = (array("i", [0]) * len(workload) for _ in range(2))
        self.replica = array("i", [-1]) * len(workload)

    def sharing(self, workload: Workload, *columns: str) -> "RequestRecords":
        """New records, in which these columns are this one's own."""
        other = RequestRecords(workload)
        vars(other).update({name: getattr(self, name) for name in columns})
        return other
