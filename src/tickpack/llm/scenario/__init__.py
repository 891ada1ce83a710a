"""Scenarios: made-up requests that arrive by step, played through the scheduler and written down step by step."""

from tickpack.llm.scenario.playing import play
from tickpack.llm.scenario.reading import Scenario, read_scenarios

__all__ = ["Scenario", "play", "read_scenarios"]
