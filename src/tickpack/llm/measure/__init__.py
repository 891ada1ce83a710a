"""Closing the loop: step times measured on the engine, and the simulator scored against it."""

from tickpack.llm.measure.comparison import Comparison, compare
from tickpack.llm.measure.profiling import profile
from tickpack.llm.measure.traffic import at_load, first_requests

__all__ = ["Comparison", "at_load", "compare", "first_requests", "profile"]
