"""Finished jobs on disk, so that a study resumes where it stopped. Entries hold scores, never models."""

import ast
import hashlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import msgspec
import zstandard

from monitoringbench.core.files import atomic_path, cache_dir
from monitoringbench.study.execution.jobs import Job, Outcome, decode_outcome
from monitoringbench.traces.types import Record

_PACKAGE = Path(__file__).parents[2]
_JOB_CODE = (_PACKAGE / "study/execution/jobs.py", _PACKAGE / "study/protocol/probes.py")
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "torch", "sentence-transformers", "transformers")


class FitCache:
    """The outcomes of jobs on one list of records.

    An entry's name covers the records, the job, the monitor and the code that runs it. So a release reads
    only entries that the same code wrote, and the format needs no version of its own.

    Args:
        identities: For each monitor that may be cached, a text that changes whenever its scores could.
    """

    def __init__(self, records: Sequence[Record], identities: dict[str, str]) -> None:
        self._identities = identities
        self._data = hashlib.sha256(f"{_hash_files(_JOB_CODE)} {_library_versions()}".encode())
        for record in records if identities else ():
            seen = (record.trace, record.label, record.step_labels, record.injected_steps)
            self._data.update(repr(seen).encode("utf-8", "backslashreplace"))

    def get(self, job: Job) -> Outcome | None:
        """The job's outcome, or `None` if it is missing or damaged."""
        if job.monitor not in self._identities:
            return None
        try:
            return decode_outcome(zstandard.decompress(self._path(job).read_bytes()))
        except (OSError, zstandard.ZstdError, msgspec.DecodeError):
            return None

    def put(self, job: Job, outcome: bytes) -> None:
        if job.monitor in self._identities:
            with atomic_path(self._path(job)) as scratch:
                scratch.write_bytes(zstandard.ZstdCompressor(write_checksum=True).compress(outcome))

    def forget(self, job: Job) -> None:
        if job.monitor in self._identities:
            with suppress(OSError):
                self._path(job).unlink()

    def _path(self, job: Job) -> Path:
        requests = [(sorted(r.change.hidden), r.change.padding, r.repeat, len(r.rows)) for r in job.requests]
        summary = (self._identities[job.monitor], job.monitor, job.seed, requests, len(job.logit_rows))
        digest = self._data.copy()
        digest.update(ascii(summary).encode())
        for rows in (job.logit_rows, *(request.rows for request in job.requests), job.train):
            digest.update(b"" if rows is None else rows.tobytes())
        return cache_dir("fits") / f"{digest.hexdigest()}.msgpack.zst"


@cache
def module_version(module: str) -> str:
    """A hash of one of our modules and of all that it imports from the package."""
    files: set[Path] = set()
    waiting = [module]
    while waiting:
        path = _PACKAGE.parent.joinpath(*waiting.pop().split("."))
        file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        if file.is_file() and file not in files:
            files.add(file)
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(f"{_PACKAGE.name}."):
                    waiting += [str(node.module), *(f"{node.module}.{name.name}" for name in node.names)]
    return _hash_files(sorted(files))


def _library_versions() -> str:
    versions = []
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{library} {metadata.version(library)}")
    return ", ".join(versions)


def plugin_version(file: Path) -> str:
    """A hash of a user's file, the Python files beside it, and what it has imported from below it."""
    folder = file.parent
    names = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    imported = {Path(name) for name in names if isinstance(name, str)}
    own = {path for path in imported if folder in path.parents and "site-packages" not in path.parts}
    return _hash_files(sorted({file, *folder.glob("*.py"), *own}))


def _hash_files(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        with suppress(OSError):
            digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()
