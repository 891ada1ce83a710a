"""Times as people type them."""

import re

from tickpack.common.errors import TickpackError

_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}


def parse_duration(text: str) -> float:
    """In seconds."""
    match = re.fullmatch(rf"(\d+\.?\d*|\.\d+) ?({'|'.join(_SECONDS)})", text.strip().lower())
    if not match:
        raise TickpackError(f"{text!r:.40} is not a time with its unit, such as 100ms, 2s or 10m")
    return float(match[1]) * _SECONDS[match[2]]
