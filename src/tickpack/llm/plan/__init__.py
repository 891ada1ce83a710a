"""The capacity planner: the cheapest deployment that holds a workload within latency limits."""

from tickpack.llm.plan.search import Answer, plan
from tickpack.llm.plan.trial import Candidate, Question, Trial

__all__ = ["Answer", "Candidate", "Question", "Trial", "plan"]
