"""Where the cycles go: one profile of a run, and its views."""

from tickpack.vliw.report.profiles import Profile, profile
from tickpack.vliw.report.summary import Summary, summarise

__all__ = ["Profile", "Summary", "profile", "summarise"]
