"""Why the back end can refuse a kernel."""

from tickpack.common.errors import TickpackError


class DoesNotFitError(TickpackError):
    """The kernel needs more scratch than the machine has."""

    def __init__(self, needed: int, scratch: int) -> None:
        super().__init__(
            f"this kernel keeps {needed:,} words live, {needed - scratch:,} more than the machine's {scratch:,} words "
            f"of scratch; an unused Consumed buffer would give the compiler room to spill"
        )
        self.needed, self.scratch = needed, scratch

    def __reduce__(self) -> tuple[type, tuple[int, int]]:
        return DoesNotFitError, (self.needed, self.scratch)


class NotRollableError(Exception):
    """These statements cannot be done tile by tile. The message says why."""
