"""The compiled dataflow pass against a slow one that keeps every write of every word."""

import random
from collections import defaultdict
from itertools import pairwise

from vliw_support.programs import random_memory, random_program

from tickpack.vliw.machine import INSTRUCTIONS
from tickpack.vliw.report.dataflow import follow
from tickpack.vliw.report.trace import record


def naive_dataflow(program, trace):
    """Each issue's producers and ready cycle, and the live scratch words in each cycle."""
    machine, addresses = program.machine, iter(trace.addresses.tolist())
    writes, live = defaultdict(list), [set() for _ in trace.path]
    producers, ready = [], []
    for cycle, bundle in enumerate(trace.path):
        slots = [(e, slot) for e, each in program.bundles[bundle].items() if e != "debug" for slot in each]
        for engine, slot in slots:
            kind = INSTRUCTIONS[engine, slot[0]]
            read = [word for words in kind.reads(slot, machine.lanes) for word in words]
            written = [word for words in kind.writes(slot, machine.lanes) for word in words]
            if engine == "store" or "load" in slot[0]:
                start = next(addresses)
                words = [("memory", start + lane) for lane in range(machine.lanes if kind.is_vector else 1)]
                (written if engine == "store" else read).extend(words)
            seen = {word: max((w for w in writes[word] if w[0] <= cycle), default=(0, -1)) for word in read}
            for word, (since, _) in seen.items():
                for during in range(since, cycle + 1) if isinstance(word, int) else ():
                    live[during].add(word)
            for word in written:
                writes[word].append((cycle + machine.latency(engine, slot[0]), len(ready)))
            producers.append({issue for _, issue in seen.values()} - {-1})
            ready.append(max((since for since, _ in seen.values()), default=0))
    return producers, ready, [len(words) for words in live]


def test_dependences_ready_cycles_and_live_words():
    for seed in range(60):
        program = random_program(seed)
        trace = record(program, random_memory(random.Random(seed)))
        flow = follow(trace)
        ends = [0, *flow.issues.producers_end.tolist()]
        producers = [sorted(flow.producers[start:end].tolist()) for start, end in pairwise(ends)]
        expected_producers, ready, live = naive_dataflow(program, trace)
        assert producers == [sorted(each) for each in expected_producers], seed
        assert (flow.issues.ready.tolist(), flow.live.tolist()) == (ready, live), seed
        assert all(before in producers[after] for before, after in pairwise(flow.chain))
        assert len(flow.chain) <= flow.critical_path == follow(trace, detailed=False).critical_path <= trace.cycles
        assert program.machine.latencies or len(flow.chain) == flow.critical_path
