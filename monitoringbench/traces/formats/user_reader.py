"""A user's own reader: a function that is given each file's path, and returns the runs in it."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec

from monitoringbench.core.errors import InputError
from monitoringbench.core.user_file import UserFile, describe_error
from monitoringbench.traces.formats.trace_file import encoded
from monitoringbench.traces.io.diagnostics import Origin
from monitoringbench.traces.io.json_text import decode_json
from monitoringbench.traces.types import Record

Reader = str | Callable[[Path], Any]
"""A function, or its `file.py@function` spelling."""

_FOLDERS_KEPT = 8


class UserReader:
    """Calls the function, and turns what it returns into the JSON values that our own readers take."""

    def __init__(self, reader: Reader) -> None:
        self._file = UserFile.read(reader) if isinstance(reader, str) else None
        self._function: Any = self._file.definition() if self._file else reader
        if not callable(self._function):
            raise InputError(f"the reader {reader!r} is not a function")

    def values(self, path: Path, origin: Origin) -> Iterator[tuple[Any, Origin]]:
        """Each run that the function finds in the file; none if it leaves the file to us."""
        try:
            found = self._function(path)
            runs = () if found is None else [found] if isinstance(found, dict | Record | str) else found
            for number, run in enumerate(runs, 1):
                text = (
                    encoded(run) if isinstance(run, Record) else json.dumps(run, default=msgspec.to_builtins)
                )
                yield decode_json(text), origin.at(f"run {number}")
        except (Exception, SystemExit) as error:
            place = self._file and self._file.place(error)
            where = f" ({self._file.path}, {place})" if self._file and place else ""
            raise origin.error(f"the reader failed with {describe_error(error)}{where}") from error


@contextmanager
def on_disk(stream: IO[bytes], origin: Origin, packed: bool) -> Iterator[Path]:
    """The file's own path or, if it was packed, that of a copy under the same last folders and name."""
    if not packed and Path(origin.file).is_file():
        yield Path(origin.file)
        return
    parts = [re.sub(r"[:\0]", "_", part)[-200:] for part in origin.parts[-_FOLDERS_KEPT:] if part]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, *parts[:-1], re.sub(r"(?<=\w)\.(gz|xz|bz2|zst)$", "", parts[-1]))
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield path
