"""A histogram."""

import numpy as np

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, Out


def sizes(length: int = 1024, bins: int = 256) -> dict[str, int]:
    return {"samples": length, "counts": bins}


@kernel(sizes=sizes)
def histogram(samples: In, counts: Out) -> None:
    """How often each bin's number occurs among the samples."""
    counts[:] = np.bincount(samples, minlength=len(counts))
