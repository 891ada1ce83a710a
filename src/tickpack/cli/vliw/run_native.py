"""`tickpack vliw run --target native`."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tickpack.cli.output import print_json, progress
from tickpack.cli.vliw.arrays import save_array
from tickpack.cli.vliw.target import title, users_code
from tickpack.common.errors import TickpackError

if TYPE_CHECKING:
    from tickpack.vliw.check.inputs import Cases
    from tickpack.vliw.ir.arrays import Rows
    from tickpack.vliw.lang.definition import Instance
    from tickpack.vliw.native.call import NativeCode

_SECONDS_OF_TIMING, _FEWEST_RUNS = 0.2, 3


def run_native(
    name: str,
    instance: Instance,
    batches: Iterable[Cases],
    outputs: Mapping[str, str],
    emit: Path | None,
    as_json: bool,
) -> None:
    from tickpack.vliw.check.inputs import Cases
    from tickpack.vliw.check.numpy_oracle import consult_numpy
    from tickpack.vliw.native.emit import emit_object, header_path
    from tickpack.vliw.native.host import this_host
    from tickpack.vliw.native.witness import Witness

    header, started = emit and header_path(emit), time.perf_counter()
    with users_code(), progress("Compiling and checking"):
        witness = Witness(instance)
        code, compile_seconds = witness.code, time.perf_counter() - started
        firsts = [Cases(starts[:1].copy(), ends[:1].copy()) for starts, ends in witness.watch(batches)]
    opinion, start = consult_numpy(instance, firsts), firsts[0].starts[0]

    report: dict[str, Any] = {"kernel": name, "shape": dict(instance.shape), "target": "native", "cpu": this_host().cpu}
    report |= {"correct": not (witness.mismatch or opinion.disagrees), "cases": witness.cases}
    report |= {"oracles": {"native": witness.as_json(), "numpy": opinion.as_json()}, "compile_seconds": compile_seconds}
    if not report["correct"]:
        if as_json:
            print_json(report)
        raise TickpackError(str(witness if witness.mismatch else opinion))

    seconds, end = _time(code, start)
    for storage in instance.storages:
        if storage.name in outputs:
            save_array(outputs[storage.name], storage.elements(end))
    with users_code():
        symbol = emit and emit_object(instance, emit)
    if as_json:
        files = {"object": str(emit), "header": str(header), "symbol": symbol} if emit else {}
        print_json(report | {"seconds": seconds} | files)
        return
    rows = {
        "time": f"{seconds * 1e6:,.1f} us a call on one thread, at best",
        "compiling": f"{compile_seconds:.2f} s",
        "emitted": emit and f"{symbol} in {emit}, declared in {header}",
        "NumPy": str(opinion),
        "verdict": f"PASS: native code matches eager mode on {witness.cases:,} input{'s' * (witness.cases > 1)}",
    }
    print(f"{title(name, instance.shape)} as native code for {report['cpu']}")
    sys.stdout.writelines(f"  {label:12} {text}\n" for label, text in rows.items() if text)


def _time(code: NativeCode, start: Rows) -> tuple[float, Rows]:
    """The fastest of some runs from the same memory, and the memory at the end."""
    from tickpack.vliw.ir.graph import Role

    memory, times, deadline = start.copy(), list[float](), time.perf_counter() + _SECONDS_OF_TIMING
    arrays = tuple(storage.elements(memory) for storage in code.instance.storages)
    changing = [storage for storage in code.instance.storages if storage.packed.role in (Role.INOUT, Role.CONSUMED)]
    while len(times) < _FEWEST_RUNS or time.perf_counter() < deadline:
        for storage in changing:
            storage.elements(memory)[:] = storage.elements(start)
        began = time.perf_counter()
        code.entry(arrays)
        times.append(time.perf_counter() - began)
    return min(times), memory
