"""Softmax, for a machine with floats."""

import numpy as np

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, Out


def sizes(rows: int = 16, columns: int = 64) -> dict[str, int]:
    return {"logits": rows * columns, "probabilities": rows * columns}


@kernel(sizes=sizes)
def softmax(logits: In[np.float32], probabilities: Out[np.float32], *, columns: int) -> None:
    """The softmax of each row, in float32. It needs --machine dsp."""
    rows = logits.reshape(-1, columns)
    powers = np.exp(rows - rows.max(axis=1, keepdims=True))
    probabilities[:] = (powers / powers.sum(axis=1, keepdims=True)).ravel()
