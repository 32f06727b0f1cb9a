"""Where cached files live, and how any file is written."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq")


def names_a_table(name: str) -> bool:
    """Whether a file's name is that of a table, gzipped or not."""
    return name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES)


def cache_dir(*parts: str) -> Path:
    """A folder in the user's cache, created if missing. `MONITORINGBENCH_CACHE` moves the cache."""
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("MONITORINGBENCH_CACHE") or user_cache_path("monitoringbench"), *parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def file_sha256(path: Path) -> str:
    """The hash of a file's content, in hex."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `target` only if the block ends without an error."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{secrets.token_hex(6)}.{target.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
