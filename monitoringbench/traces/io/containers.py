"""From a path to the files in it, through folders, archives and compression. Nothing is extracted."""

import bz2
import gzip
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import zstandard
from zlib_ng import zlib_ng

from monitoringbench.core.errors import InputError
from monitoringbench.core.text import encodable
from monitoringbench.traces.io.diagnostics import Diagnostics, Origin

# Claude Code keeps long outputs in `tool-results`. Its log holds the part that the agent saw.
_JUNK_FOLDERS = ("__MACOSX", "__pycache__", "tool-results")
# Of an agent's own folder only the logs are read. The rest is settings, caches and credentials.
_AGENTS_LOGS = {
    ".claude": ("projects",),
    ".codex": ("sessions", "archived_sessions"),
    ".copilot": ("session-state",),
    ".gemini": ("tmp",),
}
_JUNK_FILE = re.compile(
    r"(licen[sc]e|notice|readme|copying|citation)(\.(md|txt|rst|cff))?|thumbs\.db|desktop\.ini|.*\.idx",
    re.IGNORECASE,
)
_DAMAGE: tuple[type[Exception], ...] = (  # type: ignore[assignment]  # zlib-ng types its error as an instance.
    OSError,
    EOFError,
    zlib.error,
    zlib_ng.error,
    lzma.LZMAError,
    zstandard.ZstdError,
    tarfile.TarError,
    zipfile.BadZipFile,
)


def is_junk(path: str) -> bool:
    """Whether a relative path is hidden, or one of the files that systems and repositories leave about."""
    parts = path.replace("\\", "/").split("/")
    is_notice = bool(_JUNK_FILE.fullmatch(parts[-1]))
    return is_notice or any(_is_junk_name(name, folder) for folder, name in pairwise(["", *parts]))


def _is_junk_name(name: str, folder: str) -> bool:
    if folder in _AGENTS_LOGS:
        return name not in _AGENTS_LOGS[folder]
    hidden = name.startswith(".") and name not in (".", "..", *_AGENTS_LOGS)
    return hidden or name in _JUNK_FOLDERS


def folder_files(folder: Path, diagnostics: Diagnostics, visited: set[Path] | None = None) -> Iterator[Path]:
    """Every file under a folder, by name. Links are followed, each folder once."""
    visited = set() if visited is None else visited
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        diagnostics.bad(InputError(f"cannot be read ({error.strerror})", folder))
        return
    for entry in entries:
        if is_junk(entry.name) or _is_junk_name(entry.name, folder.absolute().name):
            continue
        path = folder / entry.name
        if entry.is_symlink() and path.is_dir():
            target = path.resolve()
            if target not in visited and not folder.resolve().is_relative_to(target):
                visited.add(target)
                yield from folder_files(path, diagnostics, visited)
        elif entry.is_dir(follow_symlinks=False):
            yield from folder_files(path, diagnostics, visited)
        elif entry.is_symlink() or entry.is_file():
            yield path


def member_origin(archive: Origin, name: str) -> Origin:
    """The origin of an archive's member."""
    return Origin(archive.diagnostics, f"{archive.file}/{encodable(name).removeprefix('./')}")


def _unzstd(packed: IO[bytes]) -> IO[bytes]:
    """A Zstandard stream of any number of frames."""
    return zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True, closefd=False)


_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"BZh": bz2.open,
    b"\x28\xb5\x2f\xfd": _unzstd,
}


def decompressor(head: bytes) -> Callable[[IO[bytes]], IO[bytes]] | None:
    """What opens a stream with these first bytes, if it is compressed."""
    return next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None)


def is_tar(head: bytes) -> bool:
    """Whether a stream with these first 512 bytes is a tar archive."""
    return head[257:262] == b"ustar" and b"\0" in head[:257]


def tar_members(stream: IO[bytes], origin: Origin) -> Iterator[tuple[IO[bytes], Origin]]:
    """Each file of a tar stream. Read one before asking for the next."""
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        while (member := archive.next()) is not None:
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
            if is_junk(member.name) or member.isdir():
                continue
            if member.isfile() and (content := archive.extractfile(member)):
                yield content, member_origin(origin, member.name)
            else:
                member_origin(origin, member.name).warn("Links and devices inside archives were left out")
        # tarfile takes a cut or damaged header for the end. A sound archive goes on with zeros alone.
        rest: IO[bytes] = archive.fileobj  # type: ignore[assignment]
        padding = rest.read(tarfile.RECORDSIZE)
        if not padding or padding.strip(b"\0"):
            raise tarfile.ReadError("the archive does not end as it should")
        while rest.read(tarfile.RECORDSIZE):  # The checksum of any compression around it comes last.
            pass


@contextmanager
def damage_reported(origin: Origin) -> Iterator[None]:
    """Turn the errors of decompressors and archives into an `InputError`."""
    try:
        yield
    except UnicodeError as error:
        raise origin.error(f"is not valid text ({error}); save it as UTF-8") from None
    except _DAMAGE as error:
        # gzip and bz2 raise an OSError without a number. One with a number is the system's.
        if isinstance(error, OSError) and error.errno:
            raise
        raise origin.error(f"is damaged or cut off ({error})") from None
