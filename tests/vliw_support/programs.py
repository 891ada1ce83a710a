"""Random machines, and random programs that end without a fault on them."""

import random

from tickpack.vliw.machine import ENGINES, INSTRUCTIONS, Machine, Program, Role

MEMORY_WORDS = 48
EXTREMES = (0, 1, 2, 31, 32, 33, 2**31, 2**32 - 1, 0x3F800000, 0x4F000000, 0x7F800000, 0xFF800000, 0x7F800001)
# The first scratch words are set once: four addresses, a loop's counter, and then a vector of divisors, all 1 or more.
COUNTER, DIVISORS = 4, 5
_NOT_DRAWN = {"halt", "jump", "jump_indirect", "cond_jump"}


def random_machine(rng):
    slow = rng.sample([key for key, kind in INSTRUCTIONS.items() if kind.has_latency], rng.choice([0, 0, 6, 30]))
    return Machine(
        slots={engine: rng.randint(1, 4) for engine in ENGINES},
        lanes=rng.choice([1, 3, 4, 8, 16]),
        scratch=rng.randint(48, 90),
        latencies={f"{engine}.{operation}": rng.randint(2, 5) for engine, operation in slow},
        float32=True,
    )


def random_memory(rng):
    return [rng.choice([rng.getrandbits(32), rng.choice(EXTREMES)]) for _ in range(MEMORY_WORDS)]


def random_program(seed, branches=True):
    """Set-up, a loop of random bundles, then more of them. With `branches`, some jumps depend on the data."""
    rng = random.Random(seed)
    machine = random_machine(rng)
    settle = [{"alu": []}] * 5
    addresses = [rng.randrange(MEMORY_WORDS - machine.lanes + 1) for _ in range(COUNTER)]
    fixed = [*addresses, rng.randint(1, 3), 1, *(rng.choice(EXTREMES[1:]) for _ in range(machine.lanes - 1))]
    bundles = [{"load": [("const", address, value)]} for address, value in enumerate(fixed)] + settle
    top = len(bundles)
    bundles += [_bundle(rng, machine, branches) for _ in range(15)] + settle
    bundles += [{"alu": [("-", COUNTER, COUNTER, DIVISORS)]}, *settle, {"flow": [("cond_jump", COUNTER, top)]}]
    return Program(bundles + [_bundle(rng, machine, branches) for _ in range(6)], machine)


def _bundle(rng, machine, branches):
    if rng.random() < 0.1:
        return rng.choice([{}, {"debug": [("comment", "free")]}])
    left_out = _NOT_DRAWN if branches else {*_NOT_DRAWN, "cond_jump_rel"}
    bundle = {}
    for engine in rng.sample(ENGINES, rng.randint(2, 5)):
        choices = [kind for kind in INSTRUCTIONS.values() if kind.engine == engine and kind.operation not in left_out]
        bundle[engine] = [
            _slot(rng, machine, rng.choice(choices)) for _ in range(rng.randint(0, machine.slots[engine]))
        ]
    return bundle


def _slot(rng, machine, kind):
    def operand(role):
        if role is Role.CONSTANT:
            return rng.choice([*EXTREMES, -5, 2**70 + 3, -(2**70) - 3])
        if role in (Role.OFFSET, Role.RELATIVE_TARGET):
            return rng.randint(0, 1)
        return rng.randrange(DIVISORS + machine.lanes, machine.scratch - (machine.lanes if role.is_vector else 1))

    operands = [operand(role) for role in kind.roles]
    if kind.operation in ("//", "%", "cdiv"):
        operands[2] = DIVISORS
    elif kind.engine == "store" or "load" in kind.operation:
        operands[kind.engine == "load"] = rng.randrange(COUNTER - 1)
    return (kind.operation, *operands)
