"""The request scheduler: a state machine with no clock, tensors or I/O."""

from tickpack.llm.scheduler.core import Scheduler
from tickpack.llm.scheduler.plan import Plan
from tickpack.llm.scheduler.policies import Policy
from tickpack.llm.scheduler.prompts import Prompt, TokenPrompt
from tickpack.llm.scheduler.request import Request, State
from tickpack.llm.scheduler.settings import Settings

__all__ = ["Plan", "Policy", "Prompt", "Request", "Scheduler", "Settings", "State", "TokenPrompt"]
