import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


@pytest.fixture
def tickpack(tmp_path):
    """Run the real command in a temporary folder. It must succeed, unless `ok=False`, when it must fail cleanly."""

    def run(*arguments, ok=True):
        command = [sys.executable, "-m", "tickpack", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
