"""Finds writes that NumPy would make and a kernel would lose, because they go to a snapshot that nothing reads."""

from tickpack.vliw.ir.graph import Line


class Update:
    """The changes in place to one snapshot. It is in `unread` from each change until the changed value is read."""

    __slots__ = ("is_carried", "line", "shows_elsewhere", "unread")

    def __init__(self, unread: dict["Update", None], shows_elsewhere: bool, is_carried: bool = False) -> None:
        self.unread, self.line = unread, Line()
        self.shows_elsewhere = shows_elsewhere
        """Whether in NumPy the change would be seen by another name: the value is a slice, or is read as it was."""
        self.is_carried = is_carried
        """Whether the snapshot is a loop's state."""

    @property
    def is_unread(self) -> bool:
        return self in self.unread

    def changed(self, line: Line) -> None:
        if not self.is_unread:
            self.unread[self], self.line = None, line

    def read(self) -> None:
        self.unread.pop(self, None)


LOST_WRITE = (
    "this changes a snapshot that nothing reads afterwards, where NumPy would change the array that it came from: "
    "write to that array itself, as in a[i] += 1, or work on a .copy()"
)
