"""A lower bound on each request's time to first token. It rules many deployments out without a simulation."""

import numpy as np

from tickpack.llm.sim import Deployment, Workload
from tickpack.llm.sim.workload import Ints
from tickpack.llm.timing.correction import Floats
from tickpack.llm.timing.step_model import BATCHES, CONTEXTS, TOKENS, StepModel, rising

POSITIONS: Floats = np.concatenate([[0], 2 ** np.arange(6, 31, 0.125)])


def soonest_first_tokens(workload: Workload, deployment: Deployment, order: Ints) -> Floats:
    """For the requests that are served, in their `order` of arrival.

    Nothing decodes, every chunk has the most efficient size, and no prefix is ever evicted. Where prompts are known
    to take turns, each also waits for those before it on its replica.
    """
    settings, count = deployment.scheduler_settings, len(order)
    replicas = deployment.prefill_replicas or deployment.replicas
    take_turns = deployment.policy == "fcfs" and not settings.long_prefill_token_threshold
    take_turns &= not workload.is_closed_loop
    take_turns &= deployment.routing == "round-robin" or replicas == 1
    served = workload.subset(order)
    cached = _seen_before(served, replicas if take_turns else 1) if settings.enable_prefix_caching else 0
    elapsed = _least_elapsed(deployment.step_model, settings.max_num_batched_tokens)
    alone = np.interp(served.input_tokens, POSITIONS, elapsed) - np.interp(cached, POSITIONS, elapsed)
    if not take_turns:
        return np.asarray(alone)
    arrivals, work = (np.pad(each, (0, -count % replicas)).reshape(-1, replicas) for each in (served.arrivals, alone))
    done = work.cumsum(axis=0)
    ends = done + np.maximum.accumulate(arrivals - (done - work), axis=0)
    return np.asarray((ends - arrivals).ravel()[:count])


def _seen_before(workload: Workload, replicas: int) -> Ints:
    """Each prompt's tokens that an earlier request brought to its replica, if they are dealt out in turn."""
    seen = np.zeros(len(workload), np.int64) if workload.supplied is None else workload.supplied.copy()
    if workload.prefixes is not None:
        keys, ends, starts = workload.prefixes
        owners = np.repeat(np.arange(len(workload)), np.diff(starts))
        ranked = np.lexsort((owners, keys, owners % replicas))
        repeats = ranked[1:][(np.diff(keys[ranked]) == 0) & (np.diff(owners[ranked] % replicas) == 0)]
        np.maximum.at(seen, owners[repeats], ends[repeats])
    return np.minimum(seen, workload.input_tokens)


def _least_elapsed(model: StepModel, budget: int) -> Floats:
    """The least time in which a prompt's tokens up to each of POSITIONS can be computed.

    Between two knots a table is linear, so its cost for one token is least at a knot.
    """
    steps, chunks = (np.arange(1, np.searchsorted(knots, budget) + 1) for knots in (TOKENS, BATCHES))
    dense = ((model.tables["tokens"][steps] + model.tables["sequences"][1:].min()) / TOKENS[steps]).min()
    table = rising(model.tables["prefill"])
    # A token's chunk starts less than the next knot before it.
    attention = [np.interp(POSITIONS - BATCHES[row + 1], CONTEXTS, table[row]) / BATCHES[row] for row in chunks]
    a_token = dense + np.min(attention, axis=0)
    return np.concatenate([[0], (a_token[:-1] * np.diff(POSITIONS)).cumsum()])
