"""Dependence tests and the allocator, against sets of single words."""

import random
from itertools import product

from tickpack.vliw.ir.depend import Footprint, may_meet
from tickpack.vliw.ir.graph import Buffer, Role, Strided
from tickpack.vliw.ir.storage import Storage, Touch

TIMES = 12


def words(start, shape, strides):
    return {
        start + sum(i * stride for i, stride in zip(at, strides, strict=True)) for at in product(*map(range, shape))
    }


def test_two_slices_may_meet_just_if_they_share_a_word():
    rng, buffer, answers = random.Random(0), Buffer("b", Role.INOUT, 7, 200), set()

    def draw():
        axes = range(rng.randint(1, 3))
        shape, strides = tuple(rng.randint(1, 4) for _ in axes), tuple(rng.randint(-8, 8) for _ in axes)
        return Strided(rng.randint(90, 110), shape, strides)

    for _ in range(2000):
        one, other = draw(), draw()
        answers.add(answer := may_meet(Footprint(buffer, one), Footprint(buffer, other)))
        assert answer == bool(words(*one) & words(*other))
    assert answers == {False, True}


def is_needed(word, time, role, touches):
    """Whether it is in use then, or the next thing to happen to it looks at it."""
    later = [touch for touch in touches if touch.low <= word <= touch.high and touch.end >= time]
    if role is Role.OUT and not any(touch.low <= word <= touch.high and touch.start <= time for touch in touches):
        return False
    if not later:
        return role is not Role.CONSUMED
    first = min(touch.start for touch in later)
    return first <= time or not any(touch.overwrites and touch.start == first for touch in later)


def test_the_allocator_gives_out_no_word_that_is_needed():
    rng, reused = random.Random(0), 0
    for _ in range(300):
        roles = rng.choices([Role.IN, Role.INOUT, Role.OUT, Role.CONSUMED], k=3)
        buffers, touches = [Buffer(str(k), role, 10 * k, 10) for k, role in enumerate(roles)], []
        for start in rng.sample(range(TIMES), 5):
            buffer = rng.choice(buffers)
            low, high = sorted(buffer.address + rng.randrange(10) for _ in range(2))
            overwrites = buffer.role is not Role.IN and rng.random() < 0.5
            touches.append(Touch(low, high, start, start + (not overwrites) * rng.randrange(3), overwrites))
        storage, taken = Storage(buffers, touches), set()
        for _ in range(6):
            length, (start, end) = rng.randint(1, 8), sorted(rng.choices(range(TIMES), k=2))
            address = storage.take(length, start, end)
            cells = set(product(range(address, address + length), range(start, end + 1)))
            assert taken.isdisjoint(cells) and address + length <= 30 + storage.workspace
            assert not any(word < 30 and is_needed(word, time, roles[word // 10], touches) for word, time in cells)
            taken, reused = taken | cells, reused + (address < 30)
    assert reused > 500
