"""The block cipher Speck64/128. Its rounds are a `repeat` whose state is far wider than scratch."""

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, InOut, Value, repeat, rotate_left, rotate_right


def sizes(blocks: int = 2048) -> dict[str, int]:
    return {"key": 4, "data": 2 * blocks}


@kernel(sizes=sizes)
def speck(key: In, data: InOut) -> None:
    """Encrypt blocks of two words in place. The key's first word is the first round's key."""

    def one_round(i: Value, state: tuple[Value, ...]) -> tuple[Value, ...]:
        x, y, k, l0, l1, l2 = state
        x = (rotate_right(x, 8) + y) ^ k
        y = rotate_left(y, 3) ^ x
        l3 = (rotate_right(l0, 8) + k) ^ i
        return x, y, rotate_left(k, 3) ^ l3, l1, l2, l3

    pairs = data.reshape(-1, 2)
    pairs[:, 0], pairs[:, 1], *_ = repeat(27, one_round, (pairs[:, 0], pairs[:, 1], *key))
