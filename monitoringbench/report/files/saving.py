"""Writing a result's files: whole or not at all, with an error that says which file and why."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from monitoringbench.core.files import atomic_path
from monitoringbench.core.text import encodable, inert_cell

if TYPE_CHECKING:
    import pandas as pd


@contextmanager
def saving(path: Path) -> Iterator[None]:
    """Turn a failed write into an error that names `path`, not its scratch file."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause = "the disk is full. Free some space or give another --out"
        raise OSError(f"{path}: not written: {cause}. The files already there are whole.") from error


def write_text(text: str, path: Path) -> None:
    """Write UTF-8 text atomically."""
    write_bytes(encodable(text).encode(), path)


def write_bytes(content: bytes, path: Path) -> None:
    with saving(path), atomic_path(path) as scratch:
        scratch.write_bytes(content)


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Write a table whose text no spreadsheet runs. Numbers keep their sign and every digit."""
    inert = table.copy()
    for column in inert.select_dtypes(exclude=["number", "bool"]):
        inert[column] = [inert_cell(cell) if isinstance(cell, str) else cell for cell in inert[column]]
    write_text(inert.to_csv(index=False, lineterminator="\n"), path)
