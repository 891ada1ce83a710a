"""Tuning records: the choices that gave a kernel's best build, kept so that the compiler can make them again."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from tickpack.common.errors import TickpackError
from tickpack.common.files import MEGABYTE, read_json, write_text
from tickpack.vliw.machine import Machine, Program
from tickpack.vliw.options import Tuning

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Record:
    tuning: Tuning
    cycles: int
    digest: str
    """Of the program that the choices gave. A replay that gives another means that the source or compiler changed."""


def digest(program: Program) -> str:
    return hashlib.sha256(json.dumps(program.bundles).encode()).hexdigest()[:32]


def own_folder() -> Path:
    """Where `tune` saves."""
    return Path(os.environ.get("TICKPACK_RECORDS") or ".tickpack/records")


@dataclass(frozen=True)
class RecordKey:
    kernel: str
    source: Path
    shape: Mapping[str, Any]
    machine: Machine

    def describe(self) -> dict[str, Any]:
        shape = {name: value if isinstance(value, int) else repr(value) for name, value in sorted(self.shape.items())}
        machine = self.machine.without_floats().settings()  # a machine that gains floats keeps its records
        return {"kernel": self.kernel, "file": self.source.name, "shape": shape, "machine": machine}

    @property
    def file_name(self) -> str:
        fingerprint = hashlib.sha256(json.dumps(self.describe()).encode()).hexdigest()[:12]
        return f"{re.sub(r'[^A-Za-z0-9]', '-', self.kernel)}-{fingerprint}.json"

    def paths(self) -> list[Path]:
        """The records that exist for it: the user's own, then one shipped beside the kernel's source."""
        folders = own_folder(), self.source.parent / "records"
        return [folder / self.file_name for folder in folders if (folder / self.file_name).is_file()]

    def own_record(self) -> Record | None:
        """The user's own, if there is one that can be used."""
        try:
            return load_record(own_folder() / self.file_name)
        except (TickpackError, OSError):
            return None

    def save(self, record: Record, outdated: Record | None = None) -> Path:
        """Keep the faster of this and the record that is there, unless that is `outdated`, so its cycles are wrong."""
        from filelock import FileLock  # builds only read records

        path = own_folder() / self.file_name
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(".lock")):  # another `tune` may be saving too
            other = self.own_record()
            if other is None or other == outdated or record.cycles < other.cycles:
                document = {"format": FORMAT_VERSION, **self.describe(), **asdict(record)}
                write_text(path, json.dumps(document, indent=2) + "\n")
        return path


def load_record(path: Path) -> Record:
    """A choice that this release no longer has is left out, and one that the record lacks takes its default."""
    document = read_json(path, MEGABYTE)
    try:
        if document["format"] != FORMAT_VERSION:
            raise ValueError(f"its format is {document['format']!r:.20}, and this release reads {FORMAT_VERSION}")
        stored = dict(document["tuning"])
        tuning = Tuning(**{choice.name: stored[choice.name] for choice in fields(Tuning) if choice.name in stored})
        return Record(tuning, int(document["cycles"]), str(document["digest"]))
    except (KeyError, TypeError, ValueError, OverflowError, TickpackError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise TickpackError(f"{path} is not a usable tuning record: {cause}") from None
