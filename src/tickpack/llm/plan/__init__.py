"""The capacity planner: the cheapest deployment that holds a workload within latency limits."""

from tickpack.llm.plan.question import Candidate, Question
from tickpack.llm.plan.search import Answer, plan
from tickpack.llm.plan.trial import Trial

__all__ = ["Answer", "Candidate", "Question", "Trial", "plan"]
