"""The ChaCha20 block function of RFC 8439."""

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, Out, Value, arange, constant, rotate_left

_CONSTANTS = (0x61707865, 0x3320646E, 0x79622D32, 0x6B206574)
_COLUMNS = ((0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15))
_DIAGONALS = ((0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14))


def quarter_round(x: list[Value], a: int, b: int, c: int, d: int) -> None:
    for first_turn, second_turn in ((16, 12), (8, 7)):
        x[a] += x[b]
        x[d] = rotate_left(x[d] ^ x[a], first_turn)
        x[c] += x[d]
        x[b] = rotate_left(x[b] ^ x[c], second_turn)


def sizes(blocks: int = 32) -> dict[str, int]:
    return {"key": 8, "counter": 1, "nonce": 3, "stream": 16 * blocks}


@kernel(sizes=sizes)
def chacha20(key: In, counter: In, nonce: In, stream: Out) -> None:
    """Consecutive blocks of the ChaCha20 key stream."""
    blocks = stream.reshape(-1, 16)
    start = [*map(constant, _CONSTANTS), *key, counter[0] + arange(len(blocks)), *nonce]
    x = list(start)
    for _ in range(10):
        for words in _COLUMNS + _DIAGONALS:
            quarter_round(x, *words)
    for k in range(16):
        blocks[:, k] = x[k] + start[k]
