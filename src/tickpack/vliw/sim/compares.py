"""Debug compares: scratch words checked against a table of expected values."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tickpack.common.errors import TickpackError
from tickpack.common.files import read_json
from tickpack.vliw.machine import Program, Slot
from tickpack.vliw.machine.instructions import DEBUG
from tickpack.vliw.machine.program import MAX_FILE_BYTES
from tickpack.vliw.sim.faults import slot_fault
from tickpack.vliw.sim.images import Words

Expected = Mapping[Any, int]


def load_expected(path: str | Path) -> Expected:
    """Read a JSON list of `[key, value]` pairs."""
    pairs = read_json(path, MAX_FILE_BYTES)
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise TickpackError(f"{path} must be a list of [key, value] pairs")
    return {_hashable(key): value for key, value in pairs}


def check_compares(program: Program, bundle: int, scratch: Words, expected: Expected) -> None:
    for position, slot in enumerate(program.bundles[bundle][DEBUG]):
        if slot[0] in ("compare", "vcompare") and (cause := _mismatch(slot, program.machine.lanes, scratch, expected)):
            raise slot_fault(program, bundle, DEBUG, position, cause)


def _mismatch(slot: Slot, lanes: int, scratch: Words, expected: Expected) -> str | None:
    if len(slot) != 3 or not hasattr(slot[1], "__index__"):
        return "a compare takes a scratch address and a key"
    operation, start, keys = slot
    if operation == "compare":
        keys = [keys]
    elif not isinstance(keys, list | tuple) or len(keys) != lanes:
        return f"vcompare takes {lanes} keys"
    for address, key in enumerate(map(_hashable, keys), start):
        if not 0 <= address < len(scratch):
            return f"scratch address {address} is out of range: scratch has {len(scratch)} words"
        if key not in expected:
            return f"no value is expected under the key {key!r:.60}"
        if scratch[address] != expected[key]:
            return f"scratch word {address} is {scratch[address]}, but {expected[key]} is expected under {key!r:.60}"
    return None


def _hashable(key: Any) -> Any:
    """JSON turns tuples into lists; turn them back. A JSON object stands as its text."""
    if isinstance(key, dict):
        return json.dumps(key, sort_keys=True)
    return tuple(map(_hashable, key)) if isinstance(key, list | tuple) else key
