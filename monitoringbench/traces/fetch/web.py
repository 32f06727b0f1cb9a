"""Files over HTTP: resumed where they stopped, checked, and unpacked if they are ZIP archives."""

import shutil
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path, PurePosixPath

from monitoringbench.traces.fetch.remote import Remote, hash_mismatch

_TIMEOUT_SECONDS = 60
_BLOCK_BYTES = 1 << 16


@dataclass(frozen=True)
class WebFiles(Remote):
    """Files at `url`/`version`/name.

    Attributes:
        files: Each name with its SHA-256, where one is known. A ZIP archive becomes a folder.
    """

    url: str
    files: Mapping[str, str | None]

    def download(self, folder: Path, partial: Path) -> None:
        for name, sha256 in self.files.items():
            url, file = f"{self.url}/{self.version}/{name}", partial / name
            _download(url, file)
            problem = sha256 and hash_mismatch(file, sha256)
            if not problem and file.suffix == ".zip":
                problem = _unpack(file, folder / file.stem)
            elif not problem:
                shutil.copyfile(file, folder / name)
            if problem:
                file.unlink()
                raise OSError(f"the download of {url} was discarded: {problem}")


def _download(url: str, file: Path) -> None:
    """Append to `file` whatever it lacks."""
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    have = file.stat().st_size if file.exists() else 0
    request = Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), DownloadColumn())
    try:
        with (
            urlopen(request, timeout=_TIMEOUT_SECONDS) as response,
            file.open("ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb") as out,
            Progress(*columns, console=console, disable=not console.is_terminal) as progress,
        ):
            length = response.headers.get("Content-Length")
            total = out.tell() + int(length) if length else None
            bar = progress.add_task(file.name, total=total)
            while block := response.read(_BLOCK_BYTES):
                out.write(block)
                progress.update(bar, completed=out.tell())
            if total and out.tell() < total:
                raise OSError(f"the connection closed after {out.tell():,} of {total:,} bytes")
    except HTTPError as error:
        # Asking for bytes past the end means that an earlier attempt got them all.
        if not (have and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
            raise OSError(f"could not download {url}: HTTP {error.code} {error.reason}") from error
    except (OSError, HTTPException) as error:
        raise OSError(f"could not download {url}: {error}. Run the command again to resume") from error


def _unpack(archive: Path, folder: Path) -> str | None:
    """Unpack as plain files inside `folder`, or say what is wrong with the archive."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = [member for member in opened.infolist() if not _is_macos_junk(member.filename)]
            for member in members:
                if not (folder / member.filename).resolve().is_relative_to(folder.resolve()):
                    return f"its member {member.filename!r} points outside the archive"
            needed = sum(member.file_size for member in members)
            if needed > shutil.disk_usage(folder.parent).free:
                raise OSError(f"unpacking {archive} needs {needed / 1e9:.1f} GB, more than is free")
            opened.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        return f"it is not a sound ZIP archive ({error})"
    return None


def _is_macos_junk(name: str) -> bool:
    return any(part in ("__MACOSX", ".DS_Store") for part in PurePosixPath(name).parts)
