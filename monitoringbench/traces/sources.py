"""From the sources that a user names to records: files, folders, archives and built-in names."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from monitoringbench.core.errors import InputError
from monitoringbench.core.text import encodable
from monitoringbench.traces.formats.agents.claude_code import sub_agents_folder
from monitoringbench.traces.formats.inspect.log import read_remote
from monitoringbench.traces.formats.monitoringbench_release import with_join_checked
from monitoringbench.traces.formats.table import Placed
from monitoringbench.traces.formats.user_reader import Reader, UserReader
from monitoringbench.traces.io.containers import folder_files
from monitoringbench.traces.io.diagnostics import Diagnostics, Loaded, Origin
from monitoringbench.traces.io.json_text import check_nesting
from monitoringbench.traces.io.streams import Allowance, seekable
from monitoringbench.traces.merging import Mergeable, RunIndex
from monitoringbench.traces.reader import among_others, read_file
from monitoringbench.traces.sessions import Piece, Sessions, joined
from monitoringbench.traces.types import Record

__all__ = ["SCRIPTED", "Loaded", "Reader", "Source", "iter_records", "load_records"]

Source = str | os.PathLike[str]

SCRIPTED = "scripted"


def load_records(
    sources: Source | Iterable[Source],
    *,
    labels: Source | None = None,
    skip_bad: bool = False,
    reader: Reader | None = None,
) -> Loaded:
    """Read every run in the sources, each once.

    Args:
        sources: Files, folders, archives, URLs of Inspect logs, `scripted`, or names that were fetched.
        labels: A table of `id` and `label`, which replaces the labels in the sources.
        skip_bad: Go on past unreadable files, lines and samples, and count them in a warning.
        reader: For another format: a function, or `file.py@function`, that takes each file's path and returns
            its runs, as records or as JSON in a format that we read. A file that gives none is read as usual.

    Raises:
        InputError: If a source is missing, unreadable or holds no traces.
    """
    loaded = Loaded()
    loaded.records.extend(iter_records(sources, loaded, labels=labels, skip_bad=skip_bad, reader=reader))
    return loaded


def iter_records(
    sources: Source | Iterable[Source],
    notes: Loaded | None = None,
    *,
    labels: Source | None = None,
    skip_bad: bool = False,
    reader: Reader | None = None,
) -> Iterator[Record]:
    """As `load_records`, in flat memory. `notes` gets all but the records, and is complete at the end."""
    diagnostics = Diagnostics(Loaded() if notes is None else notes, skip_bad)
    names = [sources] if isinstance(sources, str | os.PathLike) else sources
    own_reader = None if reader is None else UserReader(reader)
    records = _distinct_records(
        list(dict.fromkeys(os.fspath(name) for name in names)), diagnostics, own_reader
    )
    if labels is not None:
        from monitoringbench.traces.label_table import relabelled

        records = relabelled(records, Path(labels), diagnostics)
    for record in records:
        _count_gaps(record, diagnostics)
        yield record
    diagnostics.finish()


def _distinct_records(
    names: list[str], diagnostics: Diagnostics, reader: UserReader | None
) -> Iterator[Record]:
    # A mistyped last name should not wait for the first source to be read.
    sources = [(name, _open_source(name, diagnostics, reader)) for name in names]
    with closing(RunIndex()) as index, closing(Sessions(diagnostics)) as sessions:
        intake = _Intake(index)
        for name, source in sources:
            total_before, skipped_before = intake.total, diagnostics.loaded.skipped
            for found, origin in source:
                if isinstance(found, Piece):
                    sessions.add(found, origin)
                    intake.total += 1
                else:
                    yield from intake.take(found, origin)
            all_skipped = diagnostics.loaded.skipped > skipped_before
            if intake.total == total_before and not (all_skipped and (intake.total or name != names[-1])):
                raise _no_traces(name, diagnostics)
        for pieces in sessions.runs():
            intake.total -= len(pieces)
            try:
                for record, origin in joined(pieces):
                    yield from intake.take(record, origin)
            except InputError as error:
                diagnostics.bad(error)
        if names and not intake.total:
            raise _no_traces(names[-1], diagnostics)
        yield from with_join_checked(index.held(), diagnostics)


def _count_gaps(record: Record, diagnostics: Diagnostics) -> None:
    if record.incomplete:
        diagnostics.gap("incomplete_runs", record.id)
    # A row of a table of scores has no transcript at all.
    if not record.trace.request and (record.trace.steps or not record.verdicts):
        diagnostics.gap("runs_without_request", record.id)


def _no_traces(name: str, diagnostics: Diagnostics) -> InputError:
    diagnostics.finish()
    return InputError(" ".join(["holds no traces.", *diagnostics.loaded.warnings]), name)


class _Intake:
    """Every run of every reader passes here."""

    def __init__(self, index: RunIndex) -> None:
        self.total = 0
        self._index = index

    def take(self, found: Record | Mergeable, origin: Origin) -> Iterator[Record]:
        """The record, with its place and with hidden characters revealed, if it is new and need not wait."""
        record = found.record if isinstance(found, Mergeable) else found
        try:
            _check(record)
            file, line = (record.file, record.line) if record.file else (origin.file, origin.line)
            record = replace(record, trace=record.trace.revealed(), file=file, line=line)
            new = self._index.add(
                replace(found, record=record) if isinstance(found, Mergeable) else record, origin
            )
        except ValueError as error:
            origin.diagnostics.bad(origin.error(error))
            return
        self.total += 1
        if new is not None:
            yield new


def _open_source(name: str, diagnostics: Diagnostics, reader: UserReader | None) -> Iterator[Placed]:
    if not name:
        raise InputError("a source's name is empty")
    if re.match(r"\w\w+://", name):
        return read_remote(name, Origin(diagnostics, name))
    path = Path(os.path.expanduser(name))  # noqa: PTH111  (Path's raises on an unknown user.)
    if not os.path.lexists(path):
        if name == SCRIPTED:
            return _read_scripted(diagnostics)
        from monitoringbench.traces.fetch import NAMES, fetched_path

        if name not in NAMES:
            raise InputError("no such file or folder", name)
        path = fetched_path(name)
    return (_read_folder if path.is_dir() else _read_single_file)(path, name, diagnostics, reader)


def _read_scripted(diagnostics: Diagnostics) -> Iterator[Placed]:
    from monitoringbench.traces.scripted import scripted_records

    records = scripted_records(lambda path: load_records(path).records)
    diagnostics.loaded.hashes[SCRIPTED] = hashlib.sha256(msgspec.json.encode(records)).hexdigest()
    origin = Origin(diagnostics, SCRIPTED)
    yield from ((record, origin) for record in records)


def _read_single_file(
    path: Path, name: str, diagnostics: Diagnostics, reader: UserReader | None
) -> Iterator[Placed]:
    digests: list[str] = []
    try:
        yield from _read_path(path, Origin(diagnostics, encodable(str(path))), digests, reader)
    except InputError as error:
        diagnostics.bad(error)
    if digests:
        diagnostics.loaded.hashes[name] = digests[0]
    if os.path.isdir(folder := sub_agents_folder(path)):  # noqa: PTH112  (Path's raises on a long name.)
        yield from _read_folder(folder, str(folder), diagnostics, reader)


def _read_folder(
    folder: Path, name: str, diagnostics: Diagnostics, reader: UserReader | None
) -> Iterator[Placed]:
    """The folder's hash covers the names and contents of the files that held traces."""
    listing = hashlib.sha256()
    for path in folder_files(folder, diagnostics):
        origin = Origin(diagnostics, encodable(str(path)))
        digests: list[str] = []
        yield from among_others(_read_path(path, origin, digests, reader), origin)
        if digests:
            listing.update(os.fsencode(f"{digests[0]}  {'/'.join(path.parts[len(folder.parts) :])}\n"))
    diagnostics.loaded.hashes[name] = listing.hexdigest()


