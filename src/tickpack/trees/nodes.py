"""The node that the grower writes and the walk reads. It stands alone, so other edits do not recompile the grower."""

import numpy as np

NODE = np.dtype([("threshold", np.float64), ("feature", np.uint32), ("jump", np.uint32)])
MAX_NODES = 2**32 - 1
TARGETS_PER_LEAF = 4  # drawn from each leaf of a regression, for quantiles
