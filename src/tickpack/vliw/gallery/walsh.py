"""The fast Walsh-Hadamard transform: sweep after sweep over one buffer, each with another stride."""

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import InOut


def sizes(bits: int = 12) -> dict[str, int]:
    return {"signal": 1 << bits}


@kernel(sizes=sizes)
def walsh(signal: InOut) -> None:
    """The Walsh-Hadamard transform, in place."""
    half = 1
    while half < len(signal):
        pairs = signal.reshape(-1, 2, half)
        a, b = pairs[:, 0], pairs[:, 1]
        pairs[:, 0], pairs[:, 1] = a + b, a - b
        half *= 2
