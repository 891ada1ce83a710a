"""Trusting a step-time model on real hardware."""

from dataclasses import replace

from tickpack.common.errors import TickpackError
from tickpack.llm.engine.core import Engine
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.timing.step_model import StepModel


def check_measured_on(engine: Engine, step_model: StepModel) -> None:
    """Refuse a profile of the same model in another type or on another device."""
    if step_model.name != engine.name and step_model.name.startswith(f"{engine.checkpoint.name} in "):
        raise TickpackError(
            f"the step times are those of {step_model.name}, not {engine.name}: give the same --dtype and --device"
        )


def with_margin(limits: Limits, step_model: StepModel) -> Limits:
    """What `slo` must aim at, since about one real step in a hundred is three mean errors slow."""
    return replace(limits, itl=limits.itl / (1 + 3 * step_model.error))
