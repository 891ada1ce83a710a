"""Traces, from the logs that people have."""

from tickpack.llm.sim.traces.reading import DEMO, read_trace

__all__ = ["DEMO", "read_trace"]
