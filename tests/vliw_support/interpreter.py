"""A plain Python interpreter of bundles: the simulator's naive twin, sharing none of its code."""

import ctypes
import math
import operator
import struct
from collections import defaultdict

MASK = 2**32 - 1


def number(word):
    return struct.unpack("f", struct.pack("I", word))[0]


def rounded(x):
    """A double has enough bits that rounding to it first changes no sum, product, quotient or root of singles."""
    return 0xFFC00000 if math.isnan(x) else struct.unpack("I", ctypes.c_float(x))[0]


def arithmetic(function):
    def apply(*words):
        nans = [word | 1 << 22 for word in words if math.isnan(number(word))]
        return nans[0] if nans else rounded(function(*map(number, words)))

    return apply


BINARY = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "cdiv": lambda a, b: -(-a // b),
    "^": operator.xor,
    "&": operator.and_,
    "|": operator.or_,
    "<<": lambda a, b: a << min(b, 32),
    ">>": operator.rshift,
    "<": operator.lt,
    "==": operator.eq,
    "fadd": arithmetic(operator.add),
    "fsub": arithmetic(operator.sub),
    "fmul": arithmetic(operator.mul),
    "fdiv": arithmetic(lambda x, y: x / y if y else x * math.copysign(math.inf, y)),
    "fmin": lambda a, b: a if math.isnan(number(a)) or number(a) < number(b) else b,
    "fmax": lambda a, b: a if math.isnan(number(a)) or number(a) > number(b) else b,
    "flt": lambda a, b: number(a) < number(b),
    "fle": lambda a, b: number(a) <= number(b),
    "feq": lambda a, b: number(a) == number(b),
    "fsqrt": lambda a, b: arithmetic(lambda x: math.sqrt(x) if x >= 0 else math.nan)(a),
    "itof": lambda a, b: rounded(a - (a >> 31 << 32)),
    "ftoi": lambda a, b: int(number(a)) if abs(number(a)) < 2**31 else 2**31,
}


def interpret(bundles, memory, machine):
    """Return the cycles, the memory, the scratch and the log at the end."""
    s, memory, log = [0] * machine.scratch, list(memory), []
    landing = defaultdict(list)
    lanes = range(machine.lanes)
    cycle = counter = 0

    def land(when):
        for space, address, values in landing.pop(when, ()):
            for offset, value in enumerate(values):
                space[address + offset] = value & MASK

    while counter < len(bundles):
        here, halted = counter, False
        counter += 1
        work = [(engine, slots) for engine, slots in bundles[here].items() if engine != "debug"]
        for engine, slots in work:
            for slot in slots:
                write = None
                match slot:
                    case (op, d, a, b) if op in BINARY:
                        if engine == "alu":
                            write = s, d, [BINARY[op](s[a], s[b])]
                        else:
                            write = s, d, [BINARY[op](s[a + i], s[b + i]) for i in lanes]
                    case ("multiply_add", d, a, b, c):
                        write = s, d, [s[a + i] * s[b + i] + s[c + i] for i in lanes]
                    case ("vbroadcast", d, a):
                        write = s, d, [s[a] for _ in lanes]
                    case ("const", d, k):
                        write = s, d, [k]
                    case ("load", d, a):
                        write = s, d, [memory[s[a]]]
                    case ("load_offset", d, a, k):
                        write = s, d + k, [memory[s[a + k]]]
                    case ("vload", d, a):
                        write = s, d, [memory[s[a] + i] for i in lanes]
                    case ("store", a, v):
                        write = memory, s[a], [s[v]]
                    case ("vstore", a, v):
                        write = memory, s[a], [s[v + i] for i in lanes]
                    case ("select", d, c, a, b):
                        write = s, d, [s[a] if s[c] else s[b]]
                    case ("vselect", d, c, a, b):
                        write = s, d, [s[a + i] if s[c + i] else s[b + i] for i in lanes]
                    case ("add_imm", d, a, k):
                        write = s, d, [s[a] + k]
                    case ("coreid", d):
                        write = s, d, [0]
                    case ("trace_write", a):
                        log.append(s[a])
                    case ("halt",):
                        halted = True
                    case ("jump", target):
                        counter = target
                    case ("jump_indirect", a):
                        counter = s[a]
                    case ("cond_jump", c, target) if s[c]:
                        counter = target
                    case ("cond_jump_rel", c, k) if s[c]:
                        counter = here + 1 + k
                if write:
                    landing[cycle + machine.latency(engine, slot[0]) - 1].append(write)
        if work:
            land(cycle)
            cycle += 1
        if halted:
            break
    for when in sorted(landing):
        land(when)
    return cycle, memory, s, log
