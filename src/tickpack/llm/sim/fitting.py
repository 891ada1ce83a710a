"""Fitting step times to a log of requests: rescaling a model's costs until the simulator gives the log's latencies.

One log seldom tells all costs apart, so the fit is regularised towards scaling them alike.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from tickpack.common.errors import TickpackError
from tickpack.llm.sim.deployment import Deployment
from tickpack.llm.sim.fleet import Progress, simulate
from tickpack.llm.sim.misfit import Misfit
from tickpack.llm.sim.result import Result
from tickpack.llm.sim.workload import Latencies, Workload
from tickpack.llm.timing.compose import step_model
from tickpack.llm.timing.correction import Floats
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.models import load_model
from tickpack.llm.timing.step_model import BATCHES, TOKENS, StepModel

FEWEST_REQUESTS, MOST_REQUESTS = 10, 6000
FEW_REQUESTS = 1000  # fitting to these takes less time than starting other processes
ROUNDS, ROUNDS_OF_BOTH = 5, 2  # of Gauss-Newton, and of those, with and without an eager step
LEAST_ERROR = 0.1


class Costs(NamedTuple):
    """Factors on the starting model. The first `SCALED_ALIKE` are expected to be near each other."""

    weights: float  # what any step takes: reading the weights, and the host's work
    tokens: float
    decode_attention: float
    prefill_attention: float
    sequence: float
    prefill: float
    eager: float
    request: float
    prompt_token: float


SCALED_ALIKE = np.arange(len(Costs._fields)) < 6
# How far the logarithm of each factor is likely to stray, besides what those scaled alike have in common.
SPREADS = Costs(0.15, 0.15, 0.25, 0.25, 1.5, 1.5, 1, 2, 1)
SPREADS_OF_A_STAND_IN = Costs(0.5, 0.7, 0.7, 0.7, 1.5, 1.5, 1, 2, 1.5)
COMMON_SPREAD = 3
SEQUENCE_SHARE, PREFILL_SHARE = 0.002, 0.05  # the host's work for each starts at this share of the quickest step
# A server with CUDA graphs for decodes alone spends most of its quickest first tokens in one eager step.
EAGER_SHARE = 0.7
EAGER_GAIN = 0.2, 10  # such a step is kept only if it lowers the loss by this share, and by this much besides


def fit_to_log(
    workload: Workload, deployment: Deployment, is_known: bool = True, progress: Progress | None = None, jobs: int = -1
) -> StepModel:
    """`deployment` is the server that was logged. Unless `is_known`, its step times are only a stand-in's."""
    sample, spreads = _sample(workload, deployment), np.array(SPREADS if is_known else SPREADS_OF_A_STAND_IN)
    if workload.turns:  # at the logged times, a model that is a little slow would otherwise queue without end
        clients = int((workload.turns.after < 0).sum())
        if deployment.settings.max_num_seqs * deployment.replicas >= clients:
            deployment = replace(deployment, settings=replace(deployment.settings, max_num_seqs=4 * clients))
    misfit, starts = Misfit(simulate(sample, deployment, jobs=1)), [deployment]
    if len(first_tokens := misfit.logged("ttft")):
        eager_seconds = EAGER_SHARE * float(np.quantile(first_tokens, 0.02))
        starts.append(replace(deployment, step_model=replace(deployment.step_model, eager_seconds=eager_seconds)))
    parallel = Parallel(jobs if len(sample) > FEW_REQUESTS else 1)
    descents = [_descend(partial(_run, sample, start), misfit, spreads, parallel) for start in starts]
    for done in range(ROUNDS):
        fits = [next(descent) for descent in descents]
        if done + 1 == ROUNDS_OF_BOTH and len(fits) > 1:
            plain, eager = (fit.loss for fit in fits)
            descents = [descents[int(plain - eager > EAGER_GAIN[0] * plain + EAGER_GAIN[1])]]
        if progress:
            progress(done + 1, ROUNDS)
    best, contexts = fits[0].result, sample.input_tokens + sample.output_tokens
    reached = {"tokens": best.of_runs("tokens").max(), "decodes": best.peak_running, "context": contexts.max()}
    return replace(
        best.deployment.step_model,
        error=max(float(np.median(np.abs(misfit.pace(best)))), LEAST_ERROR),
        measured={name: int(size) for name, size in reached.items()},
        caveats=[],
        calibrated=True,
    )


def stand_in() -> StepModel:
    """Step times to start from when the model or the GPU is not known."""
    return step_model(load_model("Qwen/Qwen3-32B"), load_gpu("h100"))


