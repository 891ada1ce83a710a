"""Check random kernels on fresh seeds for a while, and save each that fails as a file that fails again when run."""

import argparse
import itertools
import random
import re
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from vliw_support.shrinking import shrunk
from vliw_support.trials import random_trial

from tickpack.common.errors import TickpackError

_SAVED = """\
# {failure.kind}: {failure.message}
{trial.source}

if __name__ == "__main__":
    import pathlib, sys

    sys.path.insert(0, {tests!r})
    from vliw_support.trials import Trial

    machine = Machine{settings}
    print(Trial(pathlib.Path(__file__).read_text(), machine, unroll={trial.unroll}).check().cycles, "cycles")
"""


class Failure(NamedTuple):
    kind: str
    message: str
    place: str

    @property
    def signature(self):
        """What stays the same while a kernel shrinks."""
        return self.kind, self.place, re.match(r"[\w ]{0,24}", re.sub(r"\d", "", self.message))[0]


def failure_of(trial, seconds):
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        trial.check()
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-2 if isinstance(error, TimeoutError) else -1]
        place, message = f"{Path(frame.filename).name}:{frame.lineno}", str(error).partition("\n")[0][:200]
        if isinstance(error, TimeoutError):
            return Failure("slow", f"not done in {seconds} CPU seconds, at {place}", "")
        if isinstance(error, TickpackError):
            return Failure("refused", message, place)
        if isinstance(error, AssertionError) and frame.name == "check":
            return Failure("wrong", message, place)
        return Failure("crash", f"{type(error).__name__} at {place}: {message}", place)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return None


def smallest(trial, failure, seconds):
    deadline = time.process_time() + seconds

    def still_fails(source):
        other = time.process_time() < deadline and failure_of(trial._replace(source=source), seconds)
        return other and other.signature == failure.signature

    return trial._replace(source=shrunk(trial.source, still_fails))


def save(trial, failure, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    settings, tests = trial.machine.__reduce__()[1], str(Path(__file__).resolve().parent)
    path.write_text(_SAVED.format(failure=failure, trial=trial, settings=settings, tests=tests))


def give_up(*_):
    raise TimeoutError


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", type=float, default=60, help="seconds after which no new seed starts")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first seed; fresh by default")
    parser.add_argument("--limit", type=int, default=60, help="CPU seconds after which a kernel counts as slow")
    parser.add_argument("--shrink", type=int, default=0, help="CPU seconds to spend on making each failure smaller")
    parser.add_argument("--out", type=Path, default=Path(".tickpack/fuzz"), help="the folder for failures")
    options = parser.parse_args()
    signal.signal(signal.SIGPROF, give_up)

    outcomes, deadline = Counter(), time.monotonic() + options.time
    for seed in itertools.count(options.seed):
        trial = random_trial(seed)
        failure = failure_of(trial, options.limit)
        outcomes[failure.kind if failure else "passed"] += 1
        if failure:
            path = options.out / f"{failure.kind}_{seed}.py"
            print(f"{path} on {trial.machine.name}: {failure.message}", flush=True)
            save(smallest(trial, failure, options.shrink) if options.shrink else trial, failure, path)
        if time.monotonic() >= deadline:
            break
    print(f"seeds {options.seed} to {seed}:", ", ".join(f"{count} {kind}" for kind, count in outcomes.most_common()))
    return outcomes.keys() != {"passed"}


if __name__ == "__main__":
    sys.exit(main())
