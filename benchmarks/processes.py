"""Measures a command as a whole process."""

import os
import subprocess
import sys

# A child's peak memory starts at its parent's, so the command is started by a process that is next to empty.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def process(*command, repeats=1, exit_code=0):
    """The best wall time in seconds, with that run's CPU time and the peak MB of its largest process."""
    launch, runs = [sys.executable, "-IS", "-c", _LAUNCHER, *map(str, command)], []
    for _ in range(repeats):
        done = subprocess.run(launch, stdout=subprocess.PIPE, env=os.environ | {"HF_HUB_OFFLINE": "1"})
        if done.returncode != exit_code:
            sys.exit(f"failed: {command}")
        runs.append(tuple(map(float, done.stdout.split())))
    return min(runs)
