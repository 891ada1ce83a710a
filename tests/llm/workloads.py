import numpy as np

from tickpack.llm.sim.workload import Workload, shared_prefixes


def conversations(count=120, rate=30):
    random = np.random.default_rng(0)
    inputs = random.integers(1, 3000, count)
    hashes = [np.full(-(-length // 256), random.integers(10)) for length in inputs]
    prefixes = shared_prefixes(np.concatenate(hashes), np.cumsum([0, *map(len, hashes)]), inputs, 256)
    arrivals = np.round(random.uniform(0, count / rate, count), 1)
    return Workload(arrivals, inputs, random.integers(1, 200, count), random.integers(0, 2, count), prefixes)
