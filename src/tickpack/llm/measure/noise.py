"""Other programs slow the engine down, so every measurement says how busy they were."""

import time

import psutil

NOTICEABLE = 0.05


class OtherLoad:
    """How busy other programs have kept this machine's cores since this object was made."""

    def __init__(self) -> None:
        self._start = self._read()

    def share(self) -> float:
        others, available = (now - then for now, then in zip(self._read(), self._start, strict=True))
        return max(others / available, 0.0) if available else 0.0

    @staticmethod
    def _read() -> tuple[float, float]:
        times = psutil.cpu_times()
        return times.user + times.system + getattr(times, "nice", 0) - time.process_time(), sum(times)


def noise_notes(share: float) -> list[str]:
    if share < NOTICEABLE:
        return []
    return [f"Other programs took {share:.0%} of the processor meanwhile, so measure again on a quiet machine."]
