"""A finished simulation, and the figures that follow from it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tickpack.common.tables import write_csv
from tickpack.llm.sim.deployment import Deployment
from tickpack.llm.sim.gaps import Gaps
from tickpack.llm.sim.records import RequestRecords
from tickpack.llm.sim.speculation import tokens_per_step
from tickpack.llm.sim.workload import Workload
from tickpack.llm.timing.correction import Floats

Distributions = dict[str, dict[str, float | None]]  # of several latencies
SPLIT_CAVEAT = "in the few measured runs of a split, first tokens came 0.2 to 0.5 s later than simulated"
PERCENTILES = (50, 90, 99)
CSV_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Result:
    """Latencies are seconds, one for each request of the workload: NaN where it has none."""

    workload: Workload
    deployment: Deployment
    records: RequestRecords
    rejections: dict[int, str]
    runs: list[np.ndarray]  # for each replica, entries of `records.RUN`
    stalls: np.ndarray  # entries of `records.STALL`

    @property
    def queue(self) -> Floats:
        return self._since_arrival(self.records.scheduled)

    @property
    def ttft(self) -> Floats:
        return self._since_arrival(self.records.first_token)

    @property
    def e2e(self) -> Floats:
        return self._since_arrival(self.records.end)

    @property
    def tpot(self) -> Floats:
        """A request's mean gap between tokens."""
        gaps = self.workload.output_tokens - 1
        return (self.e2e - self.ttft) / np.where(gaps > 0, gaps, np.nan)

    @property
    def peak_running(self) -> int:
        return int(self.of_runs("running").max(initial=0))

    @cached_property
    def gaps(self) -> Gaps:
        """Every gap between two tokens of a request."""
        return Gaps.of(self.runs, self.stalls)

    def of_runs(self, name: str) -> Floats:
        return np.concatenate([runs[name] for runs in self.runs])

    def summary(self) -> dict[str, Any]:
        """What `llm simulate --json` prints."""
        deployment, records = self.deployment, self.records
        done = np.isfinite(self.e2e)
        duration = float(np.asarray(records.end).max(initial=0, where=done))
        inputs, outputs = (
            int(tokens[done].sum()) for tokens in (self.workload.input_tokens, self.workload.output_tokens)
        )
        latencies: dict[str, Floats | Gaps]
        latencies = {"ttft": self.ttft, "tpot": self.tpot, "itl": self.gaps, "e2e": self.e2e, "queue": self.queue}
        return {
            "requests": len(self.workload),
            "finished": int(done.sum()),
            "rejected": len(self.rejections),
            "rejections": dict(Counter(self.rejections.values())),
            "failed": self.workload.failed,
            **{f"{name}_ms": distribution_ms(values) for name, values in latencies.items()},
            "duration_s": duration,
            "last_arrival_s": float(np.asarray(records.arrival).max()),
            "input_tokens": inputs,
            "output_tokens": outputs,
            "output_tokens_per_s": outputs / duration if duration else 0.0,
            "prefix_hit_rate": int(np.asarray(records.cached_tokens).sum()) / max(inputs, 1),
            "preemptions": int(np.asarray(records.preemptions).sum()),
            "steps": int(self.of_runs("steps").sum()),
            "peak_running": self.peak_running,
            "peak_kv_use": float(kv_use(self.of_runs("free_blocks"), deployment).max(initial=0)),
            "gpus": deployment.gpus,
            "replicas": deployment.replicas,
            "prefill_replicas": deployment.prefill_replicas,
            "num_speculative_tokens": deployment.num_speculative_tokens,
            "acceptance_rate": deployment.acceptance_rate,
            "routing": deployment.routing,
            "policy": deployment.policy,
            "settings": asdict(deployment.settings),
            "step_times": self.step_times(),
            "notes": [*self.workload.remarks(), *self._remarks()],
            **self.comparison(),
        }

    def comparison(self) -> dict[str, Any]:
        """The log's own latencies and the prediction's error, over the requests that have both."""
        if self.workload.measured is None:
            return {}
        measured, predicted = {}, {}
        for name, logged in self.workload.measured._asdict().items():
            if (in_both := np.isfinite(logged + getattr(self, name))).any():
                measured[f"{name}_ms"] = distribution_ms(logged[in_both])
                predicted[f"{name}_ms"] = distribution_ms(getattr(self, name)[in_both])
        return {"measured": measured, "error": relative_errors(predicted, measured)}

    def step_times(self) -> dict[str, Any]:
        """How far to trust the step times."""
        model, notes = self.deployment.step_model, self._extrapolation()
        return {"model": model.name, "error": model.error, "calibrated": model.calibrated, "extrapolation": notes}

    def write_csv(self, path: str | Path) -> None:
        """One row a request, in the workload's order."""
        records = self.records
        columns = {
            "request": np.arange(len(self.workload)),
            "arrival_s": np.round(records.arrival, 6),
            "input_tokens": self.workload.input_tokens,
            "output_tokens": self.workload.output_tokens,
            "replica": np.ma.masked_less(records.replica, 0),
            "cached_tokens": np.asarray(records.cached_tokens),
            "preemptions": np.asarray(records.preemptions),
            **{f"{name}_ms": np.round(getattr(self, name) * 1e3, 3) for name in ("queue", "ttft", "tpot", "e2e")},
        }

        def rows() -> Iterator[Sequence[Any]]:
            for start in range(0, len(self.workload), CSV_ROWS_AT_ONCE):
                parts = (column[start : start + CSV_ROWS_AT_ONCE] for column in columns.values())
                for row in zip(*(np.ma.masked_invalid(part).tolist() for part in parts), strict=True):
                    cause = self.rejections.get(row[0])
                    yield (*row, "rejected" if cause else "finished", cause)

        write_csv(path, [*columns, "status", "cause"], rows())

    def _remarks(self) -> Iterator[str]:
        deployment = self.deployment
        if deployment.prefill_replicas:
            seconds = deployment.transfer_seconds(mean := round(self.workload.input_tokens.mean()))
            yield (
                f"sending the cache of a mean prompt, {mean:,} tokens, takes {seconds * 1e3:,.1f} ms at "
                f"{deployment.kv_transfer_gb_per_s:g} GB/s a GPU; {SPLIT_CAVEAT}"
            )
        if drafts := deployment.num_speculative_tokens:
            yield (
                f"{drafts} drafts give {tokens_per_step(drafts, deployment.acceptance_rate or 0):.2f} tokens a step, "
                "and a gap is the time between two such bursts. Speculation is not validated against measured runs"
            )

    def _since_arrival(self, times: Sequence[float]) -> Floats:
        return np.asarray(np.subtract(times, self.records.arrival))

    def _extrapolation(self) -> list[str]:
        model = self.deployment.step_model
        notes = list(model.caveats)
        seconds = self.of_runs("first") * self.of_runs("steps")
        for size, column in [("tokens", "tokens"), ("decodes", "streams")]:
            if beyond := seconds[self.of_runs(column) > model.measured[size]].sum():
                share = beyond / seconds.sum()
                notes.append(
                    f"{share:.1%} of the time is in steps of over {model.measured[size]:,} {size}, the most measured"
                )
        contexts = (self.workload.input_tokens + self.workload.output_tokens)[np.isfinite(self.e2e)]
        if count := int((contexts > model.measured["context"] + 1).sum()):
            notes.append(f"{count:,} requests pass a context of {model.measured['context']:,}, the longest measured")
        return notes


def kv_use(free_blocks: Floats, deployment: Deployment) -> Floats:
    return 1 - free_blocks / (deployment.scheduler_settings.num_blocks - 1)


def relative_errors(predicted: Distributions, measured: Distributions) -> Distributions:
    """Predicted over measured, less one."""
    return {
        key: {name: real and (predicted[key][name] or 0) / real - 1 for name, real in figures.items()}
        for key, figures in measured.items()
    }


def distribution_ms(seconds: Floats | Gaps) -> dict[str, float | None]:
    """The mean and percentiles, leaving out NaN."""
    values = seconds if isinstance(seconds, Gaps) else seconds[np.isfinite(seconds)]
    names = ["mean", *(f"p{percent}" for percent in PERCENTILES)]
    if not len(values):
        return dict.fromkeys(names)
    points = map(values.percentile, PERCENTILES) if isinstance(values, Gaps) else np.percentile(values, PERCENTILES)
    return {name: round(float(value) * 1e3, 6) for name, value in zip(names, [values.mean(), *points], strict=True)}
