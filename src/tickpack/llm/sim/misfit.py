"""How far a simulation is from a log's latencies, as residuals to fit by.

They are averaged over groups of requests, since one first token depends by chance on where in a step it was asked for.
"""

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.llm.sim.result import Result
from tickpack.llm.sim.workload import Ints
from tickpack.llm.timing.correction import Floats

GROUPS, FEWEST_IN_A_GROUP = 8, 5
SCATTER = {"ttft": 0.1, "tpot": 0.02, "e2e": 0.05}  # how well a group's latency can be expected to fit
SHORT_OUTPUT = 20  # tokens; a count for each token says little about fewer


class Misfit:
    """The logged latencies, in groups of requests that are alike in something that a cost depends on."""

    def __init__(self, first: Result) -> None:
        sample = first.workload
        assert sample.measured is not None
        self._measured = sample.measured._asdict()
        self._usable = {name: np.flatnonzero(np.isfinite(self._ratios(first, name))) for name in SCATTER}
        starts = sample.arrivals + np.nan_to_num(sample.measured.ttft)
        ends, ranked = np.fmax(sample.arrivals + sample.measured.e2e, starts), np.sort(starts)
        others_started = ranked.searchsorted(ends) - ranked.searchsorted(starts, "right")
        interruptions = others_started / (sample.output_tokens + SHORT_OUTPUT)
        middles = (starts + ends) / 2
        company = ranked.searchsorted(middles) - np.sort(ends).searchsorted(middles)
        computed = sample.input_tokens - first.records.cached_tokens
        keys = {"ttft": [sample.arrivals, computed], "tpot": [sample.arrivals, company, interruptions]}
        if not all(len(self._usable[name]) for name in keys):
            keys["e2e"] = [computed, sample.output_tokens, company, interruptions]
        self._groups = {
            name: [group for key in keys[name] for group in _grouped(rows, key[rows])]
            for name in keys
            if len(rows := self._usable[name])
        }
        if not self._groups:
            raise TickpackError("the server as described rejects every request of the log that has a latency")

    def __call__(self, result: Result) -> Floats:
        return np.concatenate([self._residuals(result, name) / SCATTER[name] for name in self._groups])

    def logged(self, name: str) -> Floats:
        return np.asarray(self._measured[name][self._usable[name]])

    def pace(self, result: Result) -> Floats:
        """The residuals of the latency that follows step times most closely."""
        return self._residuals(result, list(self._groups)[-1])

    def _ratios(self, result: Result, name: str) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(getattr(result, name) / self._measured[name]))

    def _residuals(self, result: Result, name: str) -> Floats:
        ratios = self._ratios(result, name).clip(-10, 10)
        weights = np.ones(len(ratios)) if name == "ttft" else result.workload.output_tokens
        return np.array([np.average(ratios[rows], weights=weights[rows]) for rows in self._groups[name]])


def _grouped(rows: Ints, keys: Floats) -> list[Ints]:
    """In equal shares, but with ever smaller groups for the rare keys at either end, which tell the most."""
    ends = FEWEST_IN_A_GROUP * 3 ** np.arange(8)
    ends = ends[ends < len(rows) / GROUPS / 2]
    cuts = np.unique([*ends, *(len(rows) * np.arange(1, GROUPS) // GROUPS), *(len(rows) - ends)])
    return [group for group in np.split(rows[keys.argsort(kind="stable")], cuts) if len(group)]
