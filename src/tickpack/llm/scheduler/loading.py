"""Policies by name, or from a user's file."""

import runpy
from pathlib import Path

from tickpack.common.errors import TickpackError
from tickpack.llm.scheduler.policies import Policy, PrefillFirst, Priority, StaticBatch
from tickpack.llm.scheduler.slo import Limits, Slo, StepSeconds

SIMPLE = {"fcfs": Policy, "priority": Priority, "prefill-first": PrefillFirst, "static-batch": StaticBatch}
NAMES = (*SIMPLE, "slo")


def load_policy(name: str, step_seconds: StepSeconds | None = None, limits: Limits | None = None) -> Policy:
    """A new instance of one of NAMES, of `FILE.py:Class`, or of the one policy in `FILE.py`."""
    if name.lower() in SIMPLE:
        return SIMPLE[name.lower()]()
    if name.lower() == "slo":
        if step_seconds is None:
            raise TickpackError("the slo policy needs a step-time model")
        return Slo(step_seconds, limits or Limits())
    file, wanted = (name, "") if name.endswith(".py") else name.rpartition(":")[::2]
    if not (file.endswith(".py") and Path(file).is_file()):
        raise TickpackError(f"the policy {name!r} is not one of {', '.join(NAMES)}, nor a file as in mine.py:MyPolicy")
    try:
        defined = runpy.run_path(file, run_name="user_policy")
        found = [
            value()
            for key, value in defined.items()
            if isinstance(value, type) and issubclass(value, Policy)
            if (key == wanted if wanted else value.__module__ == "user_policy")
        ]
    except Exception as error:
        raise TickpackError(f"cannot load a policy from {file}: {type(error).__name__}: {error}") from None
    if len(found) != 1:
        raise TickpackError(f"{name} must name one subclass of Policy, as in {file}:MyPolicy; it names {len(found)}")
    return found[0]
