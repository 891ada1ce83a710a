"""What `/metrics` tells Prometheus."""

from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tickpack.llm.engine.core import Engine
from tickpack.llm.engine.generation import Delta

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 150)


class Metrics(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        self.turned_away = Counter("tickpack_http_errors", "Error replies.", ["status"], registry=registry)
        self._ended = Counter("tickpack_requests", "Ended requests.", ["finish_reason"], registry=registry)
        self._prompt = Counter("tickpack_prompt_tokens", "Prompt tokens.", registry=registry)
        self._cached = Counter("tickpack_prefix_cache_hits", "Prompt tokens found in the cache.", registry=registry)
        self._output = Counter("tickpack_generation_tokens", "Generated tokens.", registry=registry)
        self._first_token = self._histogram("time_to_first_token", "From arrival to the first token.")
        self._gap = self._histogram("inter_token_latency", "Between two tokens of a request.")

    def record(self, deltas: Iterable[Delta]) -> None:
        for generation, _, output_tokens, finish_reason in deltas:
            if finish_reason:
                self._ended.labels(finish_reason).inc()
            if finish_reason in ("aborted", "error"):
                continue
            self._output.inc()
            times = generation.token_times
            if output_tokens > 1:
                self._gap.observe(times[-1] - times[-2])
            else:
                self._first_token.observe(times[0] - generation.arrival)
                self._prompt.inc(generation.prompt_tokens)
                self._cached.inc(generation.cached_tokens)

    def collect(self) -> Iterator[Metric]:
        engine, scheduler = self._engine, self._engine.scheduler
        used = 1 - scheduler.pool.free / (engine.settings.num_blocks - 1)
        yield GaugeMetricFamily("tickpack_num_requests_running", "Requests in the batch.", len(scheduler.running))
        yield GaugeMetricFamily("tickpack_num_requests_waiting", "Requests in the queue.", len(scheduler.waiting))
        yield GaugeMetricFamily("tickpack_kv_cache_usage_ratio", "The share of blocks that requests hold.", used)
        yield CounterMetricFamily("tickpack_num_preemptions", "Preemptions.", engine.preemptions)
        yield CounterMetricFamily("tickpack_steps", "Steps.", engine.steps)

    def _histogram(self, name: str, description: str) -> Histogram:
        return Histogram(f"tickpack_{name}_seconds", description, buckets=SECONDS, registry=self.registry)