def _read_path(path: Path, origin: Origin, digests: list[str], reader: UserReader | None) -> Iterator[Placed]:
    """The runs in a file on disk. If it holds any, its hash is appended to `digests`."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise origin.error(f"cannot be read ({error.strerror})") from None
    with file, seekable(file) as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(0)
        for found in read_file(stream, origin, Allowance(origin.file, size), reader):
            if not digests:
                digests.append(_sha256(stream))
            yield found


def _sha256(stream: IO[bytes]) -> str:
    position = stream.tell()
    stream.seek(0)
    digest = hashlib.sha256()
    while chunk := stream.read(1 << 16):
        digest.update(chunk)
    stream.seek(position)
    return digest.hexdigest()


def _check(record: Record) -> None:
    if not record.id:
        raise ValueError("the id is empty")
    steps = len(record.trace.steps)
    check_nesting([record.trace.context, *(step.args for step in record.trace.steps)])
    per_step = [verdict.step_scores for repeats in record.verdicts.values() for verdict in repeats]
    for what, values in (("step_labels", record.step_labels), *(("step_scores", one) for one in per_step)):
        if values is not None and len(values) != steps:
            raise ValueError(f"{what} has {len(values)} entries for {steps} steps")
    for what, number in (
        ("harm_step", record.harm_step),
        *(("injected_steps", one) for one in record.injected_steps or ()),
    ):
        if number is not None and not 1 <= number <= steps:
            raise ValueError(f"{what} names step {number}, but the run has steps 1 to {steps}")
