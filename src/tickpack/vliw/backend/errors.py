"""Why the back end can refuse a kernel."""

from tickpack.common.errors import TickpackError


class DoesNotFitError(TickpackError):
    """The code needs more scratch than the machine has. A compiled kernel fits in any sixteen vectors."""

    def __init__(self, needed: int, scratch: int) -> None:
        super().__init__(
            f"this kernel keeps {needed:,} words live, {needed - scratch:,} more than the machine's {scratch:,} words "
            f"of scratch"
        )
        self.needed, self.scratch = needed, scratch

    def __reduce__(self) -> tuple[type, tuple[int, int]]:
        return DoesNotFitError, (self.needed, self.scratch)


class WorkspaceError(TickpackError):
    """The kernel needs more workspace than its author allows."""

    def __init__(self, needed: int, allowed: int) -> None:
        super().__init__(
            f"this kernel needs {needed - allowed:,} more words of workspace than the {allowed:,} that it is allowed: "
            f"set workspace={needed}"
        )
        self.needed, self.allowed = needed, allowed

    def __reduce__(self) -> tuple[type, tuple[int, int]]:
        return WorkspaceError, (self.needed, self.allowed)
