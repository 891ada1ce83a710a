"""The second oracle: the kernel's source, called on NumPy's own arrays.

Eager mode shares the front end with the compiler, so only this can show a fault there. Where the two differ, the source
runs again with the manual's table "Unlike NumPy" applied. If that agrees with eager mode, the difference is explained.
"""

import io
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from enum import StrEnum
from functools import partial, wraps
from typing import Any, NamedTuple

import numpy as np

from tickpack.vliw.check.inputs import Cases
from tickpack.vliw.check.unlike_numpy import Departures, WithMethods
from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.ir.graph import Role
from tickpack.vliw.lang import plain
from tickpack.vliw.lang.definition import Instance

_MOST_SECONDS = 5  # for one run of the source


class Finding(StrEnum):
    AGREES = "agrees"
    EXPLAINED = "explained"
    CANNOT_RUN = "cannot run"
    DISAGREES = "disagrees"


class Opinion(NamedTuple):
    finding: Finding
    cases: int
    detail: str = ""

    @property
    def disagrees(self) -> bool:
        return self.finding is Finding.DISAGREES

    def as_json(self) -> dict[str, Any]:
        return {"finding": self.finding.value, "cases": self.cases, "detail": self.detail or None, "summary": str(self)}

    def __str__(self) -> str:
        inputs = f"{self.cases:,} input{'s' * (self.cases > 1)}"
        return {
            Finding.AGREES: f"the source on NumPy's arrays agrees on {inputs}",
            Finding.EXPLAINED: f"the source on NumPy's arrays agrees on {inputs}, but for this: {self.detail}",
            Finding.CANNOT_RUN: f"the source cannot be checked on NumPy's arrays: {self.detail}",
            Finding.DISAGREES: f"the source on NumPy's arrays disagrees with eager mode: {self.detail}",
        }[self.finding]


def consult_numpy(instance: Instance, batches: Iterable[Cases], seconds: float = 1.0) -> Opinion:
    """It tries the first case, and others until `seconds` have passed."""
    deadline, opinion = time.monotonic() + seconds, Opinion(Finding.AGREES, 0)
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for start, end in (case for batch in batches for case in zip(*batch, strict=True)):
            finding, detail = _judge(instance, start, end)
            if finding in (Finding.CANNOT_RUN, Finding.DISAGREES):
                return Opinion(finding, opinion.cases + 1, detail)
            kept = opinion if opinion.finding is Finding.EXPLAINED else Opinion(finding, 0, detail)
            opinion = kept._replace(cases=opinion.cases + 1)
            if time.monotonic() > deadline:
                break
    return opinion


def _judge(instance: Instance, start: Rows, end: Rows) -> tuple[Finding, str]:
    try:
        difference = _difference(instance, start, end, lambda array: array.view(WithMethods), WithMethods.call)
        if difference is None:
            return Finding.AGREES, ""
    except Exception as error:  # NumPy may refuse what the manual allows, such as x + -1
        difference = str(error) if isinstance(error, OverflowError) else None
    departures = Departures(instance.definition.line, any(each.declared is not None for each in instance.storages))
    try:
        remaining = _difference(instance, start, end, departures.buffer, departures.call)
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split()):.200}"
        return Finding.CANNOT_RUN, f"{difference}, and the cause could not be traced ({cause})" if difference else cause
    if remaining is not None:
        return Finding.DISAGREES, remaining
    return (Finding.EXPLAINED, departures.explanation()) if departures.found or difference else (Finding.AGREES, "")


def _difference(
    instance: Instance, start: Rows, end: Rows, wrap: Callable[[Any], Any], hook: Callable[..., Any]
) -> str | None:
    memory = start.copy()
    arrays: Sequence[Any] = [wrap(each.elements(memory)) for each in instance.storages]
    token = plain.hook.set(partial(_impatiently, hook, time.monotonic() + _MOST_SECONDS))
    try:
        instance.definition.function(*arrays, **instance.parameters)
    finally:
        plain.hook.reset(token)
    for each in instance.storages:
        if each.packed.role in (Role.OUT, Role.INOUT):
            numpys, ours = each.elements(memory), each.elements(np.ascontiguousarray(end))
            if (wrong := np.flatnonzero((numpys != ours) & ((numpys == numpys) | (ours == ours)))).size:
                return f"{each.name}[{wrong[0]}] is {numpys[wrong[0]]!s} in NumPy, and {ours[wrong[0]]!s} here"
    return None


def _impatiently(hook: Callable[..., Any], deadline: float, function: Any, arguments: Any, options: Any) -> Any:
    """A loop that ends only because words wrap might never end in NumPy."""

    def timed(body: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(body)
        def run(*state: Any) -> Any:
            if time.monotonic() > deadline:
                raise TimeoutError(f"its loops took more than {_MOST_SECONDS} seconds")
            return body(*state)

        return run

    return hook(
        function,
        [timed(each) if callable(each) and not isinstance(each, type) else each for each in arguments],
        options,
    )
