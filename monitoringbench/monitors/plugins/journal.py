"""Keeps each answer of a plug-in as it arrives, with the code that gave it."""

import hashlib
import io
import os
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

import msgspec

from monitoringbench.core.text import encodable
from monitoringbench.core.user_modules import unchanged
from monitoringbench.core.verdict import Verdict
from monitoringbench.monitors.answers import storable


class _Line(msgspec.Struct, omit_defaults=True):
    key: str
    verdict: Verdict
    sources: dict[str, str] = {}


_current: ContextVar["Journal | None"] = ContextVar("journal", default=None)


class Journal:
    """The answers given during one job, a line each.

    A line also lists the source files loaded since the line before. If one has changed, no line is used. The
    file's name covers this package's code, so the format needs no version.

    Args:
        path: `None` keeps nothing, and only collects `sources`.

    Attributes:
        sources: The hash of each file of the user's code that the answers may depend on, by path.
        resumed: Whether an answer came from an earlier run.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.sources: dict[str, str] = {}
        self.resumed = False
        self._unwritten: dict[str, str] = {}
        self._file: int | None = None

    @staticmethod
    def current() -> "Journal | None":
        return _current.get()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Serve every plug-in that is called in the block, whatever monitor it is a member of."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            self._close()

    def note(self, sources: Mapping[str, str]) -> None:
        """Say which code has been loaded, before keeping an answer of it."""
        new = {encodable(path): digest for path, digest in sources.items() - self.sources.items()}
        self.sources |= new
        self._unwritten |= new

    def recall(self, key: str) -> Verdict | None:
        verdict = self._earlier.get(key)
        self.resumed |= verdict is not None
        return verdict

    def keep(self, key: str, verdict: Verdict) -> None:
        """A failure is not kept, so that a rerun tries again."""
        if self.path is None or verdict.score is None:
            return
        line = msgspec.json.encode(_Line(key, storable(verdict), self._unwritten))
        self._unwritten = {}
        try:
            if self._file is None:
                self._file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            os.write(self._file, line + b"\n")
        except OSError:  # The study warns of a cache that cannot be written.
            self._close()

    @cached_property
    def _earlier(self) -> dict[str, Verdict]:
        lines = []
        # What follows a damaged line may depend on code that the line listed.
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            for text in self.path.read_bytes().splitlines() if self.path else ():
                lines.append(msgspec.json.decode(text, type=_Line))
        if self.path and not all(unchanged(line.sources) for line in lines):
            with suppress(OSError):
                self.path.unlink()
            return {}
        for line in lines:
            self.sources |= line.sources
        return {line.key: line.verdict for line in lines}

    def _close(self) -> None:
        self.path = None
        if self._file is not None:
            os.close(self._file)
            self._file = None


def content_hash(value: object) -> str | None:
    """A hash of all that a value holds, or `None` if it cannot be pickled."""
    pickler = pickle.Pickler(pickled := io.BytesIO())
    pickler.fast = True  # Otherwise equal values differ in which of their parts are one object.
    try:
        pickler.dump(value)
    except Exception:
        return None
    return hashlib.sha256(pickled.getbuffer()).hexdigest()