def rescaled(model: StepModel, costs: Costs) -> StepModel:
    tables, quickest = dict(model.tables), model.seconds(1, 1, 1, ())
    # A bump in a kernel's profile would be read as a trend, since a log holds few sizes.
    rising = np.minimum.accumulate(tables["tokens"][::-1])[::-1]
    growth = np.maximum(rising - rising[1], 0)
    tables["tokens"] = costs.weights * (rising - growth) + costs.tokens * growth
    tables["sequences"] = costs.weights * tables["sequences"] + costs.sequence * SEQUENCE_SHARE * quickest * TOKENS
    tables["prefill"] = costs.prefill_attention * tables["prefill"]
    tables["prefill"] += costs.prefill * PREFILL_SHARE * quickest * np.sign(BATCHES)[:, None]
    tables |= {name: costs.decode_attention * tables[name] for name in ("decode", "mixed")}
    return replace(
        model,
        tables=tables,
        padding=costs.decode_attention * model.padding,
        eager_seconds=costs.eager * model.eager_seconds,
        request_seconds=costs.request * model.request_seconds,
        prompt_token_seconds=costs.prompt_token * model.prompt_token_seconds,
    )


def _sample(workload: Workload, deployment: Deployment) -> Workload:
    """The log at its logged times or, of a long one, the busiest stretch with the hits that it would have had."""
    if workload.measured is None or np.isfinite(workload.measured).any(axis=0).sum() < FEWEST_REQUESTS:
        raise TickpackError(
            f"calibration needs at least {FEWEST_REQUESTS} requests with measured latencies, in columns such as "
            "ttft_ms and e2e_ms"
        )
    if len(workload) <= MOST_REQUESTS:
        return replace(workload, turns=None)
    order = np.argsort(workload.arrivals, kind="stable")
    measured_so_far = np.cumsum(np.isfinite(np.array(workload.measured)[:, order]).any(axis=0))
    counts, seconds = (
        each[MOST_REQUESTS:] - each[:-MOST_REQUESTS] for each in (measured_so_far, workload.arrivals[order])
    )
    end = int((counts / (seconds + 1)).argmax()) + MOST_REQUESTS
    lead_in = simulate(workload.subset(order[max(end - 4 * MOST_REQUESTS, 0) : end]), deployment)
    sample = workload.subset(order[end - MOST_REQUESTS : end])
    # Requests near either edge shared the server with some that are left out.
    is_edge = np.abs(np.linspace(-1, 1, MOST_REQUESTS)) > 0.7
    measured = Latencies(*np.where(is_edge, np.nan, sample.measured or ()))
    return replace(sample, supplied=np.array(lead_in.records.cached_tokens[-MOST_REQUESTS:], int), measured=measured)


def _run(sample: Workload, start: Deployment, factors: Floats) -> Result:
    return simulate(sample, replace(start, step_model=rescaled(start.step_model, Costs(*factors))), jobs=1)


class _Fit(NamedTuple):
    loss: float
    factors: Floats
    result: Result


def _descend(run: Callable[[Floats], Result], misfit: Misfit, spreads: Floats, parallel: Parallel) -> Iterator[_Fit]:
    """Gauss-Newton with a Cauchy loss and a log-normal prior, from the common scale. It yields after each round."""
    ridge = np.linalg.inv(np.diag(spreads**2) + COMMON_SPREAD**2 * np.outer(SCALED_ALIKE, SCALED_ALIKE))

    def residuals_of(factors: Floats) -> Floats:
        return misfit(run(factors))

    def tried(factors: Floats) -> _Fit:
        result, logarithms = run(factors), np.log(factors)
        return _Fit(4 * np.log1p(misfit(result) ** 2 / 4).sum() + logarithms @ ridge @ logarithms, factors, result)

    fit = tried(np.ones(len(spreads)))
    while abs(excess := np.median(misfit.pace(fit.result))) > 0.03:
        others = (tried(fit.factors / np.exp(share * excess.clip(-1, 1) * SCALED_ALIKE)) for share in (1, 0.5, 0.2))
        closer = (other for other in others if abs(np.median(misfit.pace(other.result))) < 0.9 * abs(excess))
        if (other := next(closer, None)) is None:
            break
        fit = other
    probes = spreads / 5
    for sign in cycle((-1, 1)):
        residuals = misfit(fit.result)
        probed = parallel(map(delayed(residuals_of), fit.factors * (1 + sign * np.diag(probes))))
        slopes = (np.array(probed) - residuals) / (sign * probes[:, None])
        # A simulation is not smooth, so each probe is widened until it moves the residuals by about their scatter.
        probes = np.clip(1 / (np.abs(slopes).mean(axis=1) + 1e-9), 0.02, 0.6)
        weighted = slopes / (1 + residuals**2 / 4)
        step = np.linalg.solve(weighted @ slopes.T + ridge, -weighted @ residuals - ridge @ np.log(fit.factors))
        step /= max(1, step.max() / 3)
        # Costs add up, so a step that trades one for another must be straight in the factors, not their logarithms.
        others = (tried(fit.factors * np.maximum(1 + share * step, 0.3)) for share in (1, 0.4, 0.1))
        fit = next((other for other in others if other.loss < fit.loss), fit)
        yield fit
