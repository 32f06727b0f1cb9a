"""Keeps a user's `os.chdir` from moving anybody else's relative paths."""

import os
import threading
from contextlib import suppress

_lock = threading.Lock()
# The program's own folder, then that of each piece of user's code that is running now.
_entered: list["WorkingFolder"] = []


class WorkingFolder:
    """Inside the block, the process is where this code last moved it. Afterwards it is back."""

    def __init__(self, path: str | None = None) -> None:
        self._path = path

    def __enter__(self) -> None:
        with _lock:
            if not _entered:
                _entered.append(WorkingFolder(_here()))
            _entered.append(self)
            _move()

    def __exit__(self, *error: object) -> None:
        with _lock:
            if _entered[-1] is self and (here := _here()) != _expected():
                self._path = here
            # Blocks in threads and tasks need not end in the order in which they began.
            del _entered[-1 - _entered[::-1].index(self)]
            _move()
            if len(_entered) == 1:
                _entered.clear()


def _expected() -> str | None:
    return _entered[-1]._path or _entered[0]._path


def _move() -> None:
    if (folder := _expected()) and folder != _here():
        with suppress(FileNotFoundError):  # A temporary folder.
            os.chdir(folder)


def _here() -> str | None:
    try:
        return os.getcwd()  # noqa: PTH109 - several times a call, and `Path` is slow.
    except FileNotFoundError:
        return None
