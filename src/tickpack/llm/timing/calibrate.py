"""Fitting a step-time model to whole steps that were timed on any hardware.

Roofline terms are scaled by least squares. Extra Trees then correct each table in turn, learning most from the steps
that the table dominates.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import interpn
from scipy.optimize import nnls

from tickpack.common.errors import TickpackError
from tickpack.llm.timing.correction import Floats, learn
from tickpack.llm.timing.measurements import MOST_STEPS
from tickpack.llm.timing.step_model import AXES, BATCHES, CONTEXTS, TOKENS, Step, StepModel, rising

FEWEST_STEPS = 20
ROUNDS = 2
LEAST_ERROR = 0.01
STRAY_FACTOR, STRAY_ROUNDS = 10, 8
SPECIAL_PENALTY = 0.02
Tables = dict[str, Floats]


def calibrate(steps: Sequence[Step], seconds: Sequence[float], name: str, limits: Tables | None = None) -> StepModel:
    """`limits` are the tables of `compose.physical_limits`, which the model then never beats."""
    times = np.asarray(seconds, float)
    if not FEWEST_STEPS <= len(steps) == len(times) <= MOST_STEPS:
        raise TickpackError(f"calibration needs {FEWEST_STEPS} to {MOST_STEPS:,} timed steps, not {len(steps):,}")
    if not (np.isfinite(times) & (times > 0)).all() or not all(step.decodes or step.prefills for step in steps):
        raise TickpackError("every measured step needs some work and a positive time")
    is_usual = _are_usual(_Steps(steps), times)
    steps, times = list(compress(steps, is_usual)), times[is_usual]
    if len(steps) < len(is_usual) / 2:
        raise TickpackError(f"only {len(steps):,} steps are within {STRAY_FACTOR} times of a trend; check the columns")
    order = np.random.default_rng(0).permutation(len(steps))
    held, kept = order[: len(order) // 5], order[len(order) // 5 :]
    trial = _model(_fit(_Steps([steps[index] for index in kept]), times[kept], limits or {}))
    error = np.abs([trial.seconds(*steps[index]) for index in held] / times[held] - 1).mean()
    strays = len(is_usual) - len(steps)
    caveats = {
        "no prefill was measured": not any(step.prefills for step in steps),
        "no step of decodes alone was measured": all(step.prefills for step in steps),
        f"{strays:,} of the measured steps left out, being over {STRAY_FACTOR} times off the trend": strays,
    }
    every = _Steps(steps)
    return replace(
        _model(_fit(every, times, limits or {})),
        name=name,
        error=max(float(error), LEAST_ERROR),
        measured={
            "tokens": int(every.sizes["tokens"][0].max()),
            "decodes": max(step.decodes for step in steps),
            "context": max(max(step.longest, *map(sum, step.prefills), 0) for step in steps),
        },
        caveats=[caveat for caveat, applies in caveats.items() if applies],
    )


def _terms() -> tuple[list[Tables], list[Tables]]:
    """The costs that any step has, and those that only some kinds of step have."""
    batch, context = np.meshgrid(BATCHES, CONTEXTS, indexing="ij")
    once = np.ones_like(batch)
    general = [
        {"tokens": np.ones_like(TOKENS)},  # reading the weights
        {"tokens": TOKENS},  # multiplying by them
        *({"tokens": np.maximum(TOKENS - ridge, 0)} for ridge in (64, 128, 256)),  # which reading may hide at first
        {"sequences": TOKENS},
        {"prefill": context},
        {"prefill": batch * (context + batch / 2)},
        {"decode": batch * context, "mixed": batch * context},
    ]
    return general, [{"prefill": once}, {"prefill": batch}, {"mixed": once}, {"mixed": batch * context}]


def _are_usual(steps: "_Steps", times: Floats) -> NDArray[np.bool_]:
    """False for a step far off the trend, such as a first one that compiled, which alone could spoil the whole fit."""
    design = np.column_stack([steps.seconds(term) for terms in _terms() for term in terms])
    design /= np.maximum(design.max(axis=0), 1e-30)
    trend = np.full_like(times, np.median(times))
    for _ in range(STRAY_ROUNDS):
        scale = np.maximum(times, trend)  # so that no error counts for more than 100%
        trend = design @ nnls(design / scale[:, None], times / scale)[0]
    return np.asarray((times < trend * STRAY_FACTOR) & (trend < times * STRAY_FACTOR))


def _fit(steps: "_Steps", times: Floats, limits: Tables) -> Tables:
    general, special = _terms()
    terms = general + special
    design = np.column_stack([steps.seconds(term) / times for term in terms])
    norms = np.maximum(np.linalg.norm(design, axis=0), 1e-30)
    # Where the steps cannot tell the two apart, a cost is general. Otherwise an unmeasured kind of step would be free.
    penalties = SPECIAL_PENALTY * np.eye(len(terms))[len(general) :]
    wanted = np.concatenate([np.ones(len(times)), np.zeros(len(special))])
    scales = nnls(np.vstack([design / norms, penalties]), wanted)[0] / norms
    scales[0] = max(scales[0], times.min() / 1000)  # no step is free
    tables = {name: np.zeros_like(table) for term in terms for name, table in term.items()}
    for scale, term in zip(scales, terms, strict=True):
        tables |= {name: tables[name] + scale * table for name, table in term.items()}
    tables = {name: np.maximum(table, limits.get(name, 0)) for name, table in tables.items()}
    for name, sizes in list(steps.sizes.items()) * ROUNDS:
        predicted = steps.seconds(tables)
        share = steps.seconds({name: tables[name]}) / predicted
        if (rows := share > 0.01).sum() >= FEWEST_STEPS // 2:
            # The factor that would make this table alone explain the step, were it always a large part of it.
            ratios = (times / predicted)[rows] ** (1 / np.maximum(share[rows], 0.5))
            leaf = max(2, int(rows.sum() ** 0.5 / 5))
            correction = learn([size[rows] for size in sizes], ratios, list(AXES[name]), share[rows] ** 2, leaf)
            tables[name] = np.maximum(tables[name] * np.exp(correction.log_ratios), limits.get(name, 0))
    bias = np.mean(times / steps.seconds(tables))  # logarithms discount the slow steps, which a mean must include
    return {name: np.maximum(table * bias, limits.get(name, 0)) for name, table in tables.items()}


class _Steps:
    """Where steps lie in each table. In `sizes`, the largest of several prefills stands for all."""

    def __init__(self, steps: Sequence[Step]) -> None:
        rows = [
            (decodes, context, len(prefills), sum(new for new, _ in prefills), *max(prefills, default=(0, 0)))
            for decodes, context, _, prefills in steps
        ]
        decodes, context, prefills, prefill_tokens, new, cached = np.array(rows, float).T
        attention = [decodes, context / np.maximum(decodes, 1)]
        self.sizes: dict[str, list[Floats]] = {
            "tokens": [decodes + prefill_tokens],
            "decode": attention,
            "prefill": [new, cached],
            "mixed": attention,
            "sequences": [decodes + prefills],
        }
        times_read = {"decode": prefills == 0, "prefill": prefills, "mixed": prefills * decodes > 0}
        self._count = len(steps)
        self._readers = {name: np.arange(len(steps)).repeat(np.int64(times_read.get(name, 1))) for name in self.sizes}
        self._points = {name: np.column_stack(sizes)[self._readers[name]] for name, sizes in self.sizes.items()}
        self._points["prefill"] = np.reshape([chunk for step in steps for chunk in step.prefills], (-1, 2))

    def seconds(self, tables: Tables) -> Floats:
        total = np.zeros(self._count)
        for name, table in tables.items():
            readings = interpn(AXES[name], rising(table), self._points[name])
            total += np.bincount(self._readers[name], readings, self._count)
        return total


def _model(tables: Tables) -> StepModel:
    zeros = {name: np.zeros([len(axis) for axis in axes]) for name, axes in AXES.items()}
    return StepModel("", zeros | tables, error=0, measured={})
