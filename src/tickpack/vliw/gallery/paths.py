"""All shortest paths. Each step overwrites the table that its row and column come from."""

import math
from typing import Any

import numpy as np

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import InOut, Value, minimum, repeat


def sizes(towns: int = 48) -> dict[str, int]:
    return {"distances": towns**2}


def inputs(rng: np.random.Generator, towns: int) -> dict[str, Any]:
    return {"distances": rng.integers(1, 1000, (towns, towns)) * (1 - np.eye(towns, dtype=int))}


@kernel(sizes=sizes, inputs=inputs)
def floyd_warshall(distances: InOut) -> None:
    """Turn the lengths of direct roads into those of the shortest routes."""
    d = distances.reshape(math.isqrt(len(distances)), -1)

    def through(k: Value) -> None:
        d[:] = minimum(d, d[:, k, None] + d[k])

    repeat(len(d), through)
