"""Hold native code to eager mode. It shares no back end with the simulator, so each is a check on the other."""

from collections.abc import Iterable, Iterator
from typing import Any

from tickpack.vliw.check.differential import Mismatch, first_mismatch
from tickpack.vliw.check.inputs import Cases
from tickpack.vliw.lang.definition import Instance
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.native.call import NativeCode
from tickpack.vliw.native.host import Host


class Witness:
    def __init__(self, instance: Instance, host: Host | None = None) -> None:
        self.instance, self.host, self.code = instance, host, NativeCode(instance, host)
        self.cases = 0
        """How many ran, up to and including the first that failed."""
        self.mismatch: Mismatch | None = None
        self._has_exact_nans = False

    def watch(self, batches: Iterable[Cases]) -> Iterator[Cases]:
        """Try each batch on its way to another tester."""
        for batch in batches:
            self.test(batch)
            yield batch

    def test(self, batch: Cases) -> None:
        if self.mismatch:
            return
        found = self._first_mismatch(batch)
        if found and self.code.has_floats and not self._has_exact_nans:  # the bits of a NaN may be all that differs
            self.code, self._has_exact_nans = NativeCode(self.instance, self.host, exact_nans=True), True
            found = self._first_mismatch(batch)
        last, self.mismatch = found or (len(batch.starts) - 1, None)
        self.cases += last + 1

    def _first_mismatch(self, batch: Cases) -> tuple[int, Mismatch] | None:
        ends = batch.starts.copy()
        for number, (start, end) in enumerate(zip(*batch, strict=True)):
            try:
                self.code.run_in_place(ends[number])
            except KernelError as error:
                return number, Mismatch(f"it stops: {error}", start, end)
        return first_mismatch(self.instance, batch, ends)

    def as_json(self) -> dict[str, Any]:
        finding = "disagrees" if self.mismatch else "agrees"
        return {"finding": finding, "cases": self.cases, "summary": str(self)}

    def __str__(self) -> str:
        if self.mismatch:
            return f"native code disagrees with eager mode on input {self.cases:,}: {self.mismatch.description}"
        return f"native code agrees on {self.cases:,} input{'s' * (self.cases > 1)}"
