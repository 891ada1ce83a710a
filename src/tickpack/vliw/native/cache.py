"""Compiled kernels on disk. Whatever goes wrong here costs a compilation, and nothing else."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite

from tickpack.common.caches import cache_folder
from tickpack.vliw.ir.graph import Graph, Line, reachable
from tickpack.vliw.native.host import Host
from tickpack.vliw.native.writer import Fault

_MOST_ENTRIES = 2000
_DIGEST_BYTES = hashlib.sha256().digest_size


class Compiled(NamedTuple):
    code: bytes
    faults: tuple[Fault, ...]


def cache_key(graph: Graph, host: Host, *others: object) -> str:
    """It covers all that the code and its messages depend on, this compiler's own source included."""
    nodes = reachable([*graph.roots(), *graph.assumptions])
    described = [(node.id, node.op, node.args, node.length, node.data, node.line) for node in nodes]
    kernel = described, graph.statements, graph.assumptions, graph.buffers, graph.builder.complaints
    tools = host.triple, host.cpu, sorted(host.features), llvmlite.__version__, _compiler_digest()
    return hashlib.sha256(repr((kernel, tools, others)).encode()).hexdigest()


def cached(key: str, compile: Callable[[], Compiled]) -> Compiled:
    if not (folder := cache_folder("native")):
        return compile()
    with suppress(OSError):
        stored = (folder / key).read_bytes()
        if stored[:_DIGEST_BYTES] == _seal(key, stored[_DIGEST_BYTES:]):
            heading, _, code = stored[_DIGEST_BYTES:].partition(b"\n")
            return Compiled(code, tuple(Fault(complaint, Line(*line)) for complaint, line in json.loads(heading)))
    compiled = compile()
    content = json.dumps(compiled.faults).encode() + b"\n" + compiled.code
    with suppress(OSError):
        (folder / key).write_bytes(_seal(key, content) + content)  # a reader that comes too soon finds the seal broken
        if len(entries := list(folder.iterdir())) > _MOST_ENTRIES:
            for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime)[: _MOST_ENTRIES // 2]:
                entry.unlink()
    return compiled


def _seal(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


@cache
def _compiler_digest() -> str:
    root = Path(__file__).parents[1]
    files = sorted(file for part in ("ir", "opt", "loops", "native") for file in (root / part).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
